# cpu_best's method at full size, for a GPU: all of ViT-B at 256x128, with the camera embedding.
# Its rates and length are scaled from cpu_best's, and are not yet tuned or measured on a GPU.
_BASE_: cpu_best.yaml
model:
  name: msga_vit_base
msga:
  depth: 0
  camera_weight: 3.0
data:
  height: 256
  width: 128
  save_dir: log/market_best
train:
  base_lr_mult: 0.015
  batch_size: 128
  max_epoch: 60
  warmup_epochs: 2.0
  small_share: 0.0
test:
  batch_size: 256
