"""What a checkpoint holds. docs/checkpoints.md lists the keys."""

import dataclasses
import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import torch
from pydantic import BaseModel, Field, ValidationError
from torch import nn

from ..config import DEFAULTS, Config, schema
from ..data.datasets.trained import Trained, TrainedSet
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..models import ReIDModel, as_reid_model
from ..models.interface import Weights
from . import compact
from .building import published_weights
from .bundled import existing
from .torch_file import load_stream

FORMAT_VERSION = 1


class _Options(schema.Architecture):
    conv_stem: bool = False
    image_size: tuple[schema.Side, schema.Side] = (256, 128)
    num_cameras: Annotated[int, Field(ge=0, le=10**6)] = 0


class _Model(BaseModel):
    name: str | None = None
    options: _Options = _Options()


class _Preprocessing(schema.Section):
    height: schema.Side
    width: schema.Side
    mean: tuple[float, float, float]
    std: Annotated[tuple[Annotated[float, Field(gt=0)], ...], schema.PerChannel]


class _Header(BaseModel):
    """The plain data in one of our checkpoints."""

    format_version: int = 0
    model: _Model = _Model()
    preprocessing: _Preprocessing | None = None
    cameras: list[tuple[str, str]] = []
    config: Config = {}
    history: list[dict[str, int | float]] = []
    data_fingerprint: str | None = None
    epoch: schema.Whole = 0
    base_sha256: str | None = None


def describe(model: nn.Module | ReIDModel, preprocessing: Preprocessing) -> dict[str, Any]:
    """The part of a checkpoint that is enough to use the model."""
    model = as_reid_model(model)
    return {
        "format_version": FORMAT_VERSION,
        "model": {"name": model.name, "options": model.options},
        "preprocessing": dataclasses.asdict(preprocessing),
        "state_dict": model.network.state_dict(),
    }


def stored_form(trained: Trained) -> dict[str, Any]:
    """`trained` as a checkpoint holds it."""
    sets = [
        {key: torch.tensor(sorted(hashes), dtype=torch.int64) for key, hashes in known._asdict().items()}
        for known in trained.sets
    ]
    return {"trained_on": sets, "trained_before": {"folders": trained.folders, "combined": trained.combined}}


@dataclass(frozen=True)
class Checkpoint:
    """One of our checkpoints, one of torchreid's, or a bare state_dict. Only ours describe themselves."""

    path: Path
    contents: dict[str, Any]
    weights: Weights
    header: _Header
    compact_bytes: bytes | None = None  # of the file, if it is a compact one

    @classmethod
    def read(cls, path: str | Path) -> "Checkpoint":
        """From a file, or a bundled model's name."""
        with existing(path).open("rb") as file:
            return cls._parse(file, Path(path).expanduser())

    @classmethod
    def from_bytes(cls, data: bytes, path: Path) -> "Checkpoint":
        """From a file's bytes. Messages call it `path`."""
        return cls._parse(io.BytesIO(data), path)

    @classmethod
    def _parse(cls, file: BinaryIO, path: Path) -> "Checkpoint":
        is_compact = compact.is_compact(file.read(10))
        file.seek(0)
        data = file.read() if is_compact else None
        contents = compact.decode(data, path, lambda h: _base(h, path)) if data else load_stream(file, path)
        header = _checked(contents, path)
        weights = contents.get("state_dict", contents)
        if not (isinstance(weights, dict) and weights and all(map(torch.is_tensor, weights.values()))):
            raise UserError(f"{path} holds no model weights. Give a checkpoint or a state_dict.")
        weights = {str(key).removeprefix("module."): value for key, value in weights.items()}
        return cls(path, contents, weights, header, data if header.format_version else None)

    def for_inference(self, model: ReIDModel) -> "Checkpoint":
        """Without the optimiser's state, and with the weights that `model` holds anyway."""
        kept: dict[str, Any] = {
            key: self.contents[key]
            for key in ("model", "trained_on", "trained_before")
            if key in self.contents
        }
        return dataclasses.replace(self, contents=kept, weights=model.network.state_dict())

    @property
    def difference_hash(self) -> str | None:
        """Of a low-rank file. It stands for the merged weights, whose last bits vary from CPU to CPU."""
        return self.header.base_sha256 and hashlib.sha256(self.compact_bytes or b"").hexdigest()

    @property
    def model_name(self) -> str | None:
        return self.header.model.name

    @property
    def options(self) -> dict[str, Any]:
        """An MSGA model's keywords, each at its default where the file lacks it."""
        options = self.header.model.options
        checked = options.model_dump() if options.model_fields_set else {}
        # The fingerprint spells values as they were given, so a stored 3 must not become 3.0.
        return (
            checked
            | {
                key: value
                for key, value in self.contents["model"]["options"].items()
                if checked[key] == value
            }
            if checked
            else {}
        )

    @property
    def preprocessing(self) -> Preprocessing | None:
        fields = self.header.preprocessing
        return Preprocessing(**fields.model_dump()) if fields else None

    @property
    def cameras(self) -> list[tuple[str, str]]:
        """(domain, name) of each row of the camera embedding after the first."""
        return self.header.cameras

    @property
    def config(self) -> Config:
        """The run's settings, by dotted key."""
        return self.header.config

    @property
    def data_fingerprint(self) -> str | None:
        """Stands for the training images and their labels."""
        return self.header.data_fingerprint

    @property
    def history(self) -> list[dict[str, float]]:
        """One row for each epoch: its mean losses and validation scores."""
        return self.header.history

    @property
    def num_classes(self) -> int | None:
        classifier = self.weights.get("classifier.weight")
        return classifier.shape[-2] if classifier is not None and classifier.ndim > 1 else None

    @property
    def trained(self) -> Trained:
        """Whom the model has been trained on, as far as the file says."""
        if "trained_on" in self.contents and self.header.format_version:
            sets = (
                TrainedSet(
                    *(frozenset(known[key].tolist() if key in known else ()) for key in TrainedSet._fields)
                )
                for known in self.contents["trained_on"]
            )
            return Trained(tuple(sets), **self.contents.get("trained_before", {}))
        config: Config = DEFAULTS | {"data.sources": []} | self.config
        sources, root = config["data.sources"], Path(config["data.root"])
        folders = ((root.name, config["data.split_id"]),) * ("folder" in sources)
        return Trained(folders=folders, combined=tuple(sources) * config["data.combineall"])


def _checked(contents: dict[str, Any], path: Path) -> _Header:
    if isinstance(version := contents.get("format_version", 0), int) and version > FORMAT_VERSION:
        raise UserError(f"{path} has format version {version}, from a later release. Upgrade torchreid-msga.")
    try:
        return _Header.model_validate(contents if "format_version" in contents else {})
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path} is malformed, or from a later release: {'.'.join(map(str, first['loc']))}: "
            f"{first['msg']}. Use another copy, or upgrade torchreid-msga."
        ) from None


def _base(contents: dict[str, Any], path: Path) -> Weights:
    model = _checked(contents, path).model
    return published_weights(str(model.name), model.options.model_dump())
