from torchreid_msga.data.check import check_splits
from torchreid_msga.data.datasets import load_splits
from torchreid_msga.data.images import list_images, read_image
from torchreid_msga.data.synthetic import draw_dataset


def test_the_drawn_set_is_sound(tmp_path):
    draw_dataset(tmp_path, train_ids=5, test_ids=3, shots=8, cameras=2)
    splits = load_splits("folder", tmp_path)
    assert [len(split) for split in (splits.train, splits.query, splits.gallery)] == [40, 6, 18]
    assert (splits.cameras, splits.notes) == (["c1", "c2"], [])
    assert read_image(splits.query[0].path).size == (64, 128)
    findings = check_splits(splits)
    assert (findings.faults, findings.unmatched) == ([], [])


def test_the_seed_decides_the_pictures(tmp_path):
    def pictures(name, seed):
        draw_dataset(tmp_path / name, train_ids=2, test_ids=2, shots=2, seed=seed)
        return [path.read_bytes() for path in list_images(tmp_path / name)]

    first = pictures("a", 0)
    assert first == pictures("b", 0)
    assert not set(first) & set(pictures("c", 1))
