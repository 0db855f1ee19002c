import sys
from importlib.util import find_spec

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch

from tests.inference.support import write_checkpoint, write_osnet
from tests.support import path_from_environment
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.data.images import read_image, resize_to_bytes
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.errors import UserError
from torchreid_msga.files import SIGNATURE
from torchreid_msga.inference import Extractor, export, export_onnx
from torchreid_msga.inference.int8 import quantize_weight
from torchreid_msga.metrics import score_features


@pytest.fixture
def shallow(monkeypatch):
    """Exporting takes time by the block, so the backbone gets one."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: create(*args, depth=1, **options))


def run_like_a_tracker(path, files):
    session = onnxruntime.InferenceSession(path)
    (given,), (made,) = session.get_inputs(), session.get_outputs()
    assert (given.name, given.shape[:2], made.shape[0]) == ("images", ["batch", 3], "batch")

    def run(some):
        pixels = torch.stack([resize_to_bytes(read_image(file), *given.shape[2:]) for file in some])
        return session.run(None, {"images": Preprocessing().normalize(pixels).numpy()})[0]

    features = np.vstack([run(files[start : start + 16]) for start in range(0, len(files), 16)])
    assert made.shape[1] == features.shape[1]
    return features


@pytest.mark.parametrize(
    "options",
    [
        {"layers": 2, "literal": True, "heads": 4, "stride": 11, "num_cameras": 3},
        {"layers": 0, "parts": 4, "preprocessing": Preprocessing(80, 48, (0.5, 0.5, 0.5), (0.5, 0.4, 0.3))},
        {"layers": 0, "parts": 2, "backbone": "vit_small_patch14_reg4_dinov2", "stride": 14},
        None,
    ],
    ids=["literal", "parts_with_own_size_and_statistics", "registers", "osnet"],
)
def test_the_file_gives_the_extractors_features(tmp_path, crops, shallow, monkeypatch, options):
    path, name = tmp_path / "model.pth", None if options else "osnet_x0_25"
    write_checkpoint(path, **options) if options else write_osnet(path)
    export_onnx(path, output := tmp_path / "out" / "m.onnx", model_name=name)
    files = sorted(crops.iterdir())[:5]
    np.testing.assert_allclose(
        run_like_a_tracker(output, files), Extractor(path, "cpu", name, precision="fp32")(files), atol=1e-4
    )
    assert list(output.parent.iterdir()) == [output]
    assert b".py" not in output.read_bytes()
    onnx.checker.check_model(output)
    size = Extractor(output).preprocessing
    images = size.normalize(size.resize(map(read_image, files))).numpy()
    (opencv := cv2.dnn.readNetFromONNX(str(output))).setInput(images)
    np.testing.assert_allclose(opencv.forward(), Extractor(output)(files), atol=1e-3)
    if find_spec("openvino"):
        monkeypatch.setitem(sys.modules, "openvino_telemetry", None)  # or the import would report itself
        import openvino

        compiled = openvino.Core().compile_model(output, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        np.testing.assert_allclose(compiled(images)[0], Extractor(output)(files), atol=1e-3)
    assert "Shape" not in {node.op_type for node in onnx.load(output).graph.node}


@pytest.mark.parametrize(("options", "products"), [({"layers": 2}, 6 + 3), ({"layers": 0, "parts": 4}, 6)])
def test_int8_is_close_and_independent_of_the_batch(tmp_path, crops, shallow, options, products):
    contents = torch.load(path := write_checkpoint(tmp_path / "model.pth", **options))
    contents["model"]["options"]["aggregation"] = "scatter"  # as if trained so
    torch.save(contents, path)
    export_onnx(path, output := tmp_path / "m.onnx", int8=True)
    files = sorted(crops.iterdir())
    features = run_like_a_tracker(output, files)
    assert (features * Extractor(path, "cpu")(files)).sum(1).min() > 0.999
    np.testing.assert_allclose(run_like_a_tracker(output, files[4:5]), features[4:5], atol=1e-5)
    assert [node.op_type for node in onnx.load(output).graph.node].count("MatMulIntegerToFloat") == products
    assert "Shape" not in {node.op_type for node in onnx.load(output).graph.node}


def test_quantised_weights_cannot_saturate_16_bits():
    weight = torch.randn(50, 64, generator=torch.Generator().manual_seed(0))
    weight[0], weight[1] = 0, 1
    whole, scale = quantize_weight(weight)
    assert ((whole * scale[:, None] - weight).abs() <= 0.501 * scale[:, None]).all()
    for sign in (1, -1):
        assert 255 * (sign * whole.int()).relu().unflatten(1, (-1, 2)).sum(2).max() < 2**15


def test_a_file_that_is_wrong_in_some_batches_replaces_nothing(tmp_path, monkeypatch, shallow):
    def forward(self, images):  # an image's feature leaks into the others'
        (features,) = sound(self, images)
        return (features + 0.1 * (features - features.mean(0)),)

    sound = export._Deployed.forward
    monkeypatch.setattr(export._Deployed, "forward", forward)
    (output := tmp_path / "m.onnx").write_text(earlier := f"earlier, {SIGNATURE}")
    with pytest.raises(UserError, match="differs from PyTorch"):
        export_onnx(path := write_checkpoint(tmp_path / "model.pth", layers=0), output)
    assert output.read_text() == earlier and set(tmp_path.iterdir()) == {path, output}


def test_int8_loses_at_most_half_a_point_of_map_on_market(tmp_path):
    """Prints both scores under `pytest -s`."""
    path = path_from_environment("MSGA_CHECKPOINT")
    data = load_splits("market1501", path_from_environment("MSGA_DATA_ROOT"))
    (queries, q_pids, q_camids), (gallery, g_pids, g_camids) = zip(*data.query), zip(*data.gallery)
    print(export_onnx(path, output := tmp_path / "m.onnx", int8=True))
    full, quantised = (
        Extractor(path, precision="fp32")(queries + gallery),
        run_like_a_tracker(output, queries + gallery),
    )
    before, after = (
        100 * score_features(*np.split(features, [len(queries)]), q_pids, g_pids, q_camids, g_camids).mAP
        for features in (full, quantised)
    )
    print(
        f"mAP {before:.2f} in fp32, {after:.2f} in int8; mean cosine {(full * quantised).sum(1).mean():.4f}"
    )
    assert after >= before - 0.5
