"""A checkpoint to pass on: without optimiser, classifier, paths or names."""

import io
from pathlib import Path
from typing import Any

import torch

from ..config import Rule, keys_with
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..files import Kind, check_replaceable, output_file
from ..models import ReIDModel
from . import compact
from .building import published_weights
from .bundled import existing
from .format import Checkpoint, describe, stored_form
from .loading import load_model
from .torch_file import load_file, save_file

SHARED = Kind("an exported checkpoint", lambda path: load_file(path).get("shared"))


def shared_contents(checkpoint: Checkpoint, model: ReIDModel, preprocessing: Preprocessing) -> dict[str, Any]:
    """The model; its method, for fine-tuning; and hashes of its training images, which guard its scores."""
    contents = describe(model, preprocessing)
    weights = {
        key: value.cpu() for key, value in contents["state_dict"].items() if not key.startswith("classifier")
    }
    return contents | {
        "shared": True,
        "state_dict": weights,
        "cameras": checkpoint.cameras,
        "config": {key: checkpoint.config[key] for key in keys_with(Rule.METHOD) if key in checkpoint.config},
        "trained_on": [
            {"images": known["images"]} for known in stored_form(checkpoint.trained)["trained_on"]
        ],
    }


def portable_bytes(checkpoint: Checkpoint, model: ReIDModel, preprocessing: Preprocessing) -> bytes:
    """The least that `Checkpoint.from_bytes` needs to give exactly the same features."""
    if checkpoint.compact_bytes:
        return checkpoint.compact_bytes
    torch.save(shared_contents(checkpoint, model, preprocessing) | {"trained_on": []}, file := io.BytesIO())
    return file.getvalue()


def export_checkpoint(
    checkpoint: str | Path,
    output: str | Path,
    *,
    model_name: str | None = None,
    int8: bool = False,
    rank: int = 0,
) -> None:
    """Write a .pth file with the exact weights, or a .safetensors file with their matrices in 16 bits.

    The latter can have them in `int8`, and as a difference of this mean `rank` from the backbone's own.
    """
    output = Path(output).expanduser()
    is_compact = output.suffix == ".safetensors"
    if rank < 0 or ((int8 or rank) and not is_compact):
        raise UserError(
            f"--rank N, from 1 up, is for a .safetensors file, and --int8 for that or .onnx; not {output}."
        )
    check_replaceable(output, compact.COMPACT if is_compact else SHARED)
    source = Checkpoint.read(checkpoint)
    if output.exists() and output.samefile(existing(checkpoint)):
        raise UserError(f"{output} is the checkpoint itself. Write to another file.")
    contents = shared_contents(source, *load_model(source, model_name))
    if not is_compact:
        return save_file(contents, output, SHARED)
    base, (name, options) = None, contents["model"].values()
    if rank:
        if not options:
            raise UserError(f"--rank is for MSGA models, and {checkpoint} holds {name}. Leave it out.")
        base = published_weights(name, options)
    with output_file(output, compact.COMPACT) as scratch:
        scratch.write_bytes(compact.encode(contents, int8=int8, base=base, rank=rank))
