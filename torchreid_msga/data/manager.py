"""The data manager: data sets in, loaders out."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from torchreid.data import sampler as samplers
from torchreid.data.datamanager import DataManager

from ..errors import UserError, check_name
from .datasets import Record, Splits, load_splits
from .hiding import Hiding
from .images import unreadable
from .loaders import EvalLoader, TrainLoader
from .preprocessing import Preprocessing
from .sampler import SAMPLER, check_identity_batches
from .samples import UNKNOWN_CAMERA, ImageBatches, Occlusion, Sample, TrainingBatches
from .validation import Validation, hold_out
from .views import Range, Views

Camera = tuple[str, str]  # (the data set's domain, the camera's name there)
IDENTITY_SAMPLERS = (SAMPLER, "RandomIdentitySampler")


def check_readable(samples: Sequence[Sample]) -> None:
    """Decode every image now, so that a bad file cannot end a run hours from now."""
    if problems := unreadable(sample.path for sample in samples):
        more = f" {len(problems) - 1} more are unreadable: `data check` lists them." if problems[1:] else ""
        raise UserError(problems[0] + more)


class MSGADataManager(DataManager):
    """Stands in for torchreid's `ImageDataManager`, and takes its keywords.

    Args:
        three_views: whether `AugmentationTripletSampler` makes its three views.
        occluded, partial, occluders_without: see `Hiding`.
        small_epochs: see `TrainingBatches`.
        validation: the share of the training identities to hold out; `split_id` chooses them.
        test_only: load no training set.
        cameras: a trained model's cameras. By default, those of the training set.
        dataset_options: `combineall`, `cuhk03_labeled` and the like, for the data sets.
    """

    data_type = "image"

    def __init__(
        self,
        root: str = "",
        sources: str | list[str] | None = None,
        targets: str | list[str] | None = None,
        height: int = 256,
        width: int = 128,
        transforms: str | Sequence[str] | None = "random_flip",
        *,
        k_tfm: int = 1,
        norm_mean: Sequence[float] | None = None,
        norm_std: Sequence[float] | None = None,
        use_gpu: bool = True,
        split_id: int = 0,
        load_train_targets: bool = False,
        batch_size_train: int = 32,
        batch_size_test: int = 32,
        workers: int = 4,
        num_instances: int = 4,
        num_cams: int = 1,
        num_datasets: int = 1,
        train_sampler: str = SAMPLER,
        three_views: bool = True,
        erase_area: Range = Views.erase_area,
        crop_area: Range = Views.crop_area,
        occluded: float = 0.0,
        partial: float = 0.0,
        occluders_without: Sequence[str] = (),
        small_epochs: int = 0,
        validation: float = 0.0,
        seed: int | None = None,
        test_only: bool = False,
        cameras: Sequence[Camera] | None = None,
        **dataset_options: Any,
    ) -> None:
        if k_tfm != 1 or load_train_targets:
            raise UserError(
                "data.k_tfm and data.load_train_targets serve custom engines only. Leave them at 1 and "
                "False; sampler.train_sampler AugmentationTripletSampler gives three views of each image."
            )
        check_name("sampler", train_sampler, samplers.AVAI_SAMPLERS)
        names = [name.lower() for name in ([transforms] if isinstance(transforms, str) else transforms or [])]
        three = three_views and train_sampler == SAMPLER
        self.views = Views(tuple(names), three, erase_area, crop_area)
        self.hiding = Hiding(occluded, partial, tuple(occluders_without))
        mean, std = tuple(norm_mean or Preprocessing.mean), tuple(norm_std or Preprocessing.std)
        self.preprocessing = Preprocessing(height, width, mean, std)
        super().__init__(sources, targets, height, width, names, list(mean), list(std), use_gpu)
        self.device = torch.device("cuda" if self.use_gpu else "cpu")
        self.workers, self.batch_size_test = workers, batch_size_test

        sources = [] if test_only else list(dict.fromkeys(self.sources))
        self.splits: dict[str, Splits] = {}
        for name in dict.fromkeys([*sources, *self.targets]):
            need = ("train",) * (name in sources) + ("query", "gallery") * (name in self.targets)
            self.splits[name] = load_splits(name, root, need=need, split_id=split_id, **dataset_options)
        trained_on = [self.splits[name] for name in sources]
        self.cameras = list(self._training_cameras(trained_on) if cameras is None else cameras)

        samples = self._joined(trained_on)
        tests = {
            name: {part: self._samples(splits, getattr(splits, part)) for part in ("query", "gallery")}
            for name, splits in self.splits.items()
            if name in self.targets
        }
        by_identity = train_sampler in IDENTITY_SAMPLERS
        must_keep = max(2, batch_size_train // num_instances if by_identity else 0)
        self.train, held = hold_out(samples, validation, split_id, must_keep)
        labels = repr([[splits.domain for splits in trained_on], [sample.pid for sample in self.train]])
        self.fingerprint = hashlib.sha256(labels.encode()).hexdigest()[:16]

        self.train_loader: Any = None
        self.train_loader_t = None
        if not test_only:
            seed = torch.initial_seed() if seed is None else seed
            sizes = {"num_instances": num_instances, "num_cams": num_cams, "num_datasets": num_datasets}
            donors = bool("random_patch" in names or self.hiding)
            self.train_loader = TrainLoader(
                TrainingBatches(self.train, height, width, seed, donors, small_epochs),
                self._sampler(train_sampler, batch_size_train, sizes),
                self.views,
                self.preprocessing,
                self.hiding,
                batch_size=batch_size_train,
                device=self.device,
                workers=workers,
            )
        self.validation_loader = held and {
            "query": self.eval_loader(held.query, held.occlusions),
            "gallery": self.eval_loader(held.gallery),
        }
        self.test_loader = {
            name: {part: self.eval_loader(items) for part, items in parts.items()}
            for name, parts in tests.items()
        }
        self.test_dataset = {
            name: {part: [sample[:4] for sample in items] for part, items in parts.items()}
            for name, parts in tests.items()
        }
        check_readable(samples + [s for parts in tests.values() for part in parts.values() for s in part])
        self._print_summary(held, wanted_validation=validation > 0 and not test_only)

    @property
    def num_train_pids(self) -> int:
        return len({sample.pid for sample in self.train})

    @property
    def num_train_cams(self) -> int:
        return len(self.cameras)

    def eval_loader(self, samples: Sequence[Sample], occlusions: Sequence[Occlusion] = ()) -> EvalLoader:
        return EvalLoader(
            ImageBatches(samples, self.height, self.width, occlusions),
            self.preprocessing,
            batch_size=self.batch_size_test,
            device=self.device,
            workers=self.workers,
        )

    @staticmethod
    def _training_cameras(sources: list[Splits]) -> list[Camera]:
        """Only cameras that took a training image get an embedding; no other would be learned."""
        cameras: list[Camera] = []
        for splits in sources:
            seen = {splits.camera_of(record) for record in splits.train}
            cameras += [(splits.domain, name) for name in splits.cameras if name in seen]
        return cameras

    def _samples(self, splits: Splits, records: list[Record]) -> list[Sample]:
        known = {name: i for i, (domain, name) in enumerate(self.cameras) if domain == splits.domain}
        return [Sample(*r, 0, known.get(splits.camera_of(r) or "", UNKNOWN_CAMERA)) for r in records]

    def _joined(self, sources: list[Splits]) -> list[Sample]:
        """All training images, with no identity or camera number shared between two sources."""
        joined: list[Sample] = []
        for dsetid, splits in enumerate(sources):
            pids = 1 + max((sample.pid for sample in joined), default=-1)
            camids = 1 + max((sample.camid for sample in joined), default=-1)
            joined += [
                sample._replace(pid=sample.pid + pids, camid=sample.camid + camids, dsetid=dsetid)
                for sample in self._samples(splits, splits.train)
            ]
        return joined

    def _sampler(self, name: str, batch_size: int, sizes: dict[str, int]) -> torch.utils.data.Sampler:
        if self.num_train_pids < 2:
            raise UserError(
                f"The training split of {self.sources} holds one identity. Add at least one more."
            )
        if batch_size > len(self.train):
            raise UserError(
                f"train.batch_size {batch_size} is more than the {len(self.train)} training images. Lower it."
            )
        if name in IDENTITY_SAMPLERS:
            check_identity_batches(self.num_train_pids, batch_size, sizes["num_instances"])
        try:
            return samplers.build_train_sampler(self.train, name, batch_size=batch_size, **sizes)
        except (AssertionError, ValueError) as error:
            raise UserError(
                f"{name} cannot fill train.batch_size {batch_size} evenly from this data. "
                "Change it, sampler.num_cams or sampler.num_datasets."
            ) from error

    def _print_summary(self, held: Validation | None, wanted_validation: bool) -> None:
        for name, splits in self.splits.items():
            print(f"=> Loaded {name}")
            for part in ("train", "query", "gallery"):
                if records := getattr(splits, part):
                    print(f"  {part:8} | {len({r.pid for r in records}):5} ids | {len(records):8} images")
            for note in splits.notes:
                print(f"  Note: {note}")
        if self.train_loader is not None:
            print(
                f"=> Training on {len(self.train)} images of {self.num_train_pids} identities, from "
                f"{self.num_train_cams} cameras, in {self.views.count} view(s) each"
            )
        if held:
            people = len({sample.pid for sample in held.gallery})
            print(f"=> Validating on {people} held-out identities, with {len(held.query)} occluded queries")
        elif wanted_validation:
            print("=> Too few identities to hold any out: no validation, and so no model-best.pth.tar")
