"""A data set given as folders: one per identity, or images with Market-style names."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from ...errors import UserError
from ..images import EXTENSIONS, FORMAT_NAMES, is_photo, list_folder, list_images
from .listing import LabelledImage, some
from .names import DUKE_NAME, MARKET_NAME, camera_in, label, market_style, parse_all
from .patterns import pattern_parser
from .table import SPLIT_NAMES

_OTHER_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".ppm", ".pgm", ".dng")  # refused, not skipped
_PAGES = ("report.html", "explain.html", "occlusion.html")
_CAMERA_FOLDER = re.compile(r"cam(?:era)?(?:[ _-]?0*([0-9]+)|[ _-]([a-z]))", re.IGNORECASE)


def read_tree(
    root: Path, pattern: str, notes: list[str]
) -> tuple[dict[str | None, list[LabelledImage]], dict[str, Path]]:
    """The images by split, under None if `root` has no split folders; and the folder of each split."""
    entries = list_folder(root)
    folders: dict[str, Path] = {}
    for entry in entries:
        if entry.is_dir() and (split := SPLIT_NAMES.get(entry.name.lower())):
            if split in folders:
                raise UserError(
                    f"Both {folders[split]} and {entry.path} could be the {split} split. Keep one."
                )
            folders[split] = Path(entry.path)
    if folders.keys() == {"val"} and sum(entry.is_dir() for entry in entries) > 1:  # a person of that name
        folders = {}
    if not folders:
        return {None: _read_people(root, pattern, notes)}, folders

    others = [
        entry.name
        for entry in entries
        if Path(entry.path) not in folders.values()
        and (entry.is_dir() or entry.name.lower().endswith(EXTENSIONS))
    ]
    if others:
        notes.append(f"not read, as they lie beside the split folders: {some(others)}")
    return {split: _read_people(folder, pattern, notes) for split, folder in folders.items()}, folders


def _read_people(folder: Path, pattern: str, notes: list[str]) -> list[LabelledImage]:
    """Label each image by `pattern`, or its first folder, or else its name. `cam2/` only names a camera."""
    paths = [*filter(is_photo, list_images(folder, extensions=EXTENSIONS + _OTHER_IMAGES))]
    if others := [path.name for path in paths if path.name.lower().endswith(_OTHER_IMAGES)]:
        raise UserError(
            f"{len(others):,} of the {len(paths):,} images in {folder} are not {FORMAT_NAMES}: "
            f"{some(others, 3)}. Convert them or move them out."
        )
    _check_no_report(paths)
    if pattern:
        return parse_all(folder, paths, pattern_parser(pattern), pattern)
    depth = len(folder.parts)
    cameras: dict[str, str] = {}
    homes: dict[Path, list[str]] = {}
    for path in paths:
        homes[path] = []
        for part in path.parts[depth:-1]:
            if match := _CAMERA_FOLDER.fullmatch(part):
                cameras[str(path)] = f"c{match[1] or match[2].lower()}"
            else:
                homes[path].append(part)
    _check_depth(folder, homes)
    _check_one_set(folder, homes)

    if any(homes.values()):
        _check_folders_are_people(folder, homes)
        samples = [LabelledImage(str(path), label(homes[path][0]), camera_in(path.name)) for path in paths]
    else:
        expected = (
            "IDENTITY_cCAMERA_*, like 0001_c2_05.jpg, nor in a folder per identity, nor given a pattern"
        )
        samples = parse_all(folder, paths, market_style, expected)
    if nested := sum(len(parts) > 1 for parts in homes.values()):
        notes.append(
            f"{nested:,} images lie deeper than their identity's folder, and count for that identity"
        )
    return [sample._replace(camera=cameras.get(sample.path, sample.camera)) for sample in samples]


def _check_no_report(paths: list[Path]) -> None:
    """Pictures that bear no signature, but lie beside one of our pages, may be its figures."""
    for parent in {path.parent for path in paths}:
        if parent.name.startswith("visrank_") or any((parent / page).is_file() for page in _PAGES):
            raise UserError(
                f"{parent} holds a report, whose pictures would be taken for a person. Move it out."
            )


def _check_folders_are_people(folder: Path, homes: dict[Path, list[str]]) -> None:
    """Refuse a tree whose first folders may as well be days or places."""

    def refuse(reason: str, *patterns: str) -> UserError:
        choices = " or ".join(f"NAME='{folder / pattern}'" for pattern in patterns)
        return UserError(
            f"In {folder}, {reason}. Say which names the person, by giving the set as {choices}."
        )

    if all(len(parts) > 1 for parts in homes.values()):
        raise refuse("every image lies two folders deep", "{identity}/*/*", "*/{identity}/*")
    named = [(parts[0], image) for path, parts in homes.items() if (image := market_style(path))]
    cameras, counts = defaultdict(set), Counter((home, image.identity) for home, image in named)
    for _, image in named:
        cameras[image.identity].add(image.camera)
    like_people = (
        any(len(some) > 1 for some in cameras.values())  # a place would have one camera
        or any(
            count > 1 and name.isdecimal() for (_, name), count in counts.items()
        )  # a frame would come once
        or any(MARKET_NAME.match(path.name) or DUKE_NAME.match(path.name) for path in homes)
    )
    if like_people and len(counts) > len({home for home, _ in counts}):
        raise refuse(
            "the folders and the file names give different identities",
            "{identity}_c{camera:1}*",
            "{identity}/*",
        )


def _check_depth(folder: Path, homes: dict[Path, list[str]]) -> None:
    """Refuse to take a folder that wraps a data set for a person."""
    inner = None
    for parts in homes.values():
        if splits := [
            i for i, part in enumerate(parts) if i and SPLIT_NAMES.get(part.lower(), "val") != "val"
        ]:
            inner = folder.joinpath(*parts[: splits[0]])
            break
    tops = {parts[0] if parts else None for parts in homes.values()}
    if inner is None and len(tops) == 1 and (top := tops.pop()):
        below = {parts[1] for parts in homes.values() if len(parts) > 1}
        named = [sample.identity for sample in map(market_style, homes) if sample]
        if len(below) > 1 or 1 < len(set(named)) < len(named):
            inner = folder / top
    if inner:
        raise UserError(
            f"Looked for identities or train/, query/ and gallery/ in {folder}, but they lie deeper, "
            f"in {inner}. Move them up, or pass the folder that holds them as --root."
        )


def _check_one_set(folder: Path, homes: dict[Path, list[str]]) -> None:
    """Refuse two sets in one folder: both may have a person 0001, who would be taken for one."""
    for kinds in (
        {
            "in identity folders": [path for path, parts in homes.items() if parts],
            "outside them": [path for path, parts in homes.items() if not parts],
        },
        {
            "named like Market-1501's": [path for path in homes if MARKET_NAME.match(path.name)],
            "named like DukeMTMC's": [path for path in homes if DUKE_NAME.match(path.name)],
        },
    ):
        if all(kinds.values()):
            counts = [
                f"{len(paths):,} {kind} ({paths[0].relative_to(folder)})" for kind, paths in kinds.items()
            ]
            raise UserError(
                f"{folder} mixes two kinds of images: {' and '.join(counts)}. Keep one data set in a folder."
            )
