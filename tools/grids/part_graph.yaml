# The part graph against plain stripes, and against stripes on the paper's graph layers.
recipe: cpu_best
seeds: [1, 2, 3]
rows:
  part graph: {}
  no graph: {msga.part_graph: false}
  paper's graph: {msga.part_graph: false, msga.layers: 3, msga.heads: 4}
