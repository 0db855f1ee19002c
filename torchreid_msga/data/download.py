"""Fetching the published data sets that may be fetched."""

import inspect
import logging
import shutil
import tarfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import gdown

from ..errors import UserError, check_name
from ..files import scratch_for
from ..registries import image_datasets
from .datasets import load_splits
from .datasets.published import PUBLISHED

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Archive:
    datasets: tuple[str, ...]
    drive_id: str
    terms: str


ARCHIVES = (
    Archive(
        ("market1501",),
        "0B8-rUzbwVRk0c054eEozWG9COHM",
        "Market-1501 shows real people. It is for research only: no commercial use, and no passing it on. "
        "Cite Zheng et al., ICCV 2015.",
    ),
    Archive(
        ("occluded_reid", "partial_reid", "partial_reid_occluded", "partial_ilids"),
        "1p7Jvo-RJhU_B6hf9eAhIEFNhvrzM5cdh",
        "Occluded-REID, Partial-REID and Partial-iLIDS come in one archive, FastReID's. They show real "
        "people and are for academic research only: do not pass them on, and cite their authors. "
        "Occluded-REID has a user agreement, at "
        "https://github.com/tinajia2012/ICME2018_Occluded-Person-Reidentification_datasets",
    ),
)
_SOURCES = {name: archive for archive in ARCHIVES for name in archive.datasets}
DOWNLOADABLE = tuple(_SOURCES)


def download_dataset(name: str, root: Path, url: str | None = None) -> None:
    """Show the terms of `name`, then fetch it into `root`, from `url` if given.

    The archive is unpacked and read in a hidden folder, from which only whole sets are moved into
    place. Nothing that is already there is replaced.
    """
    archive = _archive_of(name)
    root = root.expanduser().absolute()
    log.warning(f"Terms: {archive.terms}")
    if place := PUBLISHED[name].locate(root):
        try:
            _check_whole(name, root)
        except UserError as error:
            raise UserError(f"{place[0]} is in the way; move it away to download afresh. {error}") from None
        log.info(f"{name} is already in {place[0]}")
        return

    url = url or f"https://drive.google.com/uc?id={archive.drive_id}"
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    try:
        root.mkdir(parents=True, exist_ok=True)
        with scratch_for(root / "download") as scratch:
            scratch.mkdir()
            file, unpacked = Path(scratch, "archive"), Path(scratch, "unpacked")
            _fetch(url, file, root)
            _unpack(file, unpacked, url)
            try:
                _install(name, unpacked, root)
            except UserError as error:
                cause = str(error).replace(str(unpacked), "<archive>")
                raise UserError(f"Nothing was kept of {url}. {cause}") from None
            for other in archive.datasets:  # spare the user a second download of the same archive
                if not PUBLISHED[other].locate(root):
                    with suppress(UserError):
                        _install(other, unpacked, root)
    except OSError as error:
        raise UserError(
            f"Cannot write to {root}: {error.strerror or error}. Free some space or pass another --root."
        ) from error
    finally:
        for folder in made:
            with suppress(OSError):
                folder.rmdir()  # only if it is still empty


def _archive_of(name: str) -> Archive:
    check_name("data set", name, {*image_datasets(), *PUBLISHED, "folder"})
    if "duke" in name:
        raise UserError(
            f"'{name}' is made from DukeMTMC, which its authors have withdrawn, so it is never downloaded. "
            f"If you have a copy, `torchreid-msga data check {name}` names the folders it is read from."
        )
    if name not in _SOURCES:
        raise UserError(f"There is no download for '{name}', only for: {', '.join(DOWNLOADABLE)}.")
    return _SOURCES[name]


def _fetch(url: str, file: Path, root: Path) -> None:
    # gdown 5, which boxmot requires, has no timeout and no base class for its errors.
    timeout: dict = {"timeout": 60} if "timeout" in inspect.signature(gdown.download).parameters else {}
    refusal = getattr(gdown, "DownloadError", gdown.exceptions.FileURLRetrievalError)
    try:
        with file.open("wb") as output:
            gdown.download(url, output, use_cookies=False, log_messages={"output": ""}, **timeout)
    except (refusal, OSError) as error:  # the errors of requests are OSErrors
        raise UserError(
            f"Cannot download {url}: {' '.join(str(error).split())}\n"
            f"Try again, pass a mirror as --url, or fetch it in a browser and unpack it in {root}."
        ) from error


def _unpack(file: Path, folder: Path, url: str) -> None:
    """Unpack a zip or tar file. Both calls keep every member, links included, inside `folder`."""
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as zipped:
                _check_room(sum(member.file_size for member in zipped.infolist()), folder.parent, url)
                zipped.extractall(folder)
        else:
            with tarfile.open(file) as tarred:
                _check_room(sum(member.size for member in tarred), folder.parent, url)
                tarred.extractall(folder, filter="data")
    except tarfile.FilterError as error:
        raise UserError(f"The archive at {url} is unsafe: {error}. Use another --url.") from error
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(
            f"{url} did not give a whole zip or tar archive. Try again, or pass a mirror as --url."
        ) from error


def _check_room(size: int, folder: Path, url: str) -> None:
    if size > shutil.disk_usage(folder).free:
        raise UserError(f"{url} unpacks to {size / 1e9:.1f} GB, more than is free. Pass another --root.")


def _check_whole(name: str, root: Path) -> list[str]:
    """Raise unless every split that the set has can be read. Returns the reader's notes."""
    trains = any(layout.train for layout in PUBLISHED[name].layouts)
    return load_splits(
        name, root, need=("train", "query", "gallery") if trains else ("query", "gallery")
    ).notes


def _install(name: str, unpacked: Path, root: Path) -> None:
    """Move the set from wherever the archive has it to its usual place, in one rename."""
    dataset = PUBLISHED[name]
    inner = dataset.find_below(unpacked)
    if inner is None:
        raise UserError(f"The archive does not hold {name}. Pass one that does as --url.")
    found_root, home, layout = inner
    notes = _check_whole(name, found_root)
    target = root / layout.homes[0]
    if target.is_dir() and any(target.iterdir()):
        raise UserError(f"{target} is in the way. Move it away and download again.")
    target.parent.mkdir(exist_ok=True)
    home.replace(target)
    log.info("\n  Note: ".join([f"{name} is now in {target}", *notes]))
