"""A data set in Market-1501's layout and image size, so that no row needs real images."""

import atexit
import shutil
import tempfile
from pathlib import Path

from torchreid_msga.data.synthetic import draw_dataset

from . import Options

IDENTITIES, SHOTS = 48, 4


def drawn_market(options: Options) -> Path:
    """Return a data root. On a GPU each picture is there many times, so that epochs are long."""
    root = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, root)
    draw_dataset(root / "drawn", train_ids=IDENTITIES, test_ids=2, shots=SHOTS)
    copies = 1 if options.device == "cpu" else 64
    for folder, source, first_id, count in (
        ("bounding_box_train", "train", 1, copies),
        ("bounding_box_test", "train", 101, copies),
        ("query", "query", 101, 1),
    ):
        (root / "market1501" / folder).mkdir(parents=True)
        for index, path in enumerate(sorted((root / "drawn" / source).iterdir())):
            for copy in range(count):
                name = f"{first_id + index // SHOTS:04}_c{1 + index % 3}s1_{index:06}_{copy:02}.jpg"
                shutil.copy(path, root / "market1501" / folder / name)
    return root
