"""From a checkpoint and images to unit-length features."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from operator import length_hint
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from ..data.images import resize_to_bytes
from ..engine.checkpoint import Checkpoint
from ..engine.runtime import Runtime, pick_device
from ..engine.weights import FIXED_OPTIONS, load_model
from ..errors import UserError
from ..files import atomic_path
from ..metrics.inputs import check_count, check_finite
from ..models import MSGAReID
from ..progress import progress
from .inputs import ImageLike, Images, as_image, each_image, images_in, pixel_boxes

COMPILE_AFTER = 50_000  # images in one call, past which a GPU earns the time to compile back

_Pending = list[tuple[int, Tensor | Future[Tensor]]]


class Extractor:
    """A checkpoint's model, ready to turn images into features.

    Args:
        checkpoint: one of ours, or one of torchreid's with its `model_name`.
        device: by default, the GPU if there is one.
        batch_size: the most images that the model gets at once; by default 128 on a GPU and 16 on a CPU.
        precision: "auto" is half precision for MSGA models on a GPU, and otherwise "fp32".
            "fastest" is also bf16 on a CPU that has it.
    """

    def __init__(
        self,
        checkpoint: str | Path,
        device: str | torch.device | None = None,
        model_name: str | None = None,
        batch_size: int | None = None,
        precision: str = "auto",
    ) -> None:
        self.device = pick_device(device)
        self.batch_size = (16 if self.device.type == "cpu" else 128) if batch_size is None else batch_size
        check_count(self.batch_size, "batch_size")
        self.checkpoint = Path(checkpoint).expanduser().absolute()
        saved = Checkpoint.read(checkpoint)
        self.model, self.preprocessing = load_model(saved, model_name)
        self.model_name, self.precision = model_name or saved.model_name, precision
        self._eager = Runtime(self.model, self.device, precision, compile=False)

    def __call__(self, images: Images, boxes: ArrayLike | Tensor | None = None) -> np.ndarray:
        """Unit-length float32 features [N, D], one row for each image, or for each box of one frame.

        Images are paths, PIL images, or RGB arrays or tensors (uint8, or floats from 0 to 1).
        `boxes` are rows of x1, y1, x2, y2 in pixels, and are clipped to the frame.
        """
        if boxes is not None:
            frame = as_image(images)
            images = map(frame.crop, pixel_boxes(boxes, *frame.size))
        parts = [features for _, features in self.batches(images)]
        return np.concatenate(parts) if parts else np.empty((0, self.dim), np.float32)

    def batches(
        self, images: Images, *, total: int = 0, unreadable: list[UserError] | None = None
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield each batch's positions in `images` and its features, reading only a little ahead.

        `total` tells the progress bar how long a generator is.
        Given a list `unreadable`, files that cannot be read are left out and their errors added to it.
        """
        images = each_image(images)
        with progress(None, "Embedding", total=total or length_hint(images) or None, unit="image") as bar:
            for rows, pixels in self._read(images, unreadable):
                # Only full batches of a long call are compiled, so no other size is padded or recompiled.
                steady = rows[0] >= COMPILE_AFTER and len(rows) == self.batch_size
                yield rows, self._embed(pixels, self._compiled if steady else self._eager)
                bar.update(len(rows))

    @cached_property
    def dim(self) -> int:
        """The length D of a feature."""
        return self(np.zeros((1, 1), np.uint8)).shape[1]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the features. It ignores the file's name, optimiser and classifier."""
        options = [self.model_name]  # pcb_p4 and pcb_p6, say, can load the same weights
        if isinstance(self.model, MSGAReID):
            options = [self.model.options[key] for key in FIXED_OPTIONS]
        given = self.preprocessing
        settings = [*options, given.height, given.width, *given.mean, *given.std]
        digest = hashlib.sha256(",".join(map(str, settings)).encode())
        for key, value in sorted(self.model.state_dict().items()):
            if value.is_floating_point() and not key.startswith("classifier"):
                digest.update(value.contiguous().numpy(force=True).data)
        return digest.hexdigest()

    @cached_property
    def _compiled(self) -> Runtime:
        return Runtime(self.model, self.device, self.precision)

    def _embed(self, pixels: Tensor, runtime: Runtime) -> np.ndarray:
        features = runtime.embed(self.preprocessing.normalize(pixels.to(self.device)))
        features = F.normalize(features).cpu()
        check_finite(features, f"features from {self.checkpoint}")
        return features.numpy()

    def _pixels(self, image: ImageLike) -> Tensor:
        return resize_to_bytes(as_image(image), self.preprocessing.height, self.preprocessing.width)

    def _read(self, images: Images, unreadable: list[UserError] | None) -> Iterator[tuple[list[int], Tensor]]:
        """Yield positions and bytes [B, 3, H, W], while threads decode the next batch's files.

        An image in memory is read at once, since its source may reuse the buffer for the next one.
        """
        numbered = enumerate(each_image(images))
        with ThreadPoolExecutor(1 if self.device.type == "cpu" else min(8, os.cpu_count() or 1)) as pool:

            def start() -> _Pending:
                return [
                    (
                        row,
                        pool.submit(self._pixels, x) if isinstance(x, str | os.PathLike) else self._pixels(x),
                    )
                    for row, x in islice(numbered, self.batch_size)
                ]

            ahead = start()
            while ahead:
                current, ahead = ahead, start()
                if done := _finish(current, unreadable):
                    yield list(done), torch.stack(list(done.values()))


def _finish(pending: _Pending, unreadable: list[UserError] | None) -> dict[int, Tensor]:
    done = {}
    for row, pixels in pending:
        try:
            done[row] = pixels.result() if isinstance(pixels, Future) else pixels
        except UserError as error:
            if unreadable is None:
                raise
            unreadable.append(error)
    return done


def embed_folder(extractor: Extractor, folder: str | Path, output: str | Path) -> int:
    """Write the `features` [N, D] and `paths` [N] of a folder's images to an .npz file. Returns N."""
    paths, output = images_in(folder), Path(output).expanduser()
    if output.suffix != ".npz":
        raise UserError(f"The features are written as a NumPy archive, so {output} must end in .npz.")
    with atomic_path(output) as scratch, scratch.open("wb") as file:
        np.savez(file, features=extractor(paths), paths=np.array(list(map(str, paths))))
    return len(paths)
