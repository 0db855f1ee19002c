# The paper's graph on CLIP, under the part head: one short epoch each, scored on real occlusion.
recipe: general_large
seeds: [1, 2, 3]
rows:
  no graph: {}
  paper's graph: {msga.layers: 3}
