# The paper's table 5.
recipe: occluded_duke
seeds: [1, 2, 3]
rows:
  2 heads: {msga.heads: 2}
  4 heads: {msga.heads: 4}
  6 heads: {msga.heads: 6}
  8 heads: {msga.heads: 8}
