# The paper's method, scaled to a CPU: ViT-tiny at 128x64, and under 150,000 images on Market-1501.
model:
  name: msga_vit_tiny
msga:
  stride: 16
  heads: 4
  drop_path: 0.0
  crop_area: [0.55, 1.0]
data:
  height: 128
  width: 64
  workers: -1
  save_dir: log/cpu
sampler:
  num_instances: 2  # 16 identities a batch, which learns faster than 8 x 4
train:
  optim: adamw
  lr: 0.004
  staged_lr: true
  new_layers: [neck, classifier]
  base_lr_mult: 0.1
  weight_decay: 0.05
  batch_size: 32
  max_epoch: 4
  warmup_epochs: 0.2
adam:
  beta2: 0.99
test:
  batch_size: 64
