import pytest
import torch
from torch.nn import functional as F

from torchreid_msga.data.transforms.geometry import box_mask, resized_crop, sample_grid
from torchreid_msga.data.transforms.standard import TRANSFORMS
from torchreid_msga.data.transforms.views import Augmentation

EVERYTHING = {"occluded": 0.5, "partial": 0.3, "harmless": 0.2, "colour_change": 0.8, "sharpness_change": 0.5}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return torch.randint(256, (64, 3, 64, 32), dtype=torch.uint8), torch.rand(64, 200)


def stacked(views):
    return torch.stack([view.images for view in views])


@pytest.mark.parametrize("transforms", [*([name] for name in TRANSFORMS if name != "color_jitter"), []])
def test_the_mask_and_the_frame_stay_true_in_every_view(batch, transforms):
    """Red and green say where a pixel lay in the source. Only the source has a blue of 255."""
    y, x = torch.meshgrid((torch.arange(64) + 0.5) / 64, (torch.arange(32) + 0.5) / 32, indexing="ij")
    source = (255 * torch.stack([y, x, torch.ones_like(x)])).round().byte().repeat(64, 1, 1, 1)
    augmentation = Augmentation(occluded=0.5, partial=0.3, occluders_without=("texture",))
    for view in augmentation.views(transforms)(source, batch[1], 0 * source):
        blue, visible = view.images[:, 2], view.visible[:, 0]
        assert (blue[visible == 255] == 255).all() and (blue[visible == 0] == 255).float().mean() < 0.01
        top, left, height, width = view.frames[:, :, None, None].unbind(1)
        shown = (visible == 255) & ((top + height * y - 0.5).abs() < 0.45)
        assert (view.images[:, 0] / 255 - top - height * y)[shown].abs().quantile(0.98) < 0.02
        errors = [
            (view.images[:, 1] / 255 - left - width * x).abs(),
            (view.images[:, 1] / 255 - 1 + left + width * x).abs(),
        ]
        assert torch.minimum(*errors)[shown].quantile(0.9) < 0.03


@pytest.mark.parametrize("key", ["colour_change", "sharpness_change"])
def test_a_camera_change_alters_its_share_of_the_images(batch, key):
    (result,) = stacked(Augmentation(three_views=False, **{key: 0.5}).views()(*batch))
    assert 22 < (result != batch[0]).flatten(1).any(dim=1).sum() < 42


def test_the_views_are_original_erased_and_cropped_and_the_input_is_untouched(batch):
    images, draws = batch
    before = images.clone()
    original, erased, cropped = stacked(Augmentation().views()(images, draws)).float()
    assert torch.equal(images, before) and torch.equal(original, images.float())
    for changed in (erased != original).any(dim=1):
        assert 0.01 < changed.float().mean() < 0.36
        assert changed.sum() == changed.any(dim=0).sum() * changed.any(dim=1).sum()  # one box
    assert ((cropped - original).abs().mean(dim=(1, 2, 3)) > 10).all()


def test_an_images_views_do_not_depend_on_its_batch(batch):
    images, draws = batch
    views, donors = Augmentation(**EVERYTHING).views(TRANSFORMS), images.flip(0)
    together = stacked(views(images, draws, donors))
    alone = stacked(views(images[5:7], draws[5:7], donors[5:7]))
    torch.testing.assert_close(together[:, 5:7], alone, rtol=0, atol=1)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_each_transform_changes_about_half_of_the_images(batch, name):
    images, draws = batch
    (result,) = stacked(Augmentation(three_views=False).views([name])(images, draws, images.flip(0)))
    changed = (result != images).flatten(1).any(dim=1)
    assert changed.all() if name == "color_jitter" else 20 < changed.sum() < 44
    if name == "random_flip":
        assert torch.equal(result[changed], images[changed].flip(3))


def test_a_crop_is_a_bilinear_resize_of_its_box():
    image = torch.randint(256, (1, 3, 64, 32), dtype=torch.uint8)
    crop = resized_crop(image, torch.tensor([[0.25], [0.5], [0.5], [0.25]]).unbind()).float()
    expected = F.interpolate(image[..., 16:48, 16:24].float(), (64, 32), mode="bilinear")
    torch.testing.assert_close(crop[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], rtol=0, atol=1)


@pytest.mark.parametrize("pad", [True, False])
def test_a_cpu_crops_as_a_gpu_does_past_the_edges_too(batch, pad):
    images = F.avg_pool2d(batch[0].float(), 3, 1, 1).byte()
    draws = batch[1]
    box = draws[:, 0] - 0.5, draws[:, 1] - 0.5, draws[:, 2] + 0.3, draws[:, 3] + 0.3
    assert (resized_crop(images, box, pad).int() - sample_grid(images, box, pad)).abs().max() <= 1


def test_boxes_have_the_area_asked_for(batch):
    shares = box_mask(*batch, area=(0.3, 0.3)).float().mean(dim=(1, 2, 3))
    assert (shares - 0.3).abs().max() < 0.03
