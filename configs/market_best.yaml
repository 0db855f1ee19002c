# cpu_best's method at full size, for a GPU: CLIP's ViT-B at 256x128, with general_large's optimiser and rates.
# Its size and length are not yet tuned or measured on a GPU.
_BASE_: cpu_best.yaml
model:
  name: msga_vit_base_clip
msga:
  depth: 11
  stride: 16
data:
  height: 256
  width: 128
  save_dir: log/market_best
train:
  optim: adamw
  base_lr_mult: 0.004
  layer_decay: 0.85
  max_epoch: 30
  small_share: 0.0
test:
  batch_size: 256
