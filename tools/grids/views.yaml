# The paper's table 3.
recipe: occluded_duke
seeds: [1, 2, 3]
rows:
  one view: {msga.three_views: false}
  three views: {msga.three_views: true}
