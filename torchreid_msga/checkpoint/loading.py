"""Putting a checkpoint's weights into a model: all of them, or an error."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ..config import DEFAULTS, Rule, keys_with
from ..data.preprocessing import Preprocessing
from ..errors import UserError
from ..models import ReIDModel
from .building import NoRandomWeights, build_model
from .format import Checkpoint

log = logging.getLogger(__name__)

FIXED_OPTIONS = [key.removeprefix("msga.") for key in keys_with(Rule.FIXED)]
_LEAVE_OUT = "Leave out that key, or the --config-file that sets it, and the checkpoint's value is used."


def load_weights(
    model: ReIDModel, checkpoint: Checkpoint, *, cameras: Sequence = (), classifier: bool = True
) -> bool:
    """Fill `model`, which has these `cameras`. Any mismatch is an error, but for what the model can adapt,
    and the classifier.

    Returns whether the classifier was loaded too: it is if it fits and `classifier` is set.
    """
    name, saved = model.name, checkpoint.options
    if name and checkpoint.model_name and name != checkpoint.model_name:
        raise UserError(f"{checkpoint.path} holds {checkpoint.model_name}, not {name}. {_LEAVE_OUT}")
    weights, own = dict(checkpoint.weights), model.network.state_dict()
    if saved and model.options:
        for key in FIXED_OPTIONS:
            if model.options.get(key, DEFAULTS[f"msga.{key}"]) != saved[key]:
                raise UserError(
                    f"{checkpoint.path} was trained with msga.{key} {saved[key]}, not "
                    f"{model.options.get(key)}. {_LEAVE_OUT}"
                )
        rows = [checkpoint.cameras.index(c) if c in checkpoint.cameras else -1 for c in cameras]
        try:
            fitted, changes = model.fit(weights, saved, rows)
        except (RuntimeError, IndexError, ValueError) as error:
            raise UserError(
                f"{checkpoint.path} is malformed: its options do not describe its weights."
            ) from error
        weights |= fitted
        for change in changes:
            log.info(f"Adapted the {change}")

    def fits(key: str) -> bool:
        return key in weights and key in own and weights[key].shape == own[key].shape

    head = {key for key in own.keys() | weights.keys() if key.startswith("classifier")}
    counters = {key for key in own.keys() - weights.keys() if key.endswith("num_batches_tracked")}
    if wrong := sorted(key for key in (own.keys() | weights.keys()) - head - counters if not fits(key)):
        raise UserError(
            f"{checkpoint.path} does not fit {name or type(model.network).__name__}: {len(wrong)} tensors "
            f"are missing, unexpected or of another shape, such as {wrong[0]}. Give the model.name and msga. "
            "keys that it was trained with."
        )
    classifier = classifier and all(map(fits, head))
    model.network.load_state_dict(
        own | {key: value for key, value in weights.items() if classifier or key not in head}
    )
    return classifier


def load_model(source: str | Path | Checkpoint, name: str | None = None) -> tuple[ReIDModel, Preprocessing]:
    """A checkpoint's model, on the CPU and in evaluation mode, with its preprocessing.

    torchreid's own checkpoints say neither: they need `name`, and get torchreid's default preprocessing.
    """
    checkpoint = source if isinstance(source, Checkpoint) else Checkpoint.read(source)
    name = name or checkpoint.model_name
    if name is None:
        raise UserError(
            f"{checkpoint.path} does not say which model it holds. Give its name, e.g. osnet_x1_0."
        )
    try:
        with NoRandomWeights():
            model = build_model(name, 1, **{**checkpoint.options, "aggregation": "dense"})
    except UserError as error:
        raise UserError(f"{checkpoint.path}: {error}") from error
    load_weights(model, checkpoint)
    model.network.eval()
    default = Preprocessing(160, 64) if name == "hacnn" else Preprocessing()  # the only size HA-CNN takes
    return model, checkpoint.preprocessing or default
