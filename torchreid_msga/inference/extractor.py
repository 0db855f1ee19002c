"""From a checkpoint and images to unit-length features, and how much of each person is in sight."""

import os
import zipfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from itertools import islice
from operator import length_hint
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional as F

from ..checkpoint.bundled import reference
from ..data.images import resize_to_bytes
from ..errors import UserError, check_name
from ..files import Kind, output_file
from ..metrics.inputs import check_count, check_finite
from ..progress import progress
from ..runtime import pick_device
from .description import Description
from .inputs import ImageLike, Images, as_image, crops_of, each_image, images_in
from .networks import open_network

COMPILE_AFTER = 50_000  # images in one call, past which a GPU earns the time to compile back
OVERSAMPLING = 2  # a JPEG is decoded at no less than this many times the model's size

_Pending = list[tuple[int, Tensor | Future[Tensor]]]


class Extractor:
    """A model, ready to turn images into features.

    Args:
        checkpoint: a bundled model's name, one of our checkpoints, one of torchreid's with its `model_name`,
            or an ONNX file.
        device: by default, the GPU if there is one. An ONNX file runs on the CPU.
        batch_size: the most images that the model gets at once; by default 128 on a GPU and 16 on a CPU.
        precision: "auto" is half precision for MSGA models on a GPU, and on a CPU the fastest path that keeps
            features within cosine 0.999 of "fp32". "fastest" takes bf16 there unchecked.
        bgr: whether arrays and tensors have OpenCV's order of channels.
        weights: the checkpoint's bytes, where an index has kept them.
    """

    def __init__(
        self,
        checkpoint: str | Path = "general",
        device: str | torch.device | None = None,
        model_name: str | None = None,
        batch_size: int | None = None,
        precision: str = "auto",
        *,
        bgr: bool = False,
        weights: bytes | None = None,
    ) -> None:
        if batch_size is not None:
            check_count(batch_size, "batch_size")
        self.checkpoint, self.precision, self.bgr = reference(checkpoint), precision, bgr
        self.network = open_network(self.checkpoint, weights, model_name, pick_device(device), precision)
        self.device, self.model_name = self.network.device, self.network.name
        self.preprocessing = self.network.preprocessing
        self.batch_size = batch_size or (16 if self.device.type == "cpu" else 128)

    def __call__(
        self, images: Images, boxes: ArrayLike | Tensor | None = None, *, empty: str = "raise"
    ) -> np.ndarray:
        """The features [N, D] of `describe`."""
        return self.describe(images, boxes, empty=empty).features

    def describe(
        self,
        images: Images,
        boxes: ArrayLike | Tensor | None = None,
        *,
        empty: str = "raise",
        bgr: bool | None = None,
    ) -> Description:
        """One row for each image, or for each box of one frame.

        Images are paths, PIL images, or arrays or tensors (uint8, or floats from 0 to 1). `boxes` are rows of
        x1, y1, x2, y2 in pixels, and are clipped to the frame. One that covers none of it is an error, or
        with `empty="mark"` gets a row of zeros that is not `valid`.
        """
        check_name("value of empty", empty, ("raise", "mark"))
        bgr, valid = self.bgr if bgr is None else bgr, None
        if boxes is not None:
            images, valid = crops_of(images, boxes, bgr=bgr, mark=empty == "mark")
        some = [found for _, found in self.descriptions(images, bgr=bgr)]
        found = Description.join(some) if some else self._blank[:0]
        return found if valid is None or valid.all() else found.spread(valid)

    def get_features(self, boxes: ArrayLike, frame: np.ndarray) -> np.ndarray:
        """What boxmot's trackers call, with a BGR frame.

        A box outside it gets a feature that matches nobody.
        """
        found = self.describe(frame, boxes, empty="mark", bgr=True)
        if not found.valid.all():  # trackers divide by a feature's length, so zeros would become NaN
            noise = np.random.default_rng().standard_normal(found.features[~found.valid].shape)
            found.features[~found.valid] = noise / np.linalg.norm(noise, axis=1, keepdims=True)
        return found.features

    def batches(
        self, images: Images, *, total: int = 0, unreadable: list[UserError] | None = None
    ) -> Iterator[tuple[list[int], np.ndarray]]:
        """`descriptions`, with the features alone."""
        return (
            (rows, found.features)
            for rows, found in self.descriptions(images, total=total, unreadable=unreadable)
        )

    def descriptions(
        self,
        images: Images,
        *,
        total: int = 0,
        unreadable: list[UserError] | None = None,
        bgr: bool | None = None,
    ) -> Iterator[tuple[list[int], Description]]:
        """Yield each batch's positions in `images` and its description, reading only a little ahead.

        `total` tells the progress bar how long a generator is.
        Given a list `unreadable`, files that cannot be read are left out and their errors added to it.
        """
        images = each_image(images)
        with progress(None, "Embedding", total=total or length_hint(images) or None, unit="image") as bar:
            for rows, pixels in self._read(images, self.bgr if bgr is None else bgr, unreadable):
                # Only full batches of a long call are compiled, so no other size is padded or recompiled.
                yield (
                    rows,
                    self._describe(pixels, steady=rows[0] >= COMPILE_AFTER and len(rows) == self.batch_size),
                )
                bar.update(len(rows))

    @property
    def dim(self) -> int:
        """The length D of a feature."""
        return self._blank.features.shape[1]

    @property
    def model(self) -> nn.Module:
        """A checkpoint's network, in float32."""
        return self.network.model.network  # type: ignore[attr-defined]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the features. It ignores the file's name, optimiser and classifier."""
        return self.network.fingerprint()

    @cached_property
    def _blank(self) -> Description:
        return self.describe(np.zeros((1, 1), np.uint8))

    def _describe(self, pixels: Tensor, steady: bool) -> Description:
        features, shares = self.network(self.preprocessing.normalize(pixels.to(self.device)), steady)
        features = F.normalize(features).cpu()
        check_finite(features, f"features from {self.checkpoint}")
        visibility = None if shares is None else shares.numpy(force=True)
        return Description(features.numpy(), visibility, np.ones(len(pixels), bool), self.network.parts)

    def _pixels(self, image: ImageLike, bgr: bool) -> Tensor:
        height, width = self.preprocessing.height, self.preprocessing.width
        return resize_to_bytes(
            as_image(image, bgr, (OVERSAMPLING * width, OVERSAMPLING * height)), height, width
        )

    def _read(
        self, images: Images, bgr: bool, unreadable: list[UserError] | None
    ) -> Iterator[tuple[list[int], Tensor]]:
        """Yield positions and bytes [B, 3, H, W], while threads decode the next batch's files.

        An image in memory is read at once, since its source may reuse the buffer for the next one.
        """
        numbered = enumerate(each_image(images))
        with ThreadPoolExecutor(1 if self.device.type == "cpu" else min(8, os.cpu_count() or 1)) as pool:

            def start() -> _Pending:
                return [
                    (
                        row,
                        pool.submit(self._pixels, x, bgr)
                        if isinstance(x, str | os.PathLike)
                        else self._pixels(x, bgr),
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


def _is_embedding(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) - {"visibility.npy", "part_visibility.npy"} == {
            "features.npy",
            "paths.npy",
        }


def embed_folder(extractor: Extractor, folder: str | Path, output: str | Path) -> int:
    """Write the `features`, `paths` and any visibility of a folder's images to an .npz file.

    Returns their number.
    """
    paths, output = images_in(folder), Path(output).expanduser()
    if output.suffix != ".npz":
        raise UserError(f"The features are written as a NumPy archive, so {output} must end in .npz.")
    with (
        output_file(output, Kind("a file of features", _is_embedding)) as scratch,
        scratch.open("wb") as file,
    ):
        found = extractor.describe(paths)
        arrays: dict = {key: getattr(found, key) for key in ("features", "visibility", "part_visibility")}
        np.savez(
            file, paths=np.array(list(map(str, paths))), **{k: v for k, v in arrays.items() if v is not None}
        )
    return len(paths)
