# market_best on Occluded-Duke, with overlapping patches. Not yet tuned or measured.
_BASE_: market_best.yaml
msga:
  stride: 12
data:
  sources: [occluded_duke]
  save_dir: log/occluded_duke_best
