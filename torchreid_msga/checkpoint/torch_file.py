"""Reading torch's files without running their code or missing damage, and writing them whole."""

import argparse
import pickle
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

from ..errors import UserError, is_out_of_memory
from ..files import Kind, output_file
from .bundled import existing
from .legacy_file import load_legacy

_scalar = np.float32(0).__reduce__()[0]
_PLAIN_DATA: list[Any] = [
    argparse.Namespace,  # pretraining runs save their flags
    (_scalar, "numpy.core.multiarray.scalar"),  # torchreid saves rank1 as a NumPy scalar
    (_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("float32", "float64", "int32", "int64")),
]
CHECKPOINT = Kind("a checkpoint", lambda path: "format_version" in load_file(path))


class Damaged(UserError):
    """A file that is not as it was written."""

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path} is damaged or not a checkpoint ({cause}). Use another copy.")


def load_file(path: str | Path) -> dict[str, Any]:
    """`torch.load` onto the CPU, of tensors and plain data only."""
    with existing(path).open("rb") as file:
        return load_stream(file, path)


def load_stream(file: BinaryIO, path: object) -> dict[str, Any]:
    try:
        contents = _load_zip(file) if file.read(2) == b"PK" else load_legacy(file)
    except pickle.UnpicklingError as error:
        if "GLOBAL" not in str(error):
            raise Damaged(path, "it cannot be parsed") from error
        raise UserError(
            f"{path} is not a checkpoint of tensors and plain data, and nothing else is loaded because it "
            "could run code. If you trust the file, save its state_dict alone and load that."
        ) from error
    except Exception as error:  # a damaged file fails in as many ways as the unpickler has
        if is_out_of_memory(error):
            raise
        raise Damaged(path, error) from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} holds no model weights. Give a checkpoint or a state_dict.")
    return contents


def _load_zip(file: BinaryIO) -> Any:
    """torch writes a zip file's checksums, unless told not to, but never reads them."""
    with zipfile.ZipFile(file) as archive:
        if any(member.CRC for member in archive.infolist()) and (bad := archive.testzip()):
            raise ValueError(f"the checksum of {bad} is wrong")
    file.seek(0)
    with torch.serialization.safe_globals(_PLAIN_DATA):
        return torch.load(file, map_location="cpu", weights_only=True)


def save_file(contents: dict[str, Any], path: Path, kind: Kind = CHECKPOINT) -> None:
    with output_file(path, kind) as scratch, scratch.open("wb") as file:
        try:
            torch.save(contents, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise (error.__context__ if isinstance(error.__context__, OSError) else OSError(error)) from None
