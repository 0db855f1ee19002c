"""Readers of the published data sets, in each layout that is in use."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from os.path import isdir
from pathlib import Path

from ...errors import UserError
from ..images import list_folder, list_images
from .listing import JUNK, SPLITS, LabelledImage, Listing, some
from .names import DUKE_NAME, MARKET_NAME, market_style, parse_all

OCCLUDED, PARTIAL, WHOLE = (f"{kind}_body_images" for kind in ("occluded", "partial", "whole"))


@dataclass(frozen=True)
class Layout:
    """The folders of each split, inside any one of `homes` under the root."""

    homes: tuple[str, ...]
    query: str
    gallery: str
    train: tuple[str, ...] = ()

    def folders(self, home: Path) -> dict[str, list[Path]]:
        names = (self.train, [self.query], [self.gallery])
        return {split: [home / name for name in group] for split, group in zip(SPLITS, names)}


@dataclass(frozen=True)
class Published:
    """A published set. `images` and `identities` are its stated sizes by split, None where unknown."""

    layouts: tuple[Layout, ...]
    images: tuple[int | None, ...] = ()
    identities: tuple[int | None, ...] = ()
    cameras: int = 0
    example: str = "001_01.jpg"
    foreign: re.Pattern[str] = re.compile(f"{MARKET_NAME.pattern}|{DUKE_NAME.pattern}")
    distractors: tuple[str, ...] = ()
    synthetic: bool = False

    def places(self, root: Path) -> Iterator[tuple[Path, Layout]]:
        """Every folder where the set may lie; the root may also be the set's own folder."""
        for layout in self.layouts:
            for home in layout.homes:
                yield root / home, layout
                if root.name == Path(home).parts[0]:
                    yield root.parent / home, layout

    def locate(self, root: Path) -> tuple[Path, Layout] | None:
        """The place that has the most of its layout's folders."""

        def present(place: tuple[Path, Layout]) -> int:
            return sum(map(isdir, chain(*place[1].folders(place[0]).values())))

        best = max(self.places(root), key=present)
        return best if present(best) else None

    def find_below(self, folder: Path, depth: int = 2) -> tuple[Path, Path, Layout] | None:
        """The first root, home and layout of the set, taking `folder` or a folder in it as the root."""
        if place := self.locate(folder):
            return folder, *place
        with suppress(UserError):  # a folder that is closed to us holds nothing for us
            for entry in list_folder(folder) if depth else ():
                if entry.is_dir() and (found := self.find_below(Path(entry.path), depth - 1)):
                    return found
        return None

    def parse(self, path: Path) -> LabelledImage | None:
        if self.foreign.match(path.name):
            return None
        if not self.cameras:  # a second number in these names counts shots; it is no camera
            match = re.match(r"[0-9]+(?=[_.])", path.name)
            return LabelledImage(str(path), str(int(match[0]))) if match else None
        sample = market_style(path)
        if sample and re.fullmatch("-1|[0-9]+", sample.identity) and sample.camera in self.camera_names:
            return LabelledImage(sample.path, str(int(sample.identity)), sample.camera)
        return None

    @property
    def camera_names(self) -> list[str]:
        return [f"c{i + 1}" for i in range(self.cameras)]


def _boxes(*homes: str) -> tuple[Layout]:
    return (Layout(homes, "query", "bounding_box_test", ("bounding_box_train",)),)


_PARTIAL_REID = ("Partial_REID", "Partial-REID_Dataset")
PUBLISHED = {
    "market1501": Published(
        _boxes("market1501/Market-1501-v15.09.15", "market1501", "Market-1501-v15.09.15"),
        images=(12_936, 3_368, 15_913),  # the gallery's 19,732 less its junk boxes
        identities=(751, 750, 751),
        cameras=6,
        example="0002_c1s1_000451_03.jpg",
        foreign=DUKE_NAME,
        distractors=("0",),
    ),
    "occluded_duke": Published(
        _boxes("Occluded_Duke"),
        images=(15_618, 2_210, 17_661),
        identities=(702, 519, 1_110),
        cameras=8,
        example="0001_c2_f0046182.jpg",
        foreign=MARKET_NAME,
    ),
    "occluded_reid": Published(
        (Layout(("Occluded_REID",), OCCLUDED, WHOLE), Layout(("OccludedREID",), "query", "gallery")),
        images=(None, 1_000, 1_000),
        identities=(None, 200, 200),
    ),
    "partial_reid": Published(
        (Layout(_PARTIAL_REID, PARTIAL, WHOLE),), images=(None, 300, 300), identities=(None, 60, 60)
    ),
    "partial_reid_occluded": Published(
        (Layout(_PARTIAL_REID, OCCLUDED, WHOLE),), images=(None, 300, 300), identities=(None, 60, 60)
    ),
    "partial_ilids": Published(
        (
            Layout(("Partial_iLIDS",), "Probe", "Gallery"),
            Layout(("Partial_iLIDS",), PARTIAL, WHOLE),
            Layout(("PartialiLIDS",), "query", "gallery"),
        ),
        images=(None, 119, 119),
        identities=(None, 119, 119),
        example="001.jpg",
    ),
    "occluded_market": Published((Layout(("Occluded_Market",), OCCLUDED, WHOLE),), synthetic=True),
    "partial_market": Published((Layout(("Partial_Market",), PARTIAL, WHOLE),), synthetic=True),
    "p_dukemtmc": Published(
        (
            Layout(
                ("P-DukeMTMC-reID", "P-DukeMTMC-reid"),
                f"test/{OCCLUDED}",
                f"test/{WHOLE}",
                (f"train/{OCCLUDED}", f"train/{WHOLE}"),
            ),
        ),
        foreign=MARKET_NAME,
    ),
}
_DUKE_HOMES = ("DukeMTMC-reID", "dukemtmc-reid/DukeMTMC-reID", "dukemtmc-reid")
_DUKE = replace(PUBLISHED["occluded_duke"], layouts=_boxes(*_DUKE_HOMES))
_DUKE_LISTS = (
    "Occluded_Duke",
    "Occluded-DukeMTMC-Dataset/Occluded_Duke",
    "occluded_duke_lists",
    *_DUKE_HOMES,
    "",
)


