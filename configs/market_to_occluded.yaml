# The paper's recipe for the two test-only sets: train on Market-1501, test on them.
_BASE_: occluded_duke.yaml
msga:
  stride: 12
data:
  sources: [market1501]
  targets: [occluded_reid, partial_reid]
  save_dir: log/market_to_occluded
