import pickle
import socket

import pytest
import torch
import torchreid

from torchreid_msga.data.datasets import DATASETS, load_splits
from torchreid_msga.data.synthetic import draw_dataset
from torchreid_msga.errors import UserError
from torchreid_msga.registries import image_datasets


def test_a_misspelt_name_gets_the_nearest(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'occluded_duke'"):
        load_splits("ocluded_duke", tmp_path)


@pytest.mark.parametrize("name", sorted({*image_datasets(), *DATASETS}))
def test_an_absent_set_is_not_downloaded_and_leaves_no_folder(tmp_path, monkeypatch, name):
    for call in ("socket", "getaddrinfo"):
        monkeypatch.setattr(socket, call, lambda *args, **kwargs: pytest.fail("reached for the network"))
    with pytest.raises(UserError) as error:
        load_splits(name, tmp_path)
    assert str(tmp_path) in str(error.value)
    assert list(tmp_path.iterdir()) == []


def test_torchreids_own_sets_load(tmp_path, put):
    home = "dukemtmc-reid/DukeMTMC-reID"
    put(f"{home}/bounding_box_train/0009_c1_f1.jpg", f"{home}/bounding_box_train/0009_c2_f2.jpg")
    put(f"{home}/query/0005_c1_f3.jpg")
    with pytest.raises(UserError, match="bounding_box_test"):
        load_splits("dukemtmcreid", tmp_path)
    put(f"{home}/bounding_box_test/0005_c2_f4.jpg")
    splits = load_splits("dukemtmcreid", tmp_path)
    assert [record[1:] for record in splits.train + splits.query + splits.gallery] == [
        (0, 0),
        (0, 1),
        (5, 0),
        (5, 1),
    ]
    assert splits.camera_of(splits.query[0]) == splits.camera_of(splits.train[0]) == splits.cameras[0]


@pytest.mark.parametrize("name", ["mine", "occluded_duke"])
def test_a_users_class_may_have_gaps_and_stand_in_cameras(tmp_path, put, monkeypatch, matches, name):
    class Mine(torchreid.data.ImageDataset):
        def __init__(self, root="", **kwargs):
            a, b, c, d = (f"{root}/{name}.jpg" for name in "abcd")
            super().__init__([(a, 40, 0), (b, 3, 0)], [(c, 8, 0)], [(d, 8, 1)], **kwargs)

    put(*(f"{name}.jpg" for name in "abcd"))
    monkeypatch.setitem(image_datasets(), name, Mine)
    splits = load_splits(name, tmp_path)
    assert [record.pid for record in splits.train] == [0, 1]
    assert matches(splits) == [[str(tmp_path / "d.jpg")]]
    assert (splits.cameras, splits.camera_of(splits.query[0])) == ([], None)


@pytest.mark.parametrize("source", ["folder", "partial_reid"])
def test_our_classes_work_under_torchreids_data_manager(tmp_path, put, monkeypatch, source):
    for name, dataset in DATASETS.items():
        monkeypatch.setitem(image_datasets(), name, dataset)
    draw_dataset(tmp_path, train_ids=2, test_ids=2, shots=2)
    put("Partial_REID/partial_body_images/003_001.jpg", "Partial_REID/whole_body_images/003_001.jpg")
    stock = next(
        cls for cls in torchreid.data.ImageDataManager.__mro__ if cls.__module__.startswith("torchreid.")
    )
    options = {"height": 16, "width": 8, "batch_size_train": 2, "workers": 0, "use_gpu": False}
    manager = stock(str(tmp_path), source, "partial_reid", train_sampler="SequentialSampler", **options)
    assert len(list(manager.train_loader)) == manager.num_train_pids == (2 if source == "folder" else 0)
    [batch] = manager.test_loader["partial_reid"]["gallery"]
    assert (batch["img"].shape, batch["pid"].item(), batch["camid"].item()) == ((1, 3, 16, 8), 3, 1)
    unpickled = pickle.loads(pickle.dumps(manager.test_loader["partial_reid"]["gallery"].dataset))
    assert torch.equal(unpickled[0]["img"], batch["img"][0])
