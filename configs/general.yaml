# The bundled `general`: a small DINOv2 that learns from general_large, on the same data. Its teacher comes from
#   torchreid-msga export general_large --int8 --output general_large.onnx
_BASE_: general_large.yaml
model:
  name: msga_vit_small_dinov2
msga:
  depth: 0
  stride: 14
data:
  height: 126
  width: 56
  save_dir: log/general
loss:
  triplet:
    weight_x: 0.3
  distillation:
    teacher: general_large.onnx
train:
  optim: muon
  base_lr_mult: 0.012
  batch_size: 128
  layer_decay: 0.8
  max_epoch: 3
  warmup_epochs: 0.15
  small_share: 0.0
  average_epochs: 0.25
  start_share: 0.1
