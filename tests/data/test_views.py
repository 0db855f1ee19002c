import pytest
import torch
from torch.nn import functional as F

from torchreid_msga.data.views import NUM_DRAWS, TRANSFORMS, Views, box_mask, resized_crop, sample_grid


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randint(256, (64, 3, 64, 32), dtype=torch.uint8), torch.rand(64, NUM_DRAWS)


def test_the_views_are_original_erased_and_cropped_and_the_input_is_untouched(batch):
    images, draws = batch
    before = images.clone()
    original, erased, cropped = torch.stack(Views(transforms=())(images, draws)).float()
    assert torch.equal(images, before) and torch.equal(original, images.float())
    for changed in (erased != original).any(dim=1):
        assert 0.01 < changed.float().mean() < 0.36
        assert changed.sum() == changed.any(dim=0).sum() * changed.any(dim=1).sum()  # one box
    assert ((cropped - original).abs().mean(dim=(1, 2, 3)) > 10).all()


def test_an_images_views_do_not_depend_on_its_batch(batch):
    images, draws = batch
    views, donors = Views(TRANSFORMS), images.flip(0)
    together = torch.stack(views(images, draws, donors))
    assert torch.equal(together[:, 5:7], torch.stack(views(images[5:7], draws[5:7], donors[5:7])))


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_changes_about_half_of_the_images(batch, name):
    images, draws = batch
    (result,) = Views((name,), three=False)(images, draws, images.flip(0) if name == "random_patch" else None)
    changed = (result != images).flatten(1).any(dim=1)
    assert changed.all() if name == "color_jitter" else 20 < changed.sum() < 44
    if name == "random_flip":
        assert torch.equal(result[changed], images[changed].flip(3))


def test_a_crop_is_a_bilinear_resize_of_its_box():
    image = torch.randint(256, (1, 3, 64, 32), dtype=torch.uint8)
    crop = resized_crop(image, *torch.tensor([[0.25], [0.5], [0.5], [0.25]])).float()
    expected = F.interpolate(image[..., 16:48, 16:24].float(), (64, 32), mode="bilinear")
    torch.testing.assert_close(crop[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], rtol=0, atol=1)


def test_a_cpu_crops_as_a_gpu_does_past_the_edges_too(batch):
    images = F.avg_pool2d(batch[0].float(), 3, 1, 1).byte()
    draws = batch[1]
    box = draws[:, 0] - 0.5, draws[:, 1] - 0.5, draws[:, 2] + 0.3, draws[:, 3] + 0.3
    assert (resized_crop(images, *box).int() - sample_grid(images, *box)).abs().max() <= 1


def test_boxes_have_the_area_asked_for(batch):
    shares = box_mask(*batch, area=(0.3, 0.3)).float().mean(dim=(1, 2, 3))
    assert (shares - 0.3).abs().max() < 0.03
