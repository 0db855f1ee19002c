"""A tracker's work on one core: the boxes of a 1080p frame to features, beside OSNet."""

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from . import Counted, Options, Row

FRAME = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
REPEATED_TO = 100  # boxes in one timed run


def boxes(count: int) -> np.ndarray:
    """People of 80 to 400 pixels."""
    rng = np.random.default_rng(1)
    corners, heights = rng.integers((1700, 680), size=(count, 2)), rng.integers(80, 400, size=(count, 1))
    return np.hstack([corners, corners + heights * (0.4, 1)]).astype(int)


def timed(features: Any, count: int, options: Options) -> Counted:
    some, calls = boxes(count), 1 if options.quick else max(1, REPEATED_TO // count)
    return Counted(lambda: [features(some) for _ in range(calls)][-1], count * calls).warmed_up()


def one_core(bf16: bool) -> None:
    torch.set_num_threads(1)
    if not bf16:  # oneDNN reads this at its first use
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE_VNNI"
        torch.cpu.get_capabilities = lambda: {}  # type: ignore[assignment]


def ours(options: Options, count: int, bf16: bool) -> Counted:
    from torchreid_msga import Extractor

    one_core(bf16)
    return timed(partial(Extractor(options.checkpoint, "cpu"), FRAME), count, options)


def osnet_file(name: str, folder: str) -> Path:
    """With random weights, which take the same time."""
    from torchreid_msga.checkpoint import build_model

    torch.save(build_model(name, 1).network.state_dict(), path := Path(folder, "osnet.pth"))
    return path


def feature_extractor(options: Options, count: int, bf16: bool) -> Counted:
    import torchreid

    one_core(bf16)
    with tempfile.TemporaryDirectory() as folder:
        file = str(osnet_file("osnet_x0_25", folder))
        extractor = torchreid.utils.FeatureExtractor("osnet_x0_25", file, device="cpu", verbose=False)
    return timed(lambda some: extractor([FRAME[y1:y2, x1:x2] for x1, y1, x2, y2 in some]), count, options)


def exported(options: Options, count: int, osnet: bool) -> Counted:
    """Both files get their crops from `Extractor`."""
    from torchreid_msga.inference import Extractor, export_onnx

    one_core(bf16=True)
    with tempfile.TemporaryDirectory() as folder:
        source, name = (
            (osnet_file("osnet_x1_0", folder), "osnet_x1_0") if osnet else (options.checkpoint, None)
        )
        export_onnx(source, path := Path(folder, "model.onnx"), model_name=name, int8=not osnet)
        return timed(partial(Extractor(path), FRAME), count, options)


ROWS = [
    *(
        Row(
            f"boxes_{count}" + "_no_bf16" * (not bf16),
            "torchreid's FeatureExtractor with OSNet x0.25",
            "2x",
            partial(ours, count=count, bf16=bf16),
            partial(feature_extractor, count=count, bf16=bf16),
            tolerance=None,
        )
        for bf16 in (True, False)
        for count in (1, 12, 100)
    ),
    *(
        Row(
            f"boxes_{count}_int8",
            "OSNet x1.0, both in ONNX Runtime",
            "4x",
            partial(exported, count=count, osnet=False),
            partial(exported, count=count, osnet=True),
            tolerance=None,
        )
        for count in (1, 12, 100)
    ),
]
