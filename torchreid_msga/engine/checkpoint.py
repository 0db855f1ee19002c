"""The checkpoint file: its format, safe reading and atomic writing. docs/checkpoints.md lists the keys."""

import argparse
import dataclasses
import pickle
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..files import atomic_path
from ..models import MSGAReID

FORMAT_VERSION = 1
BEST = "model-best.pth.tar"

_scalar = np.float32(0).__reduce__()[0]
_PLAIN_DATA: list[Any] = [
    argparse.Namespace,  # pretraining runs save their flags
    (_scalar, "numpy.core.multiarray.scalar"),  # torchreid saves rank1 as a NumPy scalar
    (_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("float32", "float64", "int32", "int64")),
]


def load_file(path: str | Path) -> dict[str, Any]:
    """`torch.load` onto the CPU, of tensors and plain data only: the file cannot run code."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise UserError(f"No checkpoint file at {path}. Check the path, e.g. log/model/{BEST}.")
    try:
        with torch.serialization.safe_globals(_PLAIN_DATA), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "pickle_load_args")  # `encoding` does serve Python 2's files
            contents = torch.load(path, map_location="cpu", weights_only=True, encoding="latin1")
    except pickle.UnpicklingError as error:
        raise UserError(
            f"{path} is not a checkpoint of tensors and plain data, and nothing else is loaded because it "
            "could run code. If you trust the file, save its state_dict alone and load that."
        ) from error
    except Exception as error:  # a damaged file fails in as many ways as the unpickler has
        raise UserError(f"{path} is damaged or not a checkpoint ({error}). Use another copy.") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} holds no model weights. Give a checkpoint or a state_dict.")
    return contents


def save_file(contents: dict[str, Any], path: Path) -> None:
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(contents, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise (error.__context__ if isinstance(error.__context__, OSError) else OSError(error)) from None


def unwrap(model: nn.Module) -> nn.Module:
    wrappers = (nn.DataParallel, nn.parallel.DistributedDataParallel)
    return model.module if isinstance(model, wrappers) else model


def describe(model: nn.Module, preprocessing: Preprocessing, name: str | None = None) -> dict[str, Any]:
    """The part of a checkpoint that is enough to use the model. torchreid's models need their `name`."""
    description: dict[str, Any] = {"name": name, "options": {}}
    if isinstance(model, MSGAReID):
        description = {"name": model.name, "options": model.options}
    return {
        "format_version": FORMAT_VERSION,
        "model": description,
        "preprocessing": dataclasses.asdict(preprocessing),
        "state_dict": model.state_dict(),
    }


@dataclass(frozen=True)
class Checkpoint:
    """One of our checkpoints, one of torchreid's, or a bare state_dict. Only ours describe themselves."""

    path: Path
    contents: dict[str, Any]
    weights: dict[str, Tensor]

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        contents = load_file(path)
        if (version := contents.get("format_version", 0)) > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, from a later release. Upgrade torchreid-msga."
            )
        weights = contents.get("state_dict", contents)
        if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
            raise UserError(f"{path} holds no model weights. Give a checkpoint or a state_dict.")
        weights = {key.removeprefix("module."): value for key, value in weights.items()}
        return cls(Path(path).expanduser(), contents, weights)

    def _ours(self, key: str, default: Any) -> Any:
        return self.contents.get(key, default) if "format_version" in self.contents else default

    @property
    def model_name(self) -> str | None:
        return self._ours("model", {}).get("name")

    @property
    def options(self) -> dict[str, Any]:
        """An MSGA model's keywords."""
        return self._ours("model", {}).get("options", {})

    @property
    def preprocessing(self) -> Preprocessing | None:
        fields = self._ours("preprocessing", None)
        return fields and Preprocessing(**fields)

    @property
    def cameras(self) -> list[tuple[str, str]]:
        """(domain, name) of each row of the camera embedding after the first."""
        return self._ours("cameras", [])

    @property
    def config(self) -> dict[str, Any]:
        """The run's settings, by dotted key."""
        return self._ours("config", {})

    @property
    def fingerprint(self) -> str | None:
        """Stands for the training images and their labels."""
        return self._ours("data_fingerprint", None)

    @property
    def history(self) -> list[dict[str, float]]:
        """One row for each epoch: its mean losses and validation scores."""
        return self._ours("history", [])


def epoch_files(save_dir: str | Path) -> dict[int, Path]:
    """A run's `model/model.pth.tar-N` files by N, oldest first."""
    matches = (
        (re.fullmatch(r"model\.pth\.tar-(\d+)", path.name), path) for path in Path(save_dir).glob("model/*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))
