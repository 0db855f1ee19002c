"""Our data sets as torchreid's `ImageDataset` classes, for its registry and its own data manager."""

import logging
from typing import Any

from torchreid.data import ImageDataset

from ..images import read_image
from .listing import SPLITS
from .loading import load_splits

log = logging.getLogger(__name__)


class LoadedDataset(ImageDataset):
    """`load_splits(reader)` behind torchreid's interface. Unlike torchreid's own, a split may be empty."""

    reader: str

    def __init__(
        self,
        root: str = "",
        mode: str = "train",
        combineall: bool = False,
        verbose: bool = True,
        **kwargs: Any,
    ) -> None:
        need = () if mode == "train" else ("query", "gallery")
        splits = load_splits(
            self.reader,
            root,
            need=need,
            combineall=combineall,
            split_id=kwargs.get("split_id", 0),
            use="both",
        )
        stand_in = [("", 0, 0)]  # torchreid's constructor looks at the first row of each split
        super().__init__(stand_in, stand_in, stand_in, mode=mode, verbose=False, **kwargs)
        self.train, self.query, self.gallery = (
            [(*record, 0) for record in getattr(splits, s)] for s in SPLITS
        )
        self.data = getattr(self, mode)
        self.num_train_pids = self.get_num_pids(self.train)
        self.num_train_cams = max((record.camid for record in splits.train), default=-1) + 1
        self.combineall, self.verbose = combineall, verbose
        if verbose:
            self.show_summary()
            for note in splits.notes:
                log.warning(f"  Note: {note}")

    def __getitem__(self, index: int) -> dict[str, Any]:
        path, pid, camid, dsetid = self.data[index]
        views: list[Any] = [read_image(path)]
        if self.transform is not None:
            views = [self.transform(views[0]) for _ in range(self.k_tfm)]
        image = views[0] if len(views) == 1 else views
        return {"img": image, "pid": pid, "camid": camid, "impath": path, "dsetid": dsetid}


class OccludedDuke(LoadedDataset):
    """Occluded-DukeMTMC (Miao et al., ICCV 2019)."""

    reader = "occluded_duke"


class OccludedREID(LoadedDataset):
    """Occluded-REID: occluded queries against whole bodies. For testing only."""

    reader = "occluded_reid"


class PartialREID(LoadedDataset):
    """Partial-REID with the cropped queries. For testing only."""

    reader = "partial_reid"


class PartialREIDOccluded(LoadedDataset):
    """Partial-REID with the uncropped, occluded queries. For testing only."""

    reader = "partial_reid_occluded"


class PartialILIDS(LoadedDataset):
    """Partial-iLIDS. For testing only."""

    reader = "partial_ilids"


class OccludedMarket(LoadedDataset):
    """Our synthetic stand-in for Occluded-REID, made from Market-1501's test identities."""

    reader = "occluded_market"


class PartialMarket(LoadedDataset):
    """Our synthetic stand-in for Partial-REID, made from Market-1501's test identities."""

    reader = "partial_market"


class PDukeMTMC(LoadedDataset):
    """P-DukeMTMC-reID: trains on occluded and whole bodies, and tests the one against the other."""

    reader = "p_dukemtmc"


class Folder(LoadedDataset):
    """The user's own images: `root` is their folder or CSV file."""

    reader = "folder"


DATASETS: dict[str, type] = {dataset.reader: dataset for dataset in LoadedDataset.__subclasses__()}
