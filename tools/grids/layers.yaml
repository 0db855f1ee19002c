# The paper's table 4, and the row that it lacks.
recipe: occluded_duke
seeds: [1, 2, 3]
rows:
  no graph: {msga.layers: 0}
  1 layer: {msga.layers: 1}
  2 layers: {msga.layers: 2}
  3 layers: {msga.layers: 3}
