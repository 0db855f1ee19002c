"""A backbone's starting weights from a local file, in the layouts that people publish."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ..errors import UserError
from .torch_file import load_file

WRAPPERS = ("model", "state_dict", "module", "teacher")  # self-distillation's teacher is its better network
PREFIXES = ("module.", "backbone.")
PRETRAINING_ONLY = ("head", "fc.", "attn_pool.", "mask_token", "masked_embed")


def read_starting_weights(path: str | Path) -> dict[str, Tensor]:
    """The ViT's tensors under timm's names, without the heads that its pretraining needed."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise UserError(f"No file at {path}. Check msga.backbone_weights.")
    try:
        contents: dict = (
            safetensors.torch.load_file(path) if path.suffix == ".safetensors" else load_file(path)
        )
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({error}). Use another copy.") from error
    if "format_version" in contents:
        raise UserError(f"{path} is a whole trained model. Give it as model.load_weights instead.")
    for wrapper in WRAPPERS:
        if isinstance(contents.get(wrapper), dict):
            contents = contents[wrapper]
    for prefix in PREFIXES:
        contents = {str(key).removeprefix(prefix): value for key, value in contents.items()}
    return {
        key: value
        for key, value in contents.items()
        if torch.is_tensor(value) and not key.startswith(PRETRAINING_ONLY)
    }
