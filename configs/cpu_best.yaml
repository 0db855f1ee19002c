# The most accurate recipe for a CPU: ViT-S with a part graph, trained on occluded and partial images.
model:
  name: msga_vit_small
msga:
  depth: 10
  stride: 16
  layers: 0
  parts: 4
  logit_scale: 20.0
  camera_weight: 0.0
  three_views: false
  occluded: 0.55
  partial: 0.2
data:
  height: 192
  width: 96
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
  base_lr_mult: 0.035
  layer_decay: 0.8
  weight_decay: 0.05
  batch_size: 64
  max_epoch: 23
  warmup_epochs: 0.5
  small_share: 0.7
  precision: fastest
adam:
  beta2: 0.99
test:
  batch_size: 64
