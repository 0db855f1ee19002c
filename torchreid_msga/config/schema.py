"""Every setting, once: its type, range, default and rules. A key is its path here, such as `train.lr`.

Keys marked (+) are this package's, as is all of `msga`. The others are torchreid's, with its defaults.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated as A
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Rule(Enum):
    OPTION = auto()  # a keyword of the MSGA models
    FIXED = auto()  # one that gives the weights their meaning, and so must be the checkpoint's
    MSGA = auto()  # needs an MSGA model, as the two above do
    METHOD = auto()  # fine-tuning takes it from the checkpoint
    SCORING = auto()  # testing takes it from the checkpoint
    LOCAL = auto()  # not even resuming takes it from the checkpoint


@dataclass(frozen=True)
class Paper:
    """The default for MSGA models, so that a model name alone gives the paper's recipe."""

    value: Any


@dataclass(frozen=True)
class Added:
    """Values of one of torchreid's keys that only this package knows."""

    values: tuple[str, ...]


OPTION, FIXED, MSGA, METHOD, SCORING, LOCAL = Rule
SAMPLER = "AugmentationTripletSampler"

Amount = A[float, Field(ge=0)]
Share = A[float, Field(ge=0, le=1)]
BelowOne = A[float, Field(ge=0, lt=1)]
Count = A[int, Field(ge=1, le=10**9)]
Whole = A[int, Field(ge=0, lt=2**32)]
Side = A[int, Field(ge=16, le=4096)]
Area = A[list[A[float, Field(gt=0, le=1)]], Field(min_length=2, max_length=2)]
Names = A[list[str], Field(min_length=1)]
Counts = A[list[Count], Field(min_length=1)]
PerChannel = Field(min_length=3, max_length=3)
Transform = Literal["random_flip", "random_crop", "random_patch", "color_jitter", "random_erase"]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


class Model(Section):
    name: str = "resnet50"
    pretrained: bool = True  # start from the backbone's published weights
    load_weights: A[str, LOCAL] = ""  # a checkpoint to test or fine-tune
    resume: A[str, LOCAL, Added(("auto",))] = ""  # a checkpoint to continue; auto is data.save_dir's newest


class Architecture(Section):
    backbone: A[str, FIXED] = ""  # another plain timm ViT than the model name's own
    depth: A[int, Field(ge=0, le=47), FIXED] = 0  # keep only this many of the ViT's blocks; 0 is all
    stride: A[int, Field(ge=1, le=64), FIXED] = 12  # between patches, which most ViTs cut at 16 pixels
    layers: A[int, Field(ge=0, le=32), FIXED] = 3  # table 4; 0 is the plain ViT
    heads: A[int, Field(ge=1, le=256), FIXED] = 8  # table 5
    literal: A[bool, FIXED] = False  # eq. 8-10 as printed
    aggregation: A[Literal["dense", "scatter"], OPTION] = "dense"  # scatter: the same by torch-scatter
    head: A[str, FIXED] = ""  # a name in models.HEADS; by default "parts" if there are any, else "global"
    parts: A[int, Field(ge=0, le=32), FIXED] = 0  # part nodes, which the paper lacks
    part_graph: A[bool, FIXED] = True  # learn their edges; false gives plain stripes
    part_visibility: A[bool, FIXED] = False  # also predict how much of each part is in sight
    logit_scale: A[float, Field(gt=0), OPTION] = 12.0  # of their cosine classifiers
    camera_weight: A[Amount, FIXED] = 3.0  # of the camera embedding; 0 turns it off
    camera_dropout: A[Share, OPTION] = 0.25  # the share of training images whose camera is hidden
    drop_path: A[BelowOne, OPTION] = 0.1


