"""`torchreid-msga compare`, for Intel's person-reidentification-retail models in OpenVINO's format.

    python tools/compare_openvino.py PATH/person-reidentification-retail-0277.xml -t market1501

It needs `pip install openvino`.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import torch

from torchreid_msga.cli import main
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.inference.networks import Network, Result


class IntelNetwork(Network):
    """These take one BGR image of 256x128, from 0 to 255."""

    preprocessing = Preprocessing(mean=(0.0,) * 3, std=(1 / 255,) * 3)
    device = torch.device("cpu")

    def __init__(self, path: Path, *_: object) -> None:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # or the import reports itself
        import openvino

        self.model = openvino.Core().compile_model(path, "CPU")

    def __call__(self, images: torch.Tensor, steady: bool = False) -> Result:
        rows = [torch.from_numpy(self.model(image.numpy())[0]) for image in images.flip(1).split(1)]
        return torch.cat(rows).flatten(1), None

    def fingerprint(self) -> str:
        raise TypeError("only an index needs it")

    def to_bytes(self) -> bytes:
        raise TypeError("only an index needs it")


if __name__ == "__main__":
    with patch("torchreid_msga.inference.extractor.open_network", IntelNetwork):
        sys.exit(main(["compare", *sys.argv[1:]]))
