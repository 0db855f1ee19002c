# Do the occluders carry over to other kinds? Occluded-Market has walls and figures, cut from photos.
recipe: cpu_best
seeds: [1, 2, 3]
rows:
  all occluders: {}
  other shapes: {msga.occluders_without: [wall, figure]}
  other fillings: {msga.occluders_without: [photo, pedestrian]}
  other shapes and fillings: {msga.occluders_without: [wall, figure, photo]}
  no occluders: {msga.occluded: 0.0}
