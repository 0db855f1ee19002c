# The bundled `general_large`, for cameras that it has not seen: CLIP's ViT-B with the part head, on three data sets.
# Two others pick the epoch. docs/beyond-the-paper.md says where the files go.
_BASE_: cpu_best.yaml
model:
  name: msga_vit_base_clip
msga:
  depth: 11
  stride: 16
  occluded: 0.35
  partial: 0.12
  occluder_files: [reid-data/coco/images, reid-data/imagenet]
data:
  height: 192
  width: 96
  sets:
    cuhk03: reid-data/cuhk/detected/train/{identity}_{shot}.jpg
    cuhk03_val: reid-data/cuhk/detected/val/{identity}_{shot}.jpg
    cuhk01: reid-data/cuhk/CUHK01/campus/{identity:4}{shot:3}.png
    viper_first_half: reid-data/viper_first_half/{identity:4}{camera:4}.png
    mot16_11: reid-data/mot16/MOT16-11
  sources: [market1501, cuhk03, cuhk03_val, cuhk01]
  validation_sets: [viper_first_half, mot16_11]
  targets: [mot16_11]
  save_dir: log/general_large
train:
  optim: adamw
  base_lr_mult: 0.004
  layer_decay: 0.85
  max_epoch: 2
  warmup_epochs: 0.1
  small_share: 0.5
  average_epochs: 0.3
  start_share: 0.3
