import json

import numpy as np
import pytest
import torch
from PIL import Image

from torchreid_msga import MSGADataManager
from torchreid_msga.data.occluder_files import read_occluders
from torchreid_msga.data.transforms import occluders
from torchreid_msga.data.transforms.batch import ImageBatch
from torchreid_msga.data.transforms.framing import RandomFraming
from torchreid_msga.data.transforms.occlusion import MOST_HIDDEN, RandomOcclusion
from torchreid_msga.errors import UserError


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return ImageBatch.of(*torch.randint(256, (2, 400, 3, 64, 32), dtype=torch.uint8))


def run(step, batch):
    return step(batch, torch.rand(400, step.num_draws, generator=torch.Generator().manual_seed(1)))


@pytest.mark.parametrize("people", [0, 1])
def test_the_share_holds_and_only_marked_pixels_are_hidden(batch, people):
    result = run(RandomOcclusion(0.5, people), batch)
    areas = 1 - (result.visible / 255).mean(dim=(1, 2, 3))
    assert (areas > 0).float().mean() == pytest.approx(0.5, abs=0.07)
    assert areas.max() < MOST_HIDDEN + 0.03 and 0.2 < areas[areas > 0].mean() < 0.45
    changed = (result.images != batch.images).any(dim=1, keepdim=True)
    assert not changed[result.visible == 255].any() and changed[result.visible == 0].float().mean() > 0.99


def test_a_harmless_patch_leaves_a_seam_but_hides_nothing(batch):
    result = run(RandomOcclusion(0, harmless=0.5), batch)
    assert (result.images != batch.images).flatten(1).any(1).float().mean() == pytest.approx(0.5, abs=0.07)
    assert (result.visible == 255).all()


def test_the_partial_share_is_cut_to_the_upper_body_or_a_side(batch):
    top, _, height, width = run(RandomFraming(0.4), batch).frames.T
    assert ((height < 0.85) | (width < 0.7)).float().mean() == pytest.approx(0.4, abs=0.07)
    assert top[height < 0.85].median() < 0.1


def test_kinds_can_be_held_out(batch):
    blank = ImageBatch.of(batch.images, 0 * batch.donors)
    generated, photos = (
        RandomOcclusion(1, without=names) for names in (("photo", "pedestrian"), ("texture",))
    )
    assert torch.equal(run(generated, batch).images, run(generated, blank).images)
    result = run(photos, blank)
    assert not result.images.amax(dim=1, keepdim=True)[result.visible == 0].any()
    with pytest.raises(UserError, match="blots"):
        RandomOcclusion(1, without=("blot",))
    with pytest.raises(UserError, match="must leave a shape"):
        RandomOcclusion(1, without=tuple(occluders.SHAPES))


def test_occluders_are_cut_only_from_images_that_are_trained_on(people):
    options = {"batch_size_train": 8, "workers": 0, "occluded": 1, "validation": 0.2, "use_gpu": False}
    loader = MSGADataManager(str(people), "folder", None, 64, 32, **options).train_loader
    trained_on = loader.dataset.images(range(len(loader.dataset)))
    for key in loader.plan:
        assert all((trained_on == donor).flatten(1).all(1).any() for donor in loader.dataset[key]["donors"])


@pytest.fixture(params=["png", "coco", "yolo"])
def red_triangle(request, tmp_path):
    """One real occluder in each of the forms that are read. Around it, the photo is blue."""
    pixels, corners = np.zeros((100, 200, 4), np.uint8), [20, 10, 100, 90, 20, 90]
    y, x = np.mgrid[:100, :200]
    pixels[..., 0] = 255 * (inside := (x >= 17) & (y <= 93) & (x - y <= 14))
    pixels[..., 2], pixels[..., 3] = 255 * ~inside, 255 * ((x >= 20) & (y <= 90) & (x - y <= 10))
    (images := tmp_path / "images" / "val").mkdir(parents=True)
    Image.fromarray(pixels if request.param == "png" else pixels[..., :3]).save(images / "a.png")
    if request.param == "yolo":
        (tmp_path / "labels/val").mkdir(parents=True)
        (tmp_path / "labels/val/a.txt").write_text(
            "3 " + " ".join(str(v / (200, 100)[i % 2]) for i, v in enumerate(corners))
        )
    if request.param != "coco":
        return tmp_path / "images"
    outlines = [{"image_id": 7, "segmentation": [corners]}, {"image_id": 7, "segmentation": {"counts": []}}]
    (file := tmp_path / "instances_val.json").write_text(
        json.dumps({"images": [{"id": 7, "file_name": "a.png"}], "annotations": outlines})
    )
    return file


def test_a_cut_out_is_pasted_without_its_background(batch, red_triangle):
    cutouts = read_occluders([str(red_triangle)])
    assert (cutouts.objects[0, 3] / 255).mean() == pytest.approx(0.5, abs=0.03) and cutouts.photos is None
    black = ImageBatch.of(0 * batch.images, 0 * batch.donors)
    result = run(RandomOcclusion(1, 0, without=("texture",), cutouts=cutouts), black)
    red = (result.images[:, :1] > 250) & (result.visible == 0)
    assert (
        red.flatten(1).any(1).float().mean() == pytest.approx(0.45, abs=0.1)
        and result.images[:, 2].max() < 40
    )


def test_sources_without_occluders_are_named(tmp_path):
    (tmp_path / "notes.json").write_text("[]")
    for source in (tmp_path, tmp_path / "notes.json", tmp_path / "nowhere"):
        with pytest.raises(UserError, match=source.name):
            read_occluders([str(source)])
