"""Stands in for the module of this name beside torchreid's main.py, with the keys that our script reads."""

from yacs.config import CfgNode

STOCK = """
model: {name: resnet50, pretrained: true, load_weights: "", resume: ""}
data: {type: image, root: reid-data, sources: [market1501], targets: [market1501], workers: 4, height: 256,
  width: 128, transforms: [random_flip], save_dir: log}
video: {seq_len: 15}
sampler: {train_sampler: RandomSampler, num_instances: 4}
train: {optim: adam, lr: 0.0003, max_epoch: 60, start_epoch: 0, batch_size: 32, fixbase_epoch: 0,
  lr_scheduler: single_step, stepsize: [20], print_freq: 20, seed: 1}
loss: {name: softmax}
test: {batch_size: 100, normalize_feature: false, ranks: [1, 5, 10, 20], evaluate: false}
"""


def get_default_config():
    return CfgNode.load_cfg(STOCK)
