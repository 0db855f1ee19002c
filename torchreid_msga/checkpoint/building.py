"""Building any model in torchreid's registry."""

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..errors import UserError, check_name, is_out_of_memory
from ..models import MODELS, ReIDModel, as_reid_model
from ..models.interface import Weights
from ..registries import model_factories


class NoRandomWeights(TorchFunctionMode):
    """Within it, layers start at zero.

    Drawing weights that a file will replace takes longer than reading it.
    """

    DRAWS = (Tensor.uniform_, Tensor.normal_, nn.init.uniform_, nn.init.normal_, nn.init.kaiming_uniform_)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in self.DRAWS:
            return nn.init.zeros_(args[0] if args else kwargs["tensor"])
        return function(*args, **kwargs or {})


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


def published_weights(name: str, options: dict[str, Any]) -> Weights:
    """The layers of an MSGA model that start from its backbone's published weights, as they start."""
    with NoRandomWeights():
        model = build_model(name, 1, pretrained=True, **options | {"aggregation": "dense"})
    weights = model.network.state_dict()
    return {
        key: value for key, value in weights.items() if key.startswith(("backbone.blocks", "backbone.patch"))
    }
