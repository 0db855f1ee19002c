"""A checkpoint as one ONNX file, in the form that trackers load, checked against PyTorch."""

import copy
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..data.images import list_images, read_image, resize_to_bytes
from ..data.preprocessing import Preprocessing
from ..data.synthetic import draw_dataset
from ..errors import UserError
from ..files import atomic_path
from ..models import MSGAReID
from ..models.backbone import patch_grid, resample_positions
from ..progress import progress
from .extractor import Extractor
from .int8 import quantize_

OPSET, INT8_OPSET = 18, 20  # older runtimes read 18; 20 has GELU as one fast operator
CHECKED_BATCHES = (1, 3, 7)  # the model is traced with a batch of 2


class Difference(NamedTuple):
    """Distances between the file's unit features and PyTorch's, over images. Cosine is 1 - distance² / 2."""

    median: float
    worst: float


# Rounding can flip one of the graph's edges and so move a single image; a fault moves most of them.
FP32_LIMIT = Difference(5e-4, 0.05)
INT8_LIMIT = Difference(0.2, 0.3)


class _Deployed(nn.Module):
    """ImageNet-normalised images to unit features, whatever statistics the model was trained with."""

    def __init__(self, model: nn.Module, own: Preprocessing) -> None:
        super().__init__()
        given = Preprocessing()
        mean, std, own_mean, own_std = torch.tensor([given.mean, given.std, own.mean, own.std])[
            ..., None, None
        ]
        self.model, self.scale, self.shift = model, std / own_std, (mean - own_mean) / own_std
        self.converts = not (mean.equal(own_mean) and std.equal(own_std))

    def forward(self, images: Tensor) -> Tensor:
        return F.normalize(self.model(images * self.scale + self.shift if self.converts else images))


def export_onnx(
    checkpoint: str | Path, output: str | Path, *, model_name: str | None = None, int8: bool = False
) -> Difference:
    """Write `images` [batch, 3, H, W] -> `features` [batch, D]. If the check fails, nothing is written."""
    output = Path(output).expanduser()
    if output.suffix != ".onnx":
        raise UserError(f"Trackers know the format by its name, so {output} must end in .onnx.")
    extractor = Extractor(checkpoint, "cpu", model_name)
    if int8 and not isinstance(extractor.model, MSGAReID):
        raise UserError(
            f"--int8 is for MSGA models, and {checkpoint} holds a CNN. Export it without that flag."
        )
    with atomic_path(output) as scratch:
        scratch.write_bytes(_convert(extractor, int8).SerializeToString())
        return _check(scratch, extractor, int8)


def _convert(extractor: Extractor, int8: bool) -> Any:
    from onnxscript import ir

    model, size = (
        copy.deepcopy(extractor.model),
        (extractor.preprocessing.height, extractor.preprocessing.width),
    )
    if isinstance(model, MSGAReID):
        backbone = model.backbone  # its positions are resampled here, as ONNX would resample them otherwise
        grid = patch_grid(size, backbone.patch, backbone.stride)
        backbone.pos_embed = nn.Parameter(
            resample_positions(backbone.pos_embed.detach(), backbone.grid, grid)
        )
        backbone.grid = grid
        backbone.unfuse_attention()  # as ONNX has it anyway; fused, it cannot be exported with a bias
        if int8:
            quantize_(model)
    try:
        with _quiet():
            program: Any = torch.onnx.export(
                _Deployed(model, extractor.preprocessing).eval(),
                (torch.zeros(2, 3, *size),),
                input_names=["images"],
                output_names=["features"],
                dynamic_shapes=({0: "batch"},),
                opset_version=INT8_OPSET if int8 else OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise UserError(
            f"PyTorch cannot export {extractor.checkpoint}: {reason}. Use Extractor for it."
        ) from error
    ir.passes.common.ClearMetadataAndDocStringPass()(
        program.model
    )  # its stack traces name the user's folders
    return program.model_proto


def _check(path: Path, extractor: Extractor, int8: bool) -> Difference:
    """Compare the file with the extractor on drawn people, at each batch size."""
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        draw_dataset(Path(folder), train_ids=max(CHECKED_BATCHES), test_ids=0, shots=1)
        images = list(map(read_image, list_images(folder)))
    size = extractor.preprocessing.height, extractor.preprocessing.width
    inputs = Preprocessing().normalize(torch.stack([resize_to_bytes(image, *size) for image in images]))
    expected = extractor(images)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    try:
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        runs = [
            np.concatenate([session.run(None, {"images": part.numpy()})[0] for part in inputs.split(batch)])
            for batch in progress(CHECKED_BATCHES, "Checking", unit="batch size")
        ]
        distances = np.linalg.norm(np.reshape(runs, (len(runs), *expected.shape)) - expected, axis=2)
    except Exception as error:  # ONNX Runtime's exceptions share no other base
        raise UserError(
            f"ONNX Runtime cannot run the export of {extractor.checkpoint}, so nothing was written: {error} "
            "Upgrade torch, onnxscript and onnxruntime."
        ) from error

    found = Difference(float(np.median(distances, axis=1).max()), float(distances.max()))
    limit = INT8_LIMIT if int8 else FP32_LIMIT
    if not (found.median <= limit.median and found.worst <= limit.worst):
        raise UserError(
            f"The export of {extractor.checkpoint} differs from PyTorch, so nothing was written: features "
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
