"""torch's file format from before 1.6, which torchreid's model zoo uses and torch 2.16 won't read safely.

It is five pickles, the fourth of which is the content, and then each storage's length and bytes.
"""

import codecs
import pickle
from collections import OrderedDict
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {
    "Float": torch.float32,
    "Double": torch.float64,
    "Half": torch.float16,
    "BFloat16": torch.bfloat16,
    "Long": torch.int64,
    "Int": torch.int32,
    "Byte": torch.uint8,
    "Bool": torch.bool,
}


class _NumpyType:
    """Stands in for `np.dtype`, whose own unpickling trusts the file."""

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: Any) -> None: ...


def _scalar(kind: _NumpyType, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind.code).item()


def _tensor(storage: Tensor, offset: int, size: tuple, stride: tuple, *_: Any) -> Tensor:
    return storage.as_strided(size, stride, offset)


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
    "numpy.dtype": _NumpyType,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy._core.multiarray.scalar": _scalar,
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    **{f"torch.{name}Storage": dtype for name, dtype in _STORAGES.items()},
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], size: int) -> None:
        super().__init__(file, encoding="latin1")
        self.storages, self.room = storages, size

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("argparse", "Namespace"):  # pretraining runs save their flags
            return type(name, (), {})
        if (allowed := _ALLOWED.get(f"{module}.{name}")) is None:
            raise pickle.UnpicklingError(f"Unsupported GLOBAL {module}.{name}")
        # A new function each time, since a pickle can set attributes on what it is given.
        return allowed if isinstance(allowed, torch.dtype) else lambda *args: allowed(*args)

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, count, view = saved
        if key not in self.storages:
            self.room -= count * dtype.itemsize
            if self.room < 0:
                raise EOFError("it is shorter than its tensors")
            self.storages[key] = torch.zeros(count, dtype=dtype)
        return self.storages[key] if view is None else self.storages[key].narrow(0, *view[1:])


def load_legacy(file: BinaryIO) -> Any:
    """Tensors and plain data. Nothing else is built, so the file cannot run code."""
    storages: dict[str, Tensor] = {}
    size = file.seek(0, 2)
    file.seek(0)
    if _Unpickler(file, storages, size).load() != MAGIC:
        raise ValueError("torch did not write it")
    _, _, contents, keys = (_Unpickler(file, storages, size).load() for _ in range(4))
    if set(keys) != storages.keys():
        raise ValueError("it does not list its tensors")
    for storage in map(storages.__getitem__, keys):
        count, target = int.from_bytes(file.read(8), "little"), storage.view(torch.uint8).numpy()
        if count != len(storage) or file.readinto(target.data) != len(target):  # type: ignore[attr-defined]
            raise EOFError("it ends early")
    return contents
