# Do the occluders carry over to other kinds? The second row holds out all that resembles Occluded-Market's.
recipe: cpu_best
seeds: [1, 2, 3]
rows:
  all occluders: {}
  unlike the test's: {msga.occluders_without: [wall, figure, photo]}
  no occluders: {msga.occluded: 0.0}
