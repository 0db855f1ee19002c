"""Building any model in torchreid's registry."""

from typing import Any

import timm
import torch

from ..errors import UserError, check_name, is_out_of_memory
from ..models import MODELS, ReIDModel, as_reid_model
from ..registries import model_factories


def build_model(
    name: str, num_classes: int, *, loss: str = "softmax", pretrained: bool = False, **options: Any
) -> ReIDModel:
    """`options` are for MSGA models only."""
    check_name("model", name, model_factories())
    if options.get("backbone"):
        check_name("msga.backbone", options["backbone"].partition(".")[0], timm.list_models())
    try:
        network = model_factories()[name](
            num_classes=num_classes,
            loss=loss,
            pretrained=pretrained,
            use_gpu=torch.cuda.is_available(),
            **(options if name in MODELS else {}),
        )
    except Exception as error:  # each hub and download client has its own exceptions
        if name in MODELS and type(error) is ValueError:
            raise UserError(f"Cannot build {name}: {error}. Check the msga. and data. keys.") from error
        if pretrained and "weights" not in options and not is_out_of_memory(error):
            raise UserError(
                f"Cannot get the pretrained weights of {name}: {error} Connect to the network once. A new "
                "run can also start from a file as msga.backbone_weights, or from model.pretrained False."
            ) from error
        raise
    return as_reid_model(network, name)
