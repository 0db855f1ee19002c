# The most accurate recipe for a CPU: DINOv2's ViT-S with a part graph, trained on occluded and partial images.
# Colour changes and weight averaging keep it from learning only the cameras that it is trained on.
model:
  name: msga_vit_small_dinov2
msga:
  depth: 10
  stride: 14
  layers: 0
  parts: 4
  part_visibility: true
  logit_scale: 20.0
  camera_weight: 0.0
  drop_path: 0.0
  three_views: false
  occluded: 0.45
  partial: 0.15
  harmless: 0.2
  occluding_people: 0.5
  colour_change: 0.8
  sharpness_change: 0.4
data:
  height: 168
  width: 84
  workers: -1
  save_dir: log/cpu_best
sampler:
  num_instances: 2
loss:
  softmax:
    margin: 5.0
  triplet:
    contrastive: true
train:
  optim: muon
  lr: 0.02
  staged_lr: true
  new_layers: [parts, neck, classifier]
  base_lr_mult: 0.012
  layer_decay: 0.8
  weight_decay: 0.05
  batch_size: 64
  max_epoch: 8
  warmup_epochs: 0.5
  small_share: 0.7
  average_epochs: 0.5
  start_share: 0.2
  precision: fastest
adam:
  beta2: 0.99
test:
  batch_size: 64
