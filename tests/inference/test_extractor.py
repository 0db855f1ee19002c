import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from tests.inference.support import write_checkpoint, write_osnet
from torchreid_msga.checkpoint import load_model
from torchreid_msga.data.images import read_image
from torchreid_msga.data.preprocessing import Preprocessing
from torchreid_msga.data.synthetic import drawn_people
from torchreid_msga.errors import UserError
from torchreid_msga.inference import Extractor, packing
from torchreid_msga.inference import extractor as module

FRAME = np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)


def assert_same(first, second):
    np.testing.assert_allclose(first, second, atol=1e-5, strict=True)


@pytest.mark.parametrize("name", [None, "osnet_x0_25"])
def test_features_are_the_models_on_torchreids_test_transform(tmp_path, crops, name):
    path = tmp_path / "model.pth"
    write_osnet(path) if name else write_checkpoint(
        path, Preprocessing(64, 32, (0.5, 0.4, 0.3), (0.1, 0.2, 0.3))
    )
    model, given = load_model(path, name)
    steps = transforms.Resize((given.height, given.width)), transforms.ToTensor()
    transform = transforms.Compose([*steps, transforms.Normalize(given.mean, given.std)])
    files = sorted(crops.iterdir())[:5]
    with torch.no_grad():
        expected = model.network(torch.stack([transform(Image.open(file)) for file in files]))
    found = Extractor(path, "cpu", name, batch_size=2, precision="fp32")(files)
    assert (found * Extractor(path, "cpu", name)(files)).sum(axis=1).min() > 0.999
    assert_same(found, (expected / expected.norm(dim=1, keepdim=True)).numpy())


def test_every_form_of_an_image_gives_one_feature(extractor, tmp_path):
    Image.fromarray(FRAME).save(path := tmp_path / "a.png")
    tensor = torch.from_numpy(FRAME)
    chw = tensor.permute(2, 0, 1)
    forms = [path, str(path), Image.fromarray(FRAME).convert("RGBA"), FRAME, FRAME / 255, chw.numpy()]
    forms += [
        FRAME[..., ::-1].copy()[..., ::-1],
        tensor,
        chw,
        (chw / 255).requires_grad_(),
        (chw / 255).half(),
    ]
    expected = extractor(path)
    assert expected.shape == (1, extractor.dim)
    assert_same(extractor(forms), expected.repeat(len(forms), 0))
    assert_same(np.vstack([extractor(form) for form in forms]), expected.repeat(len(forms), 0))
    for batch in (np.stack([FRAME] * 3), torch.stack([chw] * 3), np.array([str(path)] * 3)):
        assert_same(extractor(batch), expected.repeat(3, 0))


def test_grey_and_very_small_images_are_read_the_right_way_round(extractor):
    grey, thin = FRAME[..., 0], FRAME[:3, :4]
    assert_same(extractor([grey, grey[..., None], grey[None]]), extractor([Image.fromarray(grey)] * 3))
    both = [thin, torch.from_numpy(thin).permute(2, 0, 1)]
    assert_same(extractor(both), extractor([Image.fromarray(thin)] * 2))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (FRAME.astype(float), "0 to 1"),
        (FRAME / 128 - 1, "0 to 1"),
        (FRAME * np.nan, "0 to 1"),
        (FRAME.astype(int), "int64"),
        (FRAME[:0], "shape"),
        (np.zeros((5, 64, 32), np.uint8), "shape"),
        (Image.new("RGB", (0, 5)), "empty"),
        (None, "NoneType"),
        ("missing.jpg", "missing.jpg"),
        (".", "folder"),
    ],
)
def test_what_is_not_clearly_an_image_is_refused(extractor, image, message):
    with pytest.raises(UserError, match=message):
        extractor(image)


def test_boxes_are_clipped_crops(extractor):
    boxes = [[10, 20, 40, 80], [-7, -3, 30.2, 49.8], [100, 50, 500, 500], [119.9, 0, 130, 9]]
    expected = extractor([FRAME[20:80, 10:40], FRAME[:50, :30], FRAME[50:, 100:], FRAME[:9, 119:]])
    assert_same(extractor(FRAME, boxes=boxes), expected)
    assert_same(extractor(FRAME, boxes=boxes[0]), expected[:1])
    detections = torch.tensor([[*box, 0.9, 17] for box in boxes])
    assert_same(extractor(torch.from_numpy(FRAME).permute(2, 0, 1) / 255, boxes=detections), expected)


def test_nothing_in_gives_nothing_out(extractor):
    for found in (extractor([]), extractor(FRAME, boxes=[]), extractor(FRAME, boxes=np.empty((0, 6)))):
        assert (found.shape, found.dtype) == ((0, 64), np.float32)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        ([[0, 0, 9, 9], [120, 0, 150, 50]], "Box 1"),
        ([[50, 40, 20, 45]], "x1, y1, x2, y2"),
        ([[5, 5, 5, 50]], "Box 0"),
        ([[5, 5, np.inf, 50]], "Box 0"),
        ([[0.1, 0.1, 0.5, 1.02]], "fractions"),
        ([[1, 7, 10, 20, 30, 60]], "four columns"),  # MOT's frame, id, x, y, w, h
        ([[1, 2, 3]], "four columns"),
        ([[1, 2, 30, 40], [1, 2]], "four columns"),
    ],
)
def test_boxes_that_would_mislead_are_refused(extractor, boxes, message):
    with pytest.raises(UserError, match=message):
        extractor(FRAME, boxes=boxes)


