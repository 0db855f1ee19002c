"""One way to load every image data set in torchreid's registry."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...config import named_sets
from ...errors import UserError, check_name
from ...registries import image_datasets
from ..images import FORMAT_NAMES
from .folder import read_folder
from .listing import SPLITS, LabelledImage, Listing, some
from .patterns import place_and_pattern
from .published import PUBLISHED, read_published
from .splits import Splits, number
from .trained import Trained


def load_splits(
    name: str,
    root: str | Path = "",
    *,
    need: tuple[str, ...] = ("query", "gallery"),
    split_id: int = 0,
    combineall: bool = False,
    sets: Mapping[str, Any] | None = None,
    use: str = "look",
    trained: Trained | None = None,
    **options: Any,
) -> Splits:
    """Read the data set `name` under `root`, or an own set given as NAME=PATH. Nothing is downloaded.

    Args:
        need: the splits that must not be empty. If none is named, the empty ones are noted.
        split_id: torchreid's; also the seed of the split made for an own set that has none.
        combineall: train on the test images too.
        sets: own sets by name, as `data.sets`.
        use: what becomes of an own set with no split. "both" holds some identities out for testing and saves
            that split; "look" does so without saving; "train" trains on everyone, unless a split is saved;
            "test" scores everyone whom the model has not been `trained` on.
        options: torchreid's other data set options, such as `cuhk03_labeled` or `market1501_500k`.
    """
    own = dict(sets or {})
    (name,) = named_sets([name], own)
    check_name("data set", name, {*image_datasets(), *PUBLISHED, "folder", *own})
    root = Path(root).expanduser().absolute()
    registered = image_datasets().get(name)  # may be a user's class that has taken one of our names
    ours = registered is None or name == "market1501" or getattr(registered, "reader", None) == name
    if name in own or (ours and name == "folder"):
        place, pattern = place_and_pattern(own[name]) if name in own else (root, "")
        listing = read_folder(place, pattern, split_id, use, trained or Trained())
    elif ours and name in PUBLISHED:
        listing = read_published(name, root, options.get("market1501_500k", False))
    else:
        listing = _read_registered(name, root, split_id=split_id, combineall=combineall, **options)
        combineall = False  # the class has done it, by its own rules
    if listing.shared:
        listing.notes.append(
            f"leak: {len(listing.shared):,} identities are in both training and test "
            f"({some(listing.shared)}), so a model trained here scores too high"
        )

    splits = number(name, listing, combineall)
    empty = [split for split in SPLITS if not getattr(splits, split)]
    if lacking := [split for split in empty if split in need or len(empty) == len(SPLITS)]:
        problems = "; ".join(f"no {split} images {listing.sources[split]}" for split in lacking)
        raise UserError(
            f"Data set '{name}' has {problems}. Add {FORMAT_NAMES} files, or pass another --root."
        )
    if not need:
        splits.notes += [f"no {split} images {listing.sources[split]}" for split in empty]
    return splits


def _read_registered(name: str, root: Path, **options: Any) -> Listing:
    """Ask one of torchreid's own classes, or one that the user registered."""
    dataset_class = image_datasets()[name]
    folder = root / (getattr(dataset_class, "dataset_dir", None) or "")
    if dataset_class.__module__.startswith("torchreid.") and not folder.is_dir():  # it would download
        raise UserError(
            f"Data set '{name}' not found. Looked for {folder}. Put it there or pass another --root."
        )
    try:
        dataset = dataset_class(root=str(root), mode="train", verbose=False, **options)
    except UserError:
        raise
    except ImportError as error:
        raise UserError(
            f"Data set '{name}' needs the package {error.name}: pip install {error.name}"
        ) from error
    except (RuntimeError, OSError, IndexError, AssertionError, ValueError) as error:
        cause = "one of its splits is empty" if isinstance(error, IndexError) else error
        raise UserError(f"Cannot load data set '{name}' from {folder}: {cause}. Check its files.") from error

    rows = {split: getattr(dataset, split) for split in SPLITS}
    # One id for a whole split is a stand-in that only serves scoring, and must not be embedded.
    real = any(len({row[2] for row in split}) > 1 for split in rows.values())
    samples = {
        split: [
            LabelledImage(str(path), str(pid), str(camid) if real else None) for path, pid, camid, *_ in items
        ]
        for split, items in rows.items()
    }
    numbered = all(not isinstance(row[1], str) for row in (*rows["query"], *rows["gallery"]))
    return Listing(samples, dict.fromkeys(SPLITS, f"in {folder}"), numbered=numbered)