class Msga(Architecture):
    backbone_weights: A[str, MSGA] = ""  # a local file of the ViT's starting weights, in place of timm's
    three_views: A[bool, METHOD] = True  # table 3; needs AugmentationTripletSampler
    erase_area: A[Area, METHOD] = [0.02, 0.33]  # the share of the image that the erased view hides
    crop_area: A[Area, METHOD] = [0.3, 1.0]  # the share of the padded image that the cropped view keeps
    occluded: A[Share, METHOD] = 0.0  # the share of training images put behind an occluder
    partial: A[Share, METHOD] = 0.0  # the share cut to the upper body or one side
    harmless: A[Share, METHOD] = 0.0  # the share that get an occluder's seam, but stay in sight
    occluding_people: A[Share, METHOD] = 0.2  # the share of the occluders that are other people
    occluder_files: list[str] = []  # folders or COCO files of real occluders
    occluders_without: A[list[str], METHOD] = []  # shapes and textures to hold out
    colour_change: A[Share, METHOD] = 0.0  # the share with another exposure, gamma and white balance
    sharpness_change: A[Share, METHOD] = 0.0  # the share with another sharpness, resolution and noise


class OwnSet(Section):
    path: str
    pattern: str = ""  # of the file names, such as {identity:4}{camera:4}.png


class Data(Section):
    type: Literal["image", "video"] = "image"
    root: str = "reid-data"
    sets: A[dict[str, OwnSet | str], SCORING] = {}  # (+) your own data sets, by name
    sources: A[Names, SCORING] = ["market1501"]
    targets: A[Names, SCORING] = ["market1501"]  # the sources, if only those are given
    workers: A[int, Field(ge=-1, le=1024)] = 4  # (+) -1 is none on a CPU, and 8 for a GPU
    split_id: A[Whole, SCORING] = 0  # also chooses the validation identities, and an own set's split
    validation: A[BelowOne, Paper(0.1)] = 0.0  # (+) the share of training identities that pick model-best
    validation_sets: list[str] = []  # (+) other data sets that pick it, in place of that share
    height: Side = 256
    width: Side = 128
    combineall: bool = False
    transforms: A[list[Transform], METHOD] = ["random_flip"]
    k_tfm: Count = 1
    norm_mean: A[list[Amount], PerChannel] = [0.485, 0.456, 0.406]
    norm_std: A[list[A[float, Field(gt=0)]], PerChannel] = [0.229, 0.224, 0.225]
    save_dir: A[str, LOCAL] = "log"
    load_train_targets: bool = False


class Market1501(Section):
    use_500k_distractors: bool = False


class Cuhk03(Section):
    labeled_images: bool = False
    classic_split: bool = False
    use_metric_cuhk03: bool = False


class Video(Section):
    seq_len: Count = 15
    sample_method: Literal["evenly", "random", "all"] = "evenly"
    pooling_method: Literal["avg", "max"] = "avg"


class Sampler(Section):
    train_sampler: A[str, METHOD, Paper(SAMPLER), Added((SAMPLER,))] = "RandomSampler"
    train_sampler_t: str = "RandomSampler"
    num_instances: A[Count, METHOD] = 4  # K, the images of each identity in a batch
    num_cams: A[Count, METHOD] = 1
    num_datasets: A[Count, METHOD] = 1


Optimizer = Literal["adam", "amsgrad", "sgd", "rmsprop", "radam", "adamw", "muon"]
Scheduler = Literal["single_step", "multi_step", "cosine", "warmup_cosine"]
Precision = Literal["auto", "fastest", "fp32", "bf16", "fp16"]
Switch = Literal["auto", "true", "false"]


