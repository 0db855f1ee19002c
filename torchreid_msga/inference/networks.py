"""What an `Extractor` runs: a checkpoint in PyTorch, or an ONNX file in ONNX Runtime."""

import hashlib
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checkpoint import Checkpoint, fingerprint, load_model
from ..checkpoint.bundled import existing
from ..checkpoint.sharing import portable_bytes
from ..data.datasets import Trained
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..runtime import Runtime
from .packing import fastest_runtime

UNIT_PIXELS = {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}

Result = tuple[Tensor, Tensor | None]  # features [B, D], and any visibility of the parts [B, parts]


class Network(ABC):
    """`parts` is how many part vectors follow the whole body's in a feature."""

    name: str | None = None
    parts = 0
    trained = Trained()
    preprocessing: Preprocessing
    device: torch.device

    @abstractmethod
    def __call__(self, images: Tensor, steady: bool = False) -> Result:
        """From normalised images. `steady` says that many more batches of this size will follow."""

    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def to_bytes(self) -> bytes:
        """What `open_network` needs in place of the file."""


class TorchNetwork(Network):
    def __init__(
        self, checkpoint: Checkpoint, name: str | None, device: torch.device, precision: str
    ) -> None:
        self.model, self.preprocessing = load_model(checkpoint, name)
        self.name, self.parts, self.device, self.precision = (
            self.model.name,
            self.model.num_parts,
            device,
            precision,
        )
        self._plain = Runtime(self.model, device, precision, compile=False)
        self._checkpoint, self.trained = checkpoint.for_inference(self.model), checkpoint.trained

    @cached_property
    def _eager(self) -> Runtime:
        if self.device.type == "cpu" and self.precision in ("auto", "fastest"):
            return fastest_runtime(self._plain, self.preprocessing, checked=self.precision == "auto")
        return self._plain

    @cached_property
    def _compiled(self) -> Runtime:
        return self._eager if self.device.type == "cpu" else Runtime(self.model, self.device, self.precision)

    def __call__(self, images: Tensor, steady: bool = False) -> Result:
        runtime = self._compiled if steady else self._eager
        with torch.no_grad():
            outputs = runtime.forward(images)
        return outputs.embedding.float(), outputs.visibility

    def fingerprint(self) -> str:
        return self._checkpoint.difference_hash or fingerprint(self.model, self.preprocessing)

    def to_bytes(self) -> bytes:
        return portable_bytes(self._checkpoint, self.model, self.preprocessing)


class OnnxNetwork(Network):
    """Our exports say what pixels they take. Any other file gets ImageNet-normalised RGB, as in boxmot."""

    def __init__(self, data: bytes, path: Path) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        self._data, self._path, self.device = data, path, torch.device("cpu")
        try:
            self._session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions share no other base
            raise UserError(
                f"ONNX Runtime cannot open {path}: {error} Export it again, as one file."
            ) from error
        inputs, notes = self._session.get_inputs(), self._session.get_modelmeta().custom_metadata_map
        shape: list[Any] = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or shape[1] != 3 or inputs[0].type != "tensor(float)":
            raise UserError(
                f"{path} does not take one float32 input of batch x 3 x H x W, as a ReID model does."
            )
        self._input, self._fixed_batch = inputs[0].name, shape[0] if isinstance(shape[0], int) else 0
        height, width = (
            side if isinstance(side, int) else usual for side, usual in zip(shape[2:], (256, 128))
        )
        self.preprocessing = Preprocessing(
            height, width, **UNIT_PIXELS if notes.get("pixels") == "unit" else {}
        )
        self.parts = int(notes.get("parts", 0))
        names = [output.name for output in self._session.get_outputs()]
        self._outputs = names[:1] + ["part_visibility"] * ("part_visibility" in names)

    def __call__(self, images: Tensor, steady: bool = False) -> Result:
        size, count = self._fixed_batch or len(images), len(images)
        filled = images[torch.arange(count + -count % size) % count] if count % size else images
        try:
            runs = [
                self._session.run(self._outputs, {self._input: part.numpy()}) for part in filled.split(size)
            ]
        except Exception as error:
            raise UserError(f"ONNX Runtime cannot run {self._path}: {error}") from error
        features, *visibility = (torch.from_numpy(np.concatenate(output))[:count] for output in zip(*runs))
        return features.flatten(1).float(), visibility[0] if visibility else None

    def fingerprint(self) -> str:
        return hashlib.sha256(self._data).hexdigest()

    def to_bytes(self) -> bytes:
        return self._data


def open_network(
    path: Path, data: bytes | None, name: str | None, device: torch.device, precision: str
) -> Network:
    """The model in the file `path`, or in `data` that once came from it."""
    if path.suffix.lower() == ".onnx":
        return OnnxNetwork(data or existing(path).read_bytes(), path)
    return TorchNetwork(
        Checkpoint.from_bytes(data, path) if data else Checkpoint.read(path), name, device, precision
    )