def read_published(name: str, root: Path, market1501_500k: bool = False) -> Listing:
    """List a published set, and note where it differs from its published size."""
    dataset = PUBLISHED[name]
    notes = ["a synthetic stand-in: its scores are not comparable with published ones"] * dataset.synthetic
    files: Callable[[str, Path], list[Path]]
    if place := dataset.locate(root):
        home, layout = place

        def files(split: str, folder: Path) -> list[Path]:
            return list_images(folder, recursive=not dataset.cameras) if folder.is_dir() else []

    elif name == "occluded_duke" and (place := _DUKE.locate(root)):
        home, layout = place
        files = _listed_files(root, home / layout.gallery)
    else:
        raise UserError(_not_found(name, root))

    def read(split: str, folder: Path) -> list[LabelledImage]:
        samples = parse_all(folder, files(split, folder), dataset.parse, f"like {name}'s {dataset.example}")
        return [sample for sample in samples if sample.identity != JUNK]

    folders = layout.folders(home)
    samples = {split: [s for folder in folders[split] for s in read(split, folder)] for split in SPLITS}
    for split, images, identities in zip(SPLITS, dataset.images, dataset.identities):
        count, people = len(samples[split]), len({sample.identity for sample in samples[split]})
        if images and count and (count, people) != (images, identities):
            notes.append(
                f"{split} has {count:,} images of {people:,} identities; the published set has "
                f"{images:,} of {identities:,}, so scores are not comparable with published ones"
            )
    if market1501_500k and name == "market1501":
        extra = read("gallery", home / "images")
        if not extra:
            raise UserError(
                f"market1501_500k needs the distractor images in {home / 'images'}. Unpack them there."
            )
        samples["gallery"] += extra

    sources = {
        split: f"in {' or '.join(map(str, paths))}" if paths else "because the set is for testing only"
        for split, paths in folders.items()
    }
    listing = Listing(samples, sources, notes, dataset.camera_names, True, dataset.distractors)
    if dataset.cameras:  # Market-1501 and Duke number their people once, over all splits
        shared = listing.identities("train") & listing.identities("query", "gallery")
        listing.shared = sorted(shared - set(dataset.distractors), key=int)
    return listing


def _listed_files(root: Path, fallback: Path) -> Callable[[str, Path], list[Path]]:
    """Occluded-Duke as three lists of DukeMTMC-reID's files, each in its split's folder or the gallery's."""
    places = [root / folder for folder in _DUKE_LISTS]
    lists = next((place for place in places if all((place / f"{s}.list").is_file() for s in SPLITS)), None)
    if lists is None:
        raise UserError(
            f"Found DukeMTMC-reID in {fallback.parent}, but not Occluded-Duke's train.list, query.list and "
            f"gallery.list. Put them in one of: {some(places, 10)}."
        )

    def files(split: str, folder: Path) -> list[Path]:
        if not folder.is_dir() and split == "train":
            return []
        source = lists / f"{split}.list"
        names = source.read_text("utf-8-sig", errors="replace").split()
        folders = [place for place in (fallback, folder) if place.is_dir()]
        on_disk = {path.name: path for place in folders for path in list_images(place, recursive=False)}
        if missing := [name for name in names if name not in on_disk]:
            raise UserError(
                f"{len(missing):,} of the {len(names):,} images in {source} are in neither {folder} nor "
                f"{fallback}: {some(missing, 3)}. Restore them from your copy of DukeMTMC-reID."
            )
        return [on_disk[name] for name in names]

    return files


def _not_found(name: str, root: Path) -> str:
    dataset = PUBLISHED[name]
    looked = [
        f"{home}/{{{','.join([*layout.train, layout.query, layout.gallery])}}}"
        for home, layout in dataset.places(root)
    ]
    if name == "occluded_duke":
        looked.append(f"{root / _DUKE_HOMES[0]} with Occluded-Duke's three lists")
    source = (
        "tools/make_occluded_market.py makes it"
        if dataset.synthetic
        else "`torchreid-msga data download` can fetch some sets"
    )
    remedy = f"Put it there or pass another --root; {source}."
    if found := dataset.find_below(root):
        remedy = f"There is a copy deeper down, in {found[1]}: move it up, or pass --root {found[0]}."
    return f"Data set '{name}' not found. Looked for:\n  " + "\n  ".join(looked) + f"\n{remedy}"