class Train(Section):
    optim: A[Optimizer, METHOD, Paper("sgd"), Added(("adamw", "muon"))] = "adam"
    lr: A[Amount, METHOD, Paper(0.00196)] = 0.0003
    weight_decay: A[Amount, METHOD, Paper(0.0001)] = 0.0005
    max_epoch: A[Whole, METHOD, Paper(120)] = 60
    start_epoch: A[Whole, LOCAL] = 0
    batch_size: A[int, Field(ge=2, le=2**20), METHOD, Paper(128)] = 32  # source images, over all processes
    fixbase_epoch: Whole = 0
    open_layers: list[str] = ["classifier"]
    staged_lr: A[bool, METHOD] = False
    new_layers: A[list[str], METHOD] = ["classifier"]
    base_lr_mult: A[Amount, METHOD] = 0.1
    layer_decay: A[float, Field(gt=0, le=1), MSGA, METHOD] = 1.0  # (+) a block's rate over the next one's
    lr_scheduler: A[Scheduler, METHOD, Paper("warmup_cosine"), Added(("warmup_cosine",))] = "single_step"
    warmup_epochs: A[Amount, METHOD] = 5.0  # (+) of warmup_cosine; at most half of the run
    small_share: A[Share, MSGA, METHOD] = 0.0  # (+) progressive resizing: the share of epochs at 2/3 size
    average_epochs: A[Amount, METHOD] = 0.0  # (+) use the weights' moving average over about this long
    start_share: A[BelowOne, MSGA, METHOD] = 0.0  # (+) blend the backbone this far back to where it started
    stepsize: A[Counts, METHOD] = [20]
    gamma: A[Amount, METHOD] = 0.1
    print_freq: Count = 20
    seed: Whole = 1
    precision: A[Precision, METHOD] = "auto"  # (+) auto is half on a GPU; fastest is also bf16 on a CPU
    compile: Switch = "auto"  # (+) auto compiles MSGA models on a GPU
    grad_checkpointing: A[Switch, MSGA] = "auto"  # (+) recompute activations; auto does if a GPU needs it
    keep_checkpoints: Count = 3  # (+) the newest, besides model-best


class Sgd(Section):
    momentum: A[Amount, METHOD] = 0.9
    dampening: A[Amount, METHOD] = 0.0
    nesterov: A[bool, METHOD] = False


class RmsProp(Section):
    alpha: A[Share, METHOD] = 0.99


class Adam(Section):
    beta1: A[BelowOne, METHOD] = 0.9
    beta2: A[BelowOne, METHOD] = 0.999


class Softmax(Section):
    label_smooth: A[bool, METHOD, Paper(False)] = True
    margin: A[Amount, METHOD] = 0.0  # (+) CosFace's additive margin, in logits


class Triplet(Section):
    margin: A[Amount, METHOD] = 0.3
    soft_margin: A[bool, METHOD, Paper(True)] = False  # (+) softplus in place of the margin
    contrastive: A[bool, METHOD] = False  # (+) the supervised contrastive loss in place of the triplet term
    weight_t: A[Amount, METHOD] = 1.0
    weight_x: A[Amount, METHOD, Paper(1.0)] = 0.0


class Distillation(Section):  # (+)
    teacher: str = ""  # a checkpoint or ONNX file whose features the model learns to match
    weight: Amount = 20.0


class Loss(Section):
    name: A[Literal["softmax", "triplet"], METHOD, Paper("triplet")] = "softmax"
    softmax: Softmax
    triplet: Triplet
    distillation: Distillation


class Test(Section):
    batch_size: Count = 100
    dist_metric: A[Literal["euclidean", "cosine"], SCORING, METHOD] = "euclidean"
    normalize_feature: A[bool, SCORING, METHOD, Paper(True)] = False
    ranks: A[list[A[int, Field(ge=1, le=10**6)]], Field(min_length=1)] = [1, 5, 10, 20]
    evaluate: bool = False
    eval_freq: A[int, Field(ge=-1)] = -1
    start_eval: Whole = 0
    rerank: bool = False
    visrank: bool = False
    visrank_topk: Count = 10
    report: bool = False  # (+) write report.html with each test


class Settings(Section):
    use_gpu: A[bool, LOCAL] = True  # if there is one
    model: Model
    msga: Msga
    data: Data
    market1501: Market1501
    cuhk03: Cuhk03
    video: Video
    sampler: Sampler
    train: Train
    sgd: Sgd
    rmsprop: RmsProp
    adam: Adam
    loss: Loss
    test: Test
