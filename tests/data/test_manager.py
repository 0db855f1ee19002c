import shutil

import pytest
import torch
import torchreid
from torchreid.data.transforms import build_transforms

from torchreid_msga import MSGADataManager
from torchreid_msga.data.datasets import DATASETS
from torchreid_msga.data.images import read_image
from torchreid_msga.registries import image_datasets


def manager(root, sources="folder", size=(64, 32), **options):
    options = {"batch_size_train": 8, "workers": 0, "seed": 1, "use_gpu": False, **options}
    return MSGADataManager(str(root), sources, "folder", *size, **options)


@pytest.mark.parametrize("size", [(64, 32), (128, 64), (256, 128), (200, 90)])
def test_test_images_are_torchreids_and_training_images_are_within_a_grey_level(people, size):
    data, (_, transform) = manager(people, size=size, transforms=[]), build_transforms(*size)
    for loader, tolerance in ((data.test_loader["folder"]["query"], 1e-5), (data.train_loader, 1.01 / 57)):
        batch = next(iter(loader))
        expected = torch.stack([transform(read_image(path)) for path in batch["impath"][:8]])
        torch.testing.assert_close(batch["img"][:8], expected, rtol=0, atol=tolerance)


def test_only_the_first_epochs_have_small_images_and_those_are_whole_patches(people):
    data = manager(people, size=(256, 128), small_epochs=1, validation=0.2, occluded=0.5, workers=2)
    passes = data.validation_loaders["occluded"]["query"], data.train_loader, data.train_loader
    sizes = [{batch["img"].shape[2:] for batch in loader} for loader in passes]
    assert sizes == [{(256, 128)}, {(176, 80)}, {(256, 128)}]


def test_a_batch_holds_three_views_that_follow_from_seed_epoch_and_image(people):
    def views_by_path(loader):
        return {
            path: batch["img"].unflatten(0, (3, -1))[:, i]
            for batch in loader
            for i, path in enumerate(batch["impath"][: loader.batch_size])
        }

    loader = manager(people).train_loader
    batch = next(iter(loader))
    assert batch["img"].shape == (24, 3, 64, 32) and torch.equal(batch["pid"], batch["pid"][:8].repeat(3))
    first, second = views_by_path(loader), views_by_path(loader)
    regrouped = views_by_path(manager(people, batch_size_train=16, workers=2).train_loader)
    assert all(torch.equal(first[path], regrouped[path]) for path in first)
    assert not any(torch.equal(first[path], second[path]) for path in first)


def test_validation_identities_are_held_out_and_their_queries_are_occluded(people):
    data = manager(people, validation=0.25)
    query, gallery = (data.validation_loaders["occluded"][part].dataset for part in ("query", "gallery"))

    def identities(samples):
        return {sample.path.rpartition("/")[2][:4] for sample in samples}

    assert len(identities(gallery.samples)) == 3 and not identities(gallery.samples) & identities(data.train)
    assert {sample.pid for sample in data.train} == set(range(9))
    assert all("/train/" in sample.path for sample in gallery.samples)
    for index, sample in enumerate(query.samples):
        hidden = (query.image(index) != gallery.image(gallery.samples.index(sample))).any(dim=0)
        assert 0.25 < hidden.float().mean() < 0.6
    assert manager(people, validation=0.25, seed=2).fingerprint == data.fingerprint


def test_two_sources_share_no_identity_or_camera_and_keep_their_views(people, tmp_path, monkeypatch):
    class Other(torchreid.data.ImageDataset):
        def __init__(self, **options):
            paths = sorted(map(str, (people / "train").iterdir()))
            items = [(path, 5 + 3 * (i // 4), 7 * (i % 2)) for i, path in enumerate(paths)]
            super().__init__(items, items, items, **options)

    monkeypatch.setitem(image_datasets(), "other", Other)
    data = manager(people, ["other", "folder"])
    assert (data.num_train_pids, data.num_train_cams, data.views.count) == (24, 4, 3)
    for field in ("pid", "camid", "camera"):
        first, second = ({getattr(s, field) for s in data.train if s.dsetid == n} for n in (0, 1))
        assert not first & second
    assert set(next(iter(data.test_loader["folder"]["gallery"]))["cameras"].tolist()) == {2, 3}


def test_a_test_only_manager_needs_no_training_images(people, tmp_path):
    shutil.copytree(people, tmp_path / "set", ignore=shutil.ignore_patterns("train"))
    data = manager(tmp_path / "set", "market1501", test_only=True)
    assert data.train_loader is None and len(data.test_loader["folder"]["gallery"]) > 0


@pytest.mark.parametrize("sampler", ["RandomIdentitySampler", "RandomSampler", "RandomDomainSampler"])
def test_torchreids_samplers_get_an_exact_length_and_a_seeded_order(people, sampler):
    first, second = (manager(people, train_sampler=sampler).train_loader for _ in range(2))
    length, paths = len(first), [batch["impath"] for batch in first]
    assert length == len(paths) and paths == [batch["impath"] for batch in second]


def test_our_data_sets_are_registered():
    assert all(image_datasets()[name] is dataset for name, dataset in DATASETS.items())


def test_the_seed_alone_decides_the_first_batch(people):
    def first(seed, global_seed):
        torch.manual_seed(global_seed)
        return next(iter(manager(people, seed=seed).train_loader))

    assert (
        torch.equal(first(1, 5)["img"], first(1, 6)["img"]) and first(1, 5)["impath"] != first(2, 5)["impath"]
    )
