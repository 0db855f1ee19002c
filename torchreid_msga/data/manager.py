"""The data manager: data sets in, loaders out."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import torch
from torchreid.data import sampler as samplers
from torchreid.data.datamanager import DataManager

from .. import distributed
from ..config import SAMPLER, named_sets
from ..errors import UserError, check_name
from .datasets import Splits, Trained, load_splits
from .images import check_readable
from .loaders import EvalLoader, TrainLoader
from .preprocessing import Preprocessing
from .sampler import IDENTITY_SAMPLERS, build_sampler
from .samples import Camera, ImageBatches, Occlusion, Sample, TrainingBatches, samples_of
from .transforms.views import Augmentation
from .validation import Validation, hold_out

log = logging.getLogger(__name__)

Loaders = dict[str, EvalLoader]  # "query" and "gallery"


class MSGADataManager(DataManager):
    """Stands in for torchreid's `ImageDataManager`, and takes its keywords.

    Args:
        sets: own data sets by name, as `data.sets`. A name may also be given as NAME=PATH.
        small_epochs: see `TrainingBatches`.
        validation: the share of the training identities to hold out; `split_id` chooses them.
        validation_sets: data sets to validate on in place of that share.
        seed: decides the batches and their augmentation. By default, torch's.
        test_only: load no training set.
        cameras: a trained model's cameras. By default, those of the training set.
        trained: whom the starting model has been trained on.
        num_classes: how many identities a resumed run trains on.
        options: the fields of `Augmentation`; and `combineall`, `cuhk03_labeled` and the like.
    """

    data_type = "image"
    sources: list[str]
    targets: list[str]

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
        sets: Mapping[str, Any] | None = None,
        small_epochs: int = 0,
        validation: float = 0.0,
        validation_sets: Sequence[str] = (),
        seed: int | None = None,
        test_only: bool = False,
        cameras: Sequence[Camera] | None = None,
        trained: Trained | None = None,
        num_classes: int | None = None,
        **options: Any,
    ) -> None:
        if k_tfm != 1 or load_train_targets:
            raise UserError(
                "data.k_tfm and data.load_train_targets serve custom engines only. Leave them at 1 and "
                "False; sampler.train_sampler AugmentationTripletSampler gives three views of each image."
            )
        check_name("sampler", train_sampler, samplers.AVAI_SAMPLERS)
        names = [name.lower() for name in ([transforms] if isinstance(transforms, str) else transforms or [])]
        augmentation = {f.name: options.pop(f.name) for f in fields(Augmentation) if f.name in options}
        if train_sampler != SAMPLER:
            augmentation["three_views"] = False
        self.views = Augmentation(**augmentation).views(names)
        mean, std = tuple(norm_mean or Preprocessing.mean), tuple(norm_std or Preprocessing.std)
        self.preprocessing = Preprocessing(height, width, mean, std)
        super().__init__(sources, targets, height, width, names, list(mean), list(std), use_gpu)
        self.device = torch.device("cuda" if self.use_gpu else "cpu")
        self.workers, self.batch_size_test = workers, batch_size_test

        own = dict(sets or {})
        self.sources, self.targets = named_sets(self.sources, own), named_sets(self.targets, own)
        sources, validating = ([], []) if test_only else (self.sources, named_sets(validation_sets, own))
        self.trained = trained or Trained()
        self._load(root, sources, validating, sets=own, split_id=split_id, **options)
        trained_on = [self.splits[name] for name in sources]
        self.cameras = list(_training_cameras(trained_on) if cameras is None else cameras)

        samples = self._joined(trained_on)
        tests = {name: self._test_samples(name) for name in (*self.targets, *validating)}
        check_readable(
            s.path for some in (samples, *(p for t in tests.values() for p in t.values())) for s in some
        )
        must_keep = max(2, batch_size_train // num_instances if train_sampler in IDENTITY_SAMPLERS else 0)
        self.train, held = hold_out(
            samples, 0 if validating else validation, split_id, must_keep, num_classes
        )
        labels = repr([[splits.domain for splits in trained_on], [sample.pid for sample in self.train]])
        self.fingerprint = hashlib.sha256(labels.encode()).hexdigest()[:16]
        self.validation_wanted = bool(validation or validating) and not test_only

        self._log_sets()
        self.train_loader: Any = None
        self.train_loader_t = None
        if not test_only:
            seed = distributed.gather_lists([torch.initial_seed()])[0] if seed is None else seed
            sizes = {"num_instances": num_instances, "num_cams": num_cams, "num_datasets": num_datasets}
            sampler, batch_size = build_sampler(self.train, train_sampler, batch_size_train, **sizes)
            self.train_loader = TrainLoader(
                TrainingBatches(self.train, height, width, seed, self.views, small_epochs),
                sampler,
                self.preprocessing,
                batch_size=batch_size,
                device=self.device,
                workers=workers,
            )
            self._log_training(held, validating)
        loaders = {name: {part: self.eval_loader(s) for part, s in t.items()} for name, t in tests.items()}
        self.validation_loaders: dict[str, Loaders] = {name: loaders[name] for name in validating}
        if held:
            query, gallery = self.eval_loader(held.query, held.occlusions), self.eval_loader(held.gallery)
            self.validation_loaders["occluded"] = {"query": query, "gallery": gallery}
        self.test_loader = {name: loaders[name] for name in self.targets}
        self.test_dataset = {
            name: {part: [sample[:4] for sample in items] for part, items in tests[name].items()}
            for name in self.targets
        }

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

    def _load(self, root: str, sources: list[str], validating: list[str], **options: Any) -> None:
        """The sources come first, so that each test set is checked against all that is trained on."""
        scored = [*self.targets, *validating]
        self.splits: dict[str, Splits] = {}
        for name in dict.fromkeys([*sources, *scored]):
            need = ("train",) * (name in sources) + ("query", "gallery") * (name in scored)
            use = "test" if name not in sources else "both" if name in scored else "train"
            self.splits[name] = load_splits(name, root, need=need, use=use, trained=self.trained, **options)
            if name in sources:
                self.trained = self.trained.plus(self.splits[name])
        for name in dict.fromkeys(scored):
            splits = self.splits[name]
            splits.leak = self.trained.leak_in(splits)
            if name in validating and splits.leak:
                raise UserError(f"'{name}' cannot pick the model, as {splits.leak}. Validate on another set.")
            if name in validating and name in self.targets:
                splits.notes.append("this set also picked model-best, so its scores are a little too high")

    def _test_samples(self, name: str) -> dict[str, list[Sample]]:
        splits = self.splits[name]
        return {
            part: samples_of(splits, getattr(splits, part), self.cameras) for part in ("query", "gallery")
        }

    def _joined(self, sources: list[Splits]) -> list[Sample]:
        """All training images, with no identity or camera number shared between two sources."""
        joined: list[Sample] = []
        for dsetid, splits in enumerate(sources):
            pids = 1 + max((sample.pid for sample in joined), default=-1)
            camids = 1 + max((sample.camid for sample in joined), default=-1)
            joined += [
                sample._replace(pid=sample.pid + pids, camid=sample.camid + camids, dsetid=dsetid)
                for sample in samples_of(splits, splits.train, self.cameras)
            ]
        return joined

    def _log_sets(self) -> None:
        for name, splits in self.splits.items():
            log.info(f"=> Loaded {name}")
            for part in ("train", "query", "gallery"):
                if records := getattr(splits, part):
                    log.info(f"  {part:8} | {len({r.pid for r in records}):5} ids | {len(records):8} images")
            for note in splits.notes:
                log.info(f"  Note: {note}")
            if splits.leak:
                log.warning(f"  Leak: {splits.leak}")

    def _log_training(self, held: Validation | None, validating: list[str]) -> None:
        log.info(
            f"=> Training on {len(self.train)} images of {self.num_train_pids} identities, from "
            f"{self.num_train_cams} cameras, in {self.views.count} view(s) each"
        )
        if validating:
            log.info(f"=> Validating on {', '.join(validating)}")
        elif held:
            people = len({sample.pid for sample in held.gallery})
            log.info(
                f"=> Validating on {people} held-out identities, with {len(held.query)} occluded queries"
            )
        elif self.validation_wanted:
            log.info(
                "=> Too few identities can be held out to validate on, so model-best is the newest epoch"
            )


def _training_cameras(sources: list[Splits]) -> list[Camera]:
    """Only cameras that took a training image get an embedding; no other would be learned."""
    cameras: list[Camera] = []
    for splits in sources:
        seen = {splits.camera_of(record) for record in splits.train}
        cameras += [(splits.domain, name) for name in splits.cameras if name in seen]
    return cameras
