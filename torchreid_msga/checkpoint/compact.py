"""A model as a small safetensors file: in 16 or 8 bits, whole or as a low-rank difference from its base.

docs/checkpoints.md describes the format.
"""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ..errors import UserError
from ..files import SIGNATURE, Kind, starts_like
from ..models.interface import Weights
from .torch_file import Damaged

COMPACT = Kind("a compact model", starts_like(f'^.{{8}}{{"__metadata__".*{SIGNATURE}', within=1 << 16))
LEAST_SIDE = 48  # a tensor with fewer rows or columns is kept as it is


def is_compact(head: bytes) -> bool:
    """Whether a file that starts so is in the safetensors format."""
    return head[8:10] == b'{"'


def digest(tensors: Weights, text: str = "") -> str:
    sha = hashlib.sha256(text.encode())
    for key, tensor in sorted(tensors.items()):
        sha.update(key.encode())
        sha.update(tensor.contiguous().view(-1).view(torch.uint8).numpy().data)
    return sha.hexdigest()


def _is_matrix(tensor: Tensor) -> bool:
    return tensor.ndim > 1 and min(tensor.flatten(1).shape) >= LEAST_SIDE


def _narrowed(key: str, matrix: Tensor, int8: bool) -> Weights:
    """Each row is scaled to its own range."""
    rows = matrix.flatten(1).float()
    peak = rows.abs().amax(1, keepdim=True).clamp(min=1e-30)
    if not int8:
        return {key: (rows / peak).half().view(matrix.shape), f"{key}:scale": peak}
    return {key: (127 * rows / peak).round().to(torch.int8).view(matrix.shape), f"{key}:scale": peak / 127}


def _low_rank(differences: Weights, rank: int) -> Weights:
    """Factors [r, rows] and [r, columns] of each. They hold as many numbers as if every r were `rank`,
    shared out so that the squared error of all is least."""
    factors = {key: torch.linalg.svd(matrix, full_matrices=False) for key, matrix in differences.items()}
    costs = {key: sum(matrix.shape) for key, matrix in differences.items()}
    gains = {key: factors[key].S.square() / cost for key, cost in costs.items()}
    spent = torch.cat([torch.full_like(gains[key], cost) for key, cost in costs.items()])
    best, order = torch.cat(list(gains.values())).sort(descending=True)
    least = best[spent[order].double().cumsum(0) <= rank * sum(costs.values())][-1].clamp(min=1e-30)
    kept: Weights = {}
    for key, (left, values, right) in factors.items():
        count = max(1, int((gains[key] >= least).sum()))
        kept |= {
            f"{key}:left": (left[:, :count] * values[:count]).T.contiguous(),
            f"{key}:right": right[:count],
        }
    return kept


def encode(
    contents: dict[str, Any], *, int8: bool = False, base: Weights | None = None, rank: int = 0
) -> bytes:
    """A shared checkpoint's `contents` as a file's bytes.

    Given a `base`, its matrices are stored as differences.
    """
    header = {key: value for key, value in contents.items() if key not in ("state_dict", "trained_on")}
    weights: Weights = dict(contents["state_dict"])
    matrices = {key: weights.pop(key) for key in list(weights) if _is_matrix(weights[key])}
    if base:
        used = {key: base[key] for key in matrices if key in base and key.endswith(".weight")}
        header["base_sha256"] = digest(used)
        matrices |= _low_rank({key: (matrices.pop(key) - old).flatten(1) for key, old in used.items()}, rank)
    for key, matrix in matrices.items():
        weights |= _narrowed(key, matrix, int8)
    weights |= {f"trained_on:{i}": known["images"] for i, known in enumerate(contents.get("trained_on", ()))}
    weights, text = {key: value.contiguous() for key, value in weights.items()}, json.dumps(header)
    return safetensors.torch.save(
        weights, {"producer": SIGNATURE, "checkpoint": text, "sha256": digest(weights, text)}
    )


def decode(data: bytes, path: object, base_of: Callable[[dict[str, Any]], Weights]) -> dict[str, Any]:
    """The contents that `encode` was given, with any difference merged into `base_of(header)`.

    Somebody else's safetensors file is a bare state_dict.
    """
    try:
        stored = safetensors.torch.load(data)
        metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__") or {}
    except safetensors.SafetensorError as error:
        raise Damaged(path, error) from error
    if "checkpoint" not in metadata:
        return stored
    if digest(stored, metadata["checkpoint"]) != metadata.get("sha256"):
        raise Damaged(path, "its checksum is wrong")
    header = json.loads(metadata["checkpoint"])
    trained_on = [{"images": stored.pop(key)} for key in sorted(stored) if key.startswith("trained_on:")]
    for key in [key.removesuffix(":scale") for key in stored if key.endswith(":scale")]:
        stored[key] = (stored[key].flatten(1) * stored.pop(f"{key}:scale")).view(stored[key].shape)
    if changed := [key.removesuffix(":left") for key in stored if key.endswith(":left")]:
        base = base_of(header)
        if digest({key: base[key] for key in changed if key in base}) != header["base_sha256"]:
            raise UserError(
                f"{path} holds a difference from other weights of {header['model']['options']['backbone']} "
                "than those now in the Hugging Face cache. Delete them there, so that they are downloaded "
                "again."
            )
        for key in changed:
            left, right = stored.pop(f"{key}:left"), stored.pop(f"{key}:right")
            stored[key] = base[key].flatten(1).addmm_(left.T, right).view(base[key].shape)
    return header | {"state_dict": stored, "trained_on": trained_on}
