"""Building a model and putting a checkpoint's weights into it: all of them, or an error."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from ..data.preprocessing import Preprocessing
from ..errors import UserError, check_name
from ..host.registries import model_factories
from ..models import MODELS, MSGAReID
from ..models.backbone import patch_grid, resample_positions
from .checkpoint import Checkpoint, unwrap

# The options that give the weights their meaning. The others may change from run to run.
FIXED_OPTIONS = (
    "backbone",
    "depth",
    "stride",
    "layers",
    "heads",
    "literal",
    "parts",
    "part_graph",
    "camera_weight",
)


def build_model(
    name: str, num_classes: int, *, loss: str = "softmax", pretrained: bool = False, **options: Any
) -> nn.Module:
    """Any model in torchreid's registry. `options` are for MSGA models only."""
    check_name("model", name, model_factories())
    if "backbone" in options:
        check_name("msga.backbone", options["backbone"].partition(".")[0], timm.list_models())
    try:
        return model_factories()[name](
            num_classes=num_classes,
            loss=loss,
            pretrained=pretrained,
            use_gpu=torch.cuda.is_available(),
            **(options if name in MODELS else {}),
        )
    except Exception as error:  # each hub and download client has its own exceptions
        if name in MODELS and type(error) is ValueError:
            raise UserError(f"Cannot build {name}: {error}. Check the msga. and data. keys.") from error
        if pretrained and "weights" not in options:
            raise UserError(
                f"Cannot get the pretrained weights of {name}: {error} "
                "Connect to the network once, give an MSGA model a file as msga.backbone_weights, "
                "or set model.pretrained False."
            ) from error
        raise


def _fit_msga(model: MSGAReID, checkpoint: Checkpoint, cameras: Sequence) -> dict[str, Tensor]:
    """The checkpoint's position and camera embeddings, fitted to the model's image size and cameras."""
    defaults = inspect.signature(MSGAReID).parameters  # an option that a file lacks has its default
    for key in FIXED_OPTIONS:
        if (saved := checkpoint.options.get(key, defaults[key].default)) != model.options[key]:
            raise UserError(
                f"{checkpoint.path} was trained with msga.{key} {saved}, not {model.options[key]}. "
                "Leave that key out, and the checkpoint's value is used."
            )
    if not {"backbone.pos_embed", "backbone.camera_embed"} <= checkpoint.weights.keys():
        return {}  # the caller reports what is missing
    backbone, old_size = model.backbone, checkpoint.options["image_size"]
    grid = patch_grid(old_size, backbone.patch, backbone.stride)
    if grid != backbone.grid:
        print(f"Adapted the position embedding from image size {old_size} to {model.options['image_size']}")

    count = model.options["num_cameras"]
    rows = [checkpoint.cameras.index(c) + 1 if c in checkpoint.cameras else 0 for c in cameras]
    if not cameras and count == checkpoint.options["num_cameras"]:
        rows = list(range(1, count + 1))
    rows += [0] * (count - len(rows))
    if 0 in rows:
        print(f"Adapted the camera embedding: {rows.count(0)} new cameras start from the unknown camera")
    return {
        "backbone.pos_embed": resample_positions(
            checkpoint.weights["backbone.pos_embed"], grid, backbone.grid
        ),
        "backbone.camera_embed": checkpoint.weights["backbone.camera_embed"][[0, *rows]],
    }


def load_weights(
    model: nn.Module,
    checkpoint: Checkpoint,
    *,
    name: str | None = None,
    cameras: Sequence = (),
    classifier: bool = True,
) -> bool:
    """Fill `model`, which is registered as `name` and has these `cameras`. Any mismatch is an error,
    but for the image size and cameras of an MSGA model, which are adapted, and the classifier.

    Returns whether the classifier was loaded too: it is if it fits and `classifier` is set.
    """
    model = unwrap(model)
    name = model.name if isinstance(model, MSGAReID) else name
    if name and checkpoint.model_name and name != checkpoint.model_name:
        raise UserError(f"{checkpoint.path} holds {checkpoint.model_name}, not {name}. Use that model name.")
    weights, own = dict(checkpoint.weights), model.state_dict()
    if isinstance(model, MSGAReID) and checkpoint.options:
        weights |= _fit_msga(model, checkpoint, cameras)

    def fits(key: str) -> bool:
        return key in weights and key in own and weights[key].shape == own[key].shape

    head = {key for key in own.keys() | weights.keys() if key.startswith("classifier")}
    counters = {key for key in own.keys() - weights.keys() if key.endswith("num_batches_tracked")}
    if wrong := sorted(key for key in (own.keys() | weights.keys()) - head - counters if not fits(key)):
        raise UserError(
            f"{checkpoint.path} does not fit {name or type(model).__name__}: {len(wrong)} tensors are "
            f"missing, unexpected or of another shape, such as {wrong[0]}. Give the model.name and msga. "
            "keys that it was trained with."
        )
    classifier = classifier and all(map(fits, head))
    model.load_state_dict(
        own | {key: value for key, value in weights.items() if classifier or key not in head}
    )
    return classifier


def load_model(source: str | Path | Checkpoint, name: str | None = None) -> tuple[nn.Module, Preprocessing]:
    """A checkpoint's model, on the CPU and in evaluation mode, with its preprocessing.

    torchreid's own checkpoints say neither: they need `name`, and get torchreid's default preprocessing.
    """
    checkpoint = source if isinstance(source, Checkpoint) else Checkpoint.read(source)
    name = name or checkpoint.model_name
    if name is None:
        raise UserError(
            f"{checkpoint.path} does not say which model it holds. Give its name, e.g. osnet_x1_0."
        )
    model = build_model(name, 1, **{**checkpoint.options, "aggregation": "dense"})
    load_weights(model, checkpoint, name=name)
    default = Preprocessing(160, 64) if name == "hacnn" else Preprocessing()  # the only size HA-CNN takes
    return model.eval(), checkpoint.preprocessing or default
