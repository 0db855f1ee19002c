"""Replacements for the torchreid functions that would mishandle our models, or hang, or run a file's code.

None changes what torchreid's own models compute.
"""

import functools
import inspect
from pathlib import Path
from typing import Any

import torchreid
from PIL import Image
from torch import nn
from torchreid.data.datasets import dataset
from torchreid.engine import Engine
from torchreid.utils import FeatureExtractor, feature_extractor, torchtools

from ..checkpoint import Checkpoint, describe, load_file, load_model, load_weights, save_file
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..files import open_file
from ..models import as_reid_model

_stock_load_pretrained_weights = torchtools.load_pretrained_weights
_stock_save_model = Engine.save_model
_stock_extractor_init = FeatureExtractor.__init__


def load_pretrained_weights(model: nn.Module, weight_path: str) -> None:
    """An MSGA model, or one of our checkpoints, loads whole or not at all."""
    checkpoint = Checkpoint.read(weight_path)
    if not (as_reid_model(model).name or checkpoint.model_name):
        return _stock_load_pretrained_weights(model, weight_path)
    whole = load_weights(as_reid_model(model), checkpoint)
    print(f'Loaded weights from "{weight_path}"' + ("" if whole else ", but for the classifier"))


def save_model(engine: Any, epoch: int, rank1: float, save_dir: str, is_best: bool = False) -> None:
    """torchreid's engines save an MSGA model with its description, and `rank1` as a plain float."""
    model, data = engine.model and as_reid_model(engine.model), engine.datamanager
    if not (model and model.name) or engine.get_model_names() != ["model"]:
        return _stock_save_model(engine, epoch, float(rank1), save_dir, is_best)
    norm = data.transform_te.transforms[-1]
    contents = describe(model, Preprocessing(data.height, data.width, tuple(norm.mean), tuple(norm.std)))
    contents |= {"epoch": epoch + 1, "rank1": float(rank1), "optimizer": engine.optimizer.state_dict()}
    if engine.scheduler is not None:
        contents["scheduler"] = engine.scheduler.state_dict()
    for name in [f"model.pth.tar-{epoch + 1}"] + ["model-best.pth.tar"] * is_best:
        save_file(contents, Path(save_dir, "model", name))
        print(f'Checkpoint saved to "{Path(save_dir, "model", name)}"')


@functools.wraps(_stock_extractor_init)
def extractor_init(self: Any, *args: Any, **kwargs: Any) -> None:
    """Our checkpoints bring their model and preprocessing, whatever `image_size` and the like say."""
    given = inspect.signature(_stock_extractor_init).bind(self, *args, **kwargs).arguments
    checkpoint = Checkpoint.read(given["model_path"]) if given.get("model_path") else None
    if checkpoint is None or checkpoint.preprocessing is None:
        return _stock_extractor_init(**given)
    model, own = load_model(checkpoint, given.get("model_name"))
    given |= {"image_size": (own.height, own.width), "pixel_mean": own.mean, "pixel_std": own.std}
    stock_build, feature_extractor.build_model = feature_extractor.build_model, lambda *_, **__: model.network
    try:
        _stock_extractor_init(**given | {"model_path": "", "pixel_norm": True})
    finally:
        feature_extractor.build_model = stock_build


def read_image(path: str) -> Image.Image:
    """torchreid's tries a damaged file again for ever."""
    try:
        with open_file(path) as file:
            return Image.open(file).convert("RGB")
    except OSError as error:
        raise UserError(f"Cannot read image {path}: {error}. Replace or remove it.") from error


def download_dataset(self: Any, dataset_dir: str, dataset_url: str | None) -> None:
    """torchreid's would fetch over plain HTTP, withdrawn data sets included."""
    if not Path(dataset_dir).exists():
        raise UserError(
            f"No data set at {dataset_dir}. Put it there, or see `torchreid-msga data download --help`."
        )


def guard() -> None:
    for module in (torchreid.utils, torchtools):
        module.load_checkpoint = load_file
    for module in (torchreid.utils, torchtools, feature_extractor):
        module.load_pretrained_weights = load_pretrained_weights
    Engine.save_model = save_model
    FeatureExtractor.__init__ = extractor_init
    dataset.read_image = read_image
    dataset.Dataset.download_dataset = download_dataset
