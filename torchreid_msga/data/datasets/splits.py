"""Numbering a data set's identities and cameras so that training and torchreid's scoring are right."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .copies import copy_groups
from .listing import LabelledImage, Listing, ranks


class Record(NamedTuple):
    """One image. In query and gallery, `camid` is for scoring: see `Splits.camera_of`."""

    path: str
    pid: int
    camid: int


@dataclass
class Splits:
    """A data set, ready to train and score on.

    Attributes:
        train: its pids run 0..N-1.
        query, gallery: their camids make torchreid's rule (ignore gallery images of the query's pid
            and camid) right. They index `cameras` unless a note says that no camera filter applies.
        cameras: the names of the real cameras; empty if the set has none.
        domain: whose cameras these are. Camera names mean nothing in another domain.
        identities: the user's name for each test pid.
        notes: lines for the report.
        shared: the identities that are both trained and tested on.
        path_cameras, moments, visibilities: of each image that has one, by its path.
        train_identities: the user's names of the training identities.
        place: the folder or file of an own set.
        leak: set by whoever knows the model, if it was trained on test identities.
    """

    name: str
    train: list[Record]
    query: list[Record]
    gallery: list[Record]
    cameras: list[str]
    domain: str
    identities: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shared: list[str] = field(default_factory=list)
    path_cameras: dict[str, str] = field(default_factory=dict, repr=False)
    moments: dict[str, float] = field(default_factory=dict, repr=False)
    visibilities: dict[str, float] = field(default_factory=dict, repr=False)
    train_identities: list[str] = field(default_factory=list, repr=False)
    place: Path | None = None
    leak: str = ""

    def camera_of(self, record: Record) -> str | None:
        """The real camera that took the image, if known. Only this may reach a camera embedding."""
        return self.path_cameras.get(record.path)


def number(name: str, listing: Listing, combineall: bool = False) -> Splits:
    """Turn a reader's labels into pids and camids."""
    train, query, gallery = listing.samples.values()
    notes = list(listing.notes)
    path_cameras = {s.path: s.camera for s in train + query + gallery if s.camera is not None}
    cameras = listing.cameras or list(ranks(set(path_cameras.values())))
    camids: dict[str | None, int] = {camera: i for i, camera in enumerate([*cameras, None])}

    labels = ranks(listing.identities("train"))
    train_records = [Record(s.path, labels[s.identity], camids[s.camera]) for s in train]
    tested = ranks(listing.identities("query", "gallery"))
    if combineall and tested:
        people = [identity for identity in tested if identity not in listing.distractors]
        fresh = (identity for identity in people if identity not in listing.shared)
        extra = {identity: i for i, identity in enumerate(fresh, start=len(labels))}
        extra |= {identity: labels[identity] for identity in listing.shared}
        train_records += [
            Record(s.path, extra[s.identity], camids[s.camera])
            for s in dict.fromkeys(query + gallery)
            if s.identity in extra
        ]
        notes.append("combineall: the test images are trained on, so scores on this set mean nothing")

    pids = {identity: int(identity) for identity in tested} if listing.numbered else tested
    query_ids, gallery_ids = _scoring_ids(query, gallery, cameras, notes, listing.near_copies)
    return Splits(
        name,
        train_records,
        [Record(s.path, pids[s.identity], camid) for s, camid in zip(query, query_ids)],
        [Record(s.path, pids[s.identity], camid) for s, camid in zip(gallery, gallery_ids)],
        cameras,
        listing.domain or name,
        {pid: identity for identity, pid in pids.items()},
        notes,
        listing.shared,
        path_cameras,
        {s.path: s.moment for s in query + gallery if s.moment is not None},
        {s.path: s.visibility for s in query + gallery if s.visibility is not None},
        list(labels),
        listing.place,
    )


def _scoring_ids(
    query: list[LabelledImage], gallery: list[LabelledImage], cameras: list[str], notes: list[str], near: bool
) -> tuple[list[int], list[int]]:
    """Camera numbers where the same-camera filter can work; else ids that only hide a query's copies."""
    seen_by = defaultdict(set)
    for sample in gallery:
        seen_by[sample.identity].add(sample.camera)
    crosses = any(s.camera is not None and seen_by[s.identity] - {s.camera, None} for s in query)
    camids: dict[str | None, int] = {camera: i for i, camera in enumerate(cameras)} if crosses else {}

    loose = [[s for s in split if s.camera not in camids] for split in (query, gallery)]
    copies = copy_groups(*loose, near=near)
    used = {s.camera for s in query + gallery}
    if crosses and None in used:
        notes.append(
            f"{sum(map(len, loose)):,} test images have no camera: the same-camera filter skips them"
        )
    elif query and not crosses:
        reason = "one camera" if len(used) == 1 else "no query is matched from another camera"
        reason = "no cameras" if used == {None} else reason
        notes.append(f"{reason}: scored without the same-camera filter; no image is matched with itself")
    if near and copies:
        count = sum(sample.path in copies for sample in gallery)
        notes.append(f"{count:,} gallery images are copies or near-copies of a query, and no match for it")

    def ids(samples: list[LabelledImage], side: int) -> list[int]:
        return [
            camids.get(s.camera, len(camids) + (2 + copies[s.path] if s.path in copies else side))
            for s in samples
        ]

    return ids(query, 0), ids(gallery, 1)
