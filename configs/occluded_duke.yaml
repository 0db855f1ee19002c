# The paper's recipe for Occluded-Duke: ViT-B, 32 identities x 4 images, three views of each.
# The losses, the sampler and the 9:1 validation split are every MSGA model's defaults.
model:
  name: msga_vit_base
msga:
  stride: 11
data:
  sources: [occluded_duke]
  workers: 8
  save_dir: log/occluded_duke
train:
  optim: sgd
  lr: 0.00196
  weight_decay: 0.0001
  batch_size: 128
  max_epoch: 120
test:
  batch_size: 256
