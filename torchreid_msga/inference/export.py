"""A checkpoint as one ONNX file, in the form that trackers load, checked against PyTorch."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..checkpoint import load_model
from ..data.preprocessing import Preprocessing
from ..data.synthetic import drawn_people
from ..errors import UserError, check_name
from ..files import SIGNATURE, Kind, output_file, starts_like
from ..models import ReIDModel
from ..progress import progress
from .int8 import quantize_
from .networks import UNIT_PIXELS, OnnxNetwork
from .onnx_graph import ErfGelu, remove_shape_nodes

OPSET, INT8_OPSET = 18, 20  # older runtimes read 18; 20 has GELU as one fast operator
CHECKED_BATCHES = (1, 3, 7)  # the model is traced with a batch of 2
PIXELS: dict[str, dict[str, Any]] = {"imagenet": {}, "unit": UNIT_PIXELS}
ONNX = Kind("an ONNX file", starts_like(SIGNATURE, within=64))


class Difference(NamedTuple):
    """Distances between the file's unit features and PyTorch's, over images. Cosine is 1 - distance² / 2."""

    median: float
    worst: float


# Rounding can flip one of the graph's edges and so move a single image; a fault moves most of them.
FP32_LIMIT = Difference(5e-4, 0.05)
INT8_LIMIT = Difference(0.2, 0.3)


class _Deployed(nn.Module):
    """Images normalised as `given` to unit features, whatever statistics the model was trained with."""

    def __init__(self, model: ReIDModel, own: Preprocessing, given: Preprocessing, visibility: bool) -> None:
        super().__init__()
        mean, std, own_mean, own_std = torch.tensor([given.mean, given.std, own.mean, own.std])[
            ..., None, None
        ]
        self.scale, self.shift, self.converts = std / own_std, (mean - own_mean) / own_std, given != own
        self.network, self.model, self.visibility = model.network, model, visibility

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        outputs = self.model.outputs(
            self.model.encode(images * self.scale + self.shift if self.converts else images)
        )
        features, shares = F.normalize(outputs.embedding), outputs.visibility
        return (
            (features, shares.mean(dim=1), shares) if self.visibility and shares is not None else (features,)
        )


def export_onnx(
    checkpoint: str | Path,
    output: str | Path,
    *,
    model_name: str | None = None,
    int8: bool = False,
    visibility: bool = False,
    pixels: str = "imagenet",
) -> Difference:
    """Write `images` [batch, 3, H, W] -> `features` [batch, D]. If the check fails, nothing is written.

    With `visibility`, `visibility` [batch] and `part_visibility` [batch, parts] follow. `pixels` "unit" takes
    RGB from 0 to 1 that is not normalised.
    """
    output = Path(output).expanduser()
    if output.suffix != ".onnx":
        raise UserError(f"Trackers know the format by its name, so {output} must end in .onnx.")
    check_name("--pixels", pixels, PIXELS)
    model, own = load_model(checkpoint, model_name)
    if int8 and not any(model.token_maps()):
        raise UserError(
            f"--int8 is for MSGA models, and {checkpoint} holds a CNN. Export it without that flag."
        )
    if visibility and not model.predicts_visibility:
        raise UserError(f"{checkpoint} was not trained with msga.part_visibility. Leave --visibility out.")
    with output_file(output, ONNX) as scratch:
        given = Preprocessing(own.height, own.width, **PIXELS[pixels])
        try:
            program = _convert(_Deployed(_exportable(model, own, int8), own, given, visibility), own, int8)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().splitlines()[0]
            raise UserError(f"PyTorch cannot export {checkpoint}: {reason}. Use Extractor for it.") from error
        program.model.metadata_props.update(pixels=pixels, parts=str(model.num_parts))
        scratch.write_bytes(data := program.model_proto.SerializeToString())
        return _check(OnnxNetwork(data, Path(f"the export of {checkpoint}")), model, own, checkpoint, int8)


def _exportable(model: ReIDModel, own: Preprocessing, int8: bool) -> ReIDModel:
    model = copy.deepcopy(model)
    model.fix_size((own.height, own.width))
    model.unfuse_attention()  # as ONNX has it anyway; fused, it cannot be exported with a bias
    if int8:
        quantize_(model)
    for parent, name, role in () if int8 else model.token_maps():
        if role == "gelu":
            setattr(parent, name, ErfGelu())
    return model


def _convert(deployed: _Deployed, own: Preprocessing, int8: bool) -> Any:
    from onnxscript import ir

    with _quiet():
        program: Any = torch.onnx.export(
            deployed.eval(),
            (torch.zeros(2, 3, own.height, own.width),),
            input_names=["images"],
            output_names=["features"] + ["visibility", "part_visibility"] * deployed.visibility,
            dynamic_shapes=({0: "batch"},),
            opset_version=INT8_OPSET if int8 else OPSET,
            dynamo=True,
            verbose=False,
        )
    remove_shape_nodes(program.model)
    ir.passes.common.ClearMetadataAndDocStringPass()(
        program.model
    )  # its stack traces name the user's folders
    program.model.producer_name = SIGNATURE
    return program


def _check(
    exported: OnnxNetwork, model: ReIDModel, own: Preprocessing, checkpoint: object, int8: bool
) -> Difference:
    """Compare the file with the model on drawn people, at each batch size."""
    pixels = own.resize(drawn_people(max(CHECKED_BATCHES)))
    with torch.no_grad():
        expected = F.normalize(model.outputs(model.encode(own.normalize(pixels))).embedding)
    inputs = exported.preprocessing.normalize(pixels)
    runs = [
        torch.cat([exported(part)[0] for part in inputs.split(batch)])
        for batch in progress(CHECKED_BATCHES, "Checking", unit="batch size")
    ]
    distances = (torch.stack(runs) - expected).norm(dim=2).numpy()
    found = Difference(float(np.median(distances, axis=1).max()), float(distances.max()))
    limit = INT8_LIMIT if int8 else FP32_LIMIT
    if not (found.median <= limit.median and found.worst <= limit.worst):
        raise UserError(
            f"The export of {checkpoint} differs from PyTorch, so nothing was written: features "
            f"moved by {found.median:.2g} (median) and {found.worst:.2g} (worst), where {limit.median} and "
            f"{limit.worst} pass. "
            + ("Export it without --int8." if int8 else "Upgrade torch, onnxscript and onnxruntime.")
        )
    return found


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter's notes are about its own workings, and the check decides whether it worked."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