def test_an_endless_source_that_reuses_its_buffer_is_read_lazily(extractor):
    buffer, counter = np.empty_like(FRAME), itertools.count()

    def frames():
        for shift in counter:
            buffer[:] = np.roll(FRAME, 9 * shift, 0)
            yield buffer

    rows, features = next(extractor.batches(frames()))
    assert next(counter) <= 2 * extractor.batch_size
    assert_same(features, extractor([np.roll(FRAME, 9 * row, 0) for row in rows]))


def test_only_full_batches_of_a_long_call_are_compiled(extractor, batch_sizes, monkeypatch):
    compiled = []

    class Recorder:
        def forward(self, images):
            compiled.append(len(images))
            return extractor.network._eager.forward(images)

    monkeypatch.setattr(module, "COMPILE_AFTER", 8)
    monkeypatch.setitem(vars(extractor.network), "_compiled", Recorder())
    for count in (1, 4, 3, 14):
        extractor(FRAME, boxes=[[0, 0, 9, 9]] * count)
    assert (batch_sizes, compiled) == ([1, 4, 3, 4, 4, 4, 2], [4])


def test_the_fingerprint_follows_what_decides_the_features(extractor, checkpoint, tmp_path):
    contents = torch.load(checkpoint)

    def fingerprint():
        torch.save(contents, tmp_path / "copy")
        return Extractor(tmp_path / "copy", "cpu").fingerprint

    contents["epoch"], contents["state_dict"]["classifier.weight"] = 9, torch.ones(2, 64)
    seen = [fingerprint()]
    assert seen == [extractor.fingerprint]
    contents["model"]["options"]["literal"] = True
    seen.append(fingerprint())
    contents["preprocessing"]["mean"] = (0.5, 0.5, 0.5)
    seen.append(fingerprint())
    contents["state_dict"]["neck.running_mean"][0] += 1
    assert len({*seen, fingerprint()}) == 4


def test_a_diverged_model_is_named(checkpoint, tmp_path):
    contents = torch.load(checkpoint)
    contents["state_dict"]["neck.weight"][0] = torch.nan
    torch.save(contents, tmp_path / "diverged")
    with pytest.raises(UserError, match="diverged hold NaN"):
        Extractor(tmp_path / "diverged", "cpu")(FRAME)


def test_the_fingerprint_is_the_one_that_stored_indexes_hold(checkpoint, tmp_path):
    contents = torch.load(checkpoint)
    for number, (_, value) in enumerate(sorted(contents["state_dict"].items())):
        value.fill_(number)
    torch.save(contents, tmp_path / "counted")
    assert Extractor(tmp_path / "counted", "cpu").fingerprint[:16] == "99cd2a7451611e8a"


def test_bgr_and_bgra_frames_give_the_features_of_rgb(extractor, checkpoint):
    boxes, bgr = [[10, 20, 40, 80]], FRAME[..., ::-1].copy()
    bgra, expected = np.dstack([bgr, np.full(FRAME.shape[:2], 255, np.uint8)]), extractor(FRAME, boxes)
    for frame in (bgr, bgra):
        assert_same(Extractor(checkpoint, "cpu", bgr=True)(frame, boxes), expected)
        assert_same(extractor.get_features(np.array(boxes), frame), expected)
        assert_same(extractor(frame[..., ::-1], boxes), expected)
    with pytest.raises(UserError, match="flipped BGRA"):
        extractor(bgra[..., ::-1].copy(), boxes)


def test_an_empty_box_can_be_marked_and_costs_the_others_nothing(extractor):
    boxes = [[200, 0, 250, 50], [10, 20, 40, 80], [5, 5, 5, np.nan]]
    found = extractor.describe(FRAME, boxes, empty="mark")
    assert (
        found.valid.tolist() == [False, True, False]
        and not found.features[::2].any()
        and found.visibility is None
    )
    assert_same(found.features[1:2], extractor(FRAME, boxes[1]))
    for_tracker = extractor.get_features(boxes, FRAME)
    assert np.allclose(np.linalg.norm(for_tracker, axis=1), 1) and abs(for_tracker[0] @ for_tracker[2]) < 0.7


@pytest.mark.parametrize("instructions", [True, False])
def test_the_default_on_a_cpu_is_packed_and_within_a_cosine_of_fp32(
    tmp_path, crops, monkeypatch, instructions
):
    if instructions and not torch.cpu.get_capabilities().get("avx512_bf16"):
        pytest.skip("this CPU has no bf16 instructions")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": instructions})
    path = write_checkpoint(tmp_path / "m.pth", backbone="vit_tiny_patch16_224", depth=3, layers=0, parts=4)
    exact, files = Extractor(path, "cpu", precision="fp32"), sorted(crops.iterdir())
    for limit in (0.999, 1.1):
        monkeypatch.setattr(packing, "LEAST_COSINE", limit)
        fast = Extractor(path, "cpu")
        assert (fast(files) * exact(files)).sum(
            axis=1
        ).min() > 0.999 and fast.fingerprint == exact.fingerprint
        runtime = fast.network._eager
        assert runtime.dtype == (torch.bfloat16 if instructions and limit < 1 else torch.float32)
        assert any(isinstance(layer, packing.PackedLinear) for layer in runtime.network.modules())


def test_a_large_jpeg_is_decoded_small_and_gives_the_same_feature(extractor, tmp_path):
    drawn_people(1)[0].resize((1500, 3000)).save(path := tmp_path / "large.jpg")
    assert read_image(path, at_least=(64, 128)).size == (188, 375)
    assert (extractor(path) * extractor(Image.open(path))).sum() > 0.9999
