# Every config key, with its default. Keys marked (+) are this package's; the others are torchreid's.
# For MSGA models MSGA_DEFAULTS in layers.py changes a few, so that a model name alone gives the paper's method.

use_gpu: true                   # if there is one

model:
  name: resnet50
  pretrained: true              # start from ImageNet weights
  load_weights: ""              # a checkpoint to test or fine-tune
  resume: ""                    # a checkpoint to continue from, or auto: the newest in data.save_dir

msga:                           # (+)
  backbone: ""                  # another plain timm ViT than the model name's own
  backbone_weights: ""          # a local file of the ViT's starting weights, in place of timm's
  depth: 0                      # keep only this many of the ViT's blocks; 0 is all
  stride: 12                    # between patches, which most ViTs cut at 16 pixels
  layers: 3                     # table 4; 0 is the plain ViT
  heads: 8                      # table 5
  literal: false                # eq. 8-10 as printed
  aggregation: dense            # or scatter: the same result over an edge list, by torch-scatter
  parts: 0                      # part nodes, which the paper lacks
  part_graph: true              # learn their edges; false gives plain stripes
  logit_scale: 12.0             # of their cosine classifiers
  camera_weight: 3.0            # of the camera embedding; 0 turns it off
  camera_dropout: 0.25          # the share of training images whose camera is hidden
  drop_path: 0.1
  three_views: true             # table 3; needs AugmentationTripletSampler
  erase_area: [0.02, 0.33]      # the share of the image that the erased view hides
  crop_area: [0.3, 1.0]         # the share of the padded image that the cropped view keeps
  occluded: 0.0                 # the share of training images put behind an occluder
  partial: 0.0                  # the share cut to the upper body or one side
  occluders_without: []         # shapes and fillings to hold out

data:
  type: image
  root: reid-data
  sources: [market1501]
  targets: [market1501]         # the sources, if only those are given
  workers: 4
  split_id: 0                   # also chooses the validation identities, and the split of a `folder`
  validation: 0.0               # (+) the share of training identities held out to pick model-best
  height: 256
  width: 128
  combineall: false
  transforms: [random_flip]     # also random_crop, random_patch, color_jitter, random_erase
  k_tfm: 1
  norm_mean: [0.485, 0.456, 0.406]
  norm_std: [0.229, 0.224, 0.225]
  save_dir: log
  load_train_targets: false

market1501: {use_500k_distractors: false}
cuhk03: {labeled_images: false, classic_split: false, use_metric_cuhk03: false}
video: {seq_len: 15, sample_method: evenly, pooling_method: avg}

sampler:
  train_sampler: RandomSampler
  train_sampler_t: RandomSampler
  num_instances: 4              # K, the images of each identity in a batch
  num_cams: 1
  num_datasets: 1

train:
  optim: adam                   # amsgrad, sgd, rmsprop, radam, or (+) adamw, muon
  lr: 0.0003
  weight_decay: 0.0005
  max_epoch: 60
  start_epoch: 0
  batch_size: 32                # source images a step, over all processes
  fixbase_epoch: 0
  open_layers: [classifier]
  staged_lr: false
  new_layers: [classifier]
  base_lr_mult: 0.1
  layer_decay: 1.0              # (+) each block of an MSGA model learns at this share of the next one's rate
  lr_scheduler: single_step     # multi_step, cosine, or (+) warmup_cosine
  warmup_epochs: 5.0            # (+) of warmup_cosine; at most half of the run
  small_share: 0.0              # (+) the share of the epochs, from the start, with images 2/3 as high and wide
  stepsize: [20]
  gamma: 0.1
  print_freq: 20
  seed: 1
  precision: auto               # (+) fp32, bf16 or fp16; auto is bf16 on a GPU, or fp16 on an older one;
                                #     fastest is also bf16 on a CPU that has it
  compile: auto                 # (+) true or false; auto compiles MSGA models on a GPU
  grad_checkpointing: false     # (+) recompute activations of MSGA models, to save memory
  keep_checkpoints: 3           # (+) the newest, besides model-best

sgd: {momentum: 0.9, dampening: 0.0, nesterov: false}
rmsprop: {alpha: 0.99}
adam: {beta1: 0.9, beta2: 0.999}

loss:
  name: softmax                 # or triplet
  softmax:
    label_smooth: true
    margin: 0.0                 # (+) taken off the right identity's logit
  triplet:
    margin: 0.3
    soft_margin: false          # (+) softplus in place of the margin
    contrastive: false          # (+) the supervised contrastive loss in place of the triplet term
    weight_t: 1.0
    weight_x: 0.0

test:
  batch_size: 100
  dist_metric: euclidean        # or cosine
  normalize_feature: false
  ranks: [1, 5, 10, 20]
  evaluate: false
  eval_freq: -1
  start_eval: 0
  rerank: false
  visrank: false
  visrank_topk: 10
  report: false                 # (+) write report.html with each test
