import pytest
import torch

from torchreid_msga import MSGADataManager
from torchreid_msga.data import occluders
from torchreid_msga.data.hiding import NUM_DRAWS, Hiding
from torchreid_msga.errors import UserError


@pytest.fixture
def batch():
    torch.manual_seed(0)
    images, donors = torch.randint(256, (2, 400, 3, 64, 32), dtype=torch.uint8)
    return images, donors, torch.rand(400, NUM_DRAWS)


def test_the_shares_hold_and_only_marked_pixels_are_hidden(batch):
    hidden, bare = Hiding(0.5, 0.25)(*batch), Hiding(0, 0.25)(*batch)
    areas = hidden.shares.mean(dim=(1, 2))
    assert (areas > 0).float().mean() == pytest.approx(0.5, abs=0.07)
    assert areas.max() < occluders.MOST_HIDDEN + 0.03 and 0.25 < areas[areas > 0].mean() < 0.45
    changed = (hidden.images != bare.images).any(dim=1)
    assert not changed[hidden.shares == 0].any() and changed[hidden.shares == 1].float().mean() > 0.99
    assert not areas[hidden.spans[:, 1] < 0.85].any()  # a partial image is never occluded as well


def test_spans_say_which_stretch_of_the_source_is_shown(batch):
    _, donors, draws = batch
    heights = (torch.arange(64) + 0.5) / 64
    hidden = Hiding(0, 1)((255 * heights).byte()[:, None].expand_as(donors).contiguous(), donors, draws)
    expected = hidden.spans[:, :1] + hidden.spans[:, 1:] * heights[8:-8]
    torch.testing.assert_close(hidden.images[:, 0, 8:-8, 16] / 255, expected, rtol=0, atol=0.01)


def test_an_image_does_not_depend_on_its_batch(batch):
    together, alone = Hiding(0.8, 0.2)(*batch), Hiding(0.8, 0.2)(*(part[5:25] for part in batch))
    torch.testing.assert_close(together.images[5:25], alone.images, rtol=0, atol=1)


def test_kinds_can_be_held_out(batch):
    images, donors, draws = batch
    generated, photos = Hiding(1, 0, ("photo", "pedestrian")), Hiding(1, 0, ("texture",))
    assert torch.equal(generated(*batch).images, generated(images, 0 * donors, draws).images)
    hidden = photos(images, 0 * donors, draws)
    assert not hidden.images.amax(dim=1)[hidden.shares == 1].any()
    with pytest.raises(UserError, match="blots"):
        Hiding(1, 0, ("blot",))
    with pytest.raises(UserError, match="must leave a shape"):
        Hiding(1, 0, tuple(occluders.SHAPES))


def test_occluders_are_cut_only_from_images_that_are_trained_on(people):
    options = {"batch_size_train": 8, "workers": 0, "occluded": 1, "validation": 0.2, "use_gpu": False}
    loader = MSGADataManager(str(people), "folder", None, 64, 32, **options).train_loader
    trained_on = loader.dataset.images(range(len(loader.dataset)))
    for key in loader.plan:
        assert all((trained_on == donor).flatten(1).all(1).any() for donor in loader.dataset[key]["donors"])
