"""The steps of a run, in order: those that all views share, then each view's own."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from ...config import DEFAULTS
from ...errors import UserError, check_name
from ..occluder_files import read_occluders
from .batch import ImageBatch, Step
from .framing import RandomFraming
from .occlusion import RandomOcclusion
from .photometric import ColourChange, SharpnessChange
from .standard import TRANSFORMS, CroppedView, ErasedView


@dataclass(frozen=True)
class Views:
    """Makes `count` views of each source image, for a whole batch on the model's device.

    Attributes:
        donors: whether a step cuts from other training images.
        targets: whether the views carry visibility masks, which are of use only with occlusion or crops.
    """

    shared: tuple[Step, ...] = ()
    own: tuple[tuple[Step, ...], ...] = ((),)
    donors: bool = False
    targets: bool = False

    @property
    def count(self) -> int:
        return len(self.own)

    @property
    def num_draws(self) -> int:
        return sum(step.num_draws for steps in (self.shared, *self.own) for step in steps)

    def __call__(self, images: Tensor, draws: Tensor, donors: Tensor | None = None) -> list[ImageBatch]:
        """From bytes [B, 3, H, W] and uniform `draws` [B, num_draws]."""
        used = 0

        def run(steps: Sequence[Step], batch: ImageBatch) -> ImageBatch:
            nonlocal used
            for step in steps:
                batch = step(batch, draws[:, used : used + step.num_draws])
                used += step.num_draws
            return batch

        source = run(self.shared, ImageBatch.of(images, donors, track=self.targets))
        return [run(steps, source) for steps in self.own]


@dataclass(frozen=True)
class Augmentation:
    """The `msga` keys of these names. The config schema describes them."""

    three_views: bool = DEFAULTS["msga.three_views"]
    erase_area: Sequence[float] = tuple(DEFAULTS["msga.erase_area"])
    crop_area: Sequence[float] = tuple(DEFAULTS["msga.crop_area"])
    occluded: float = 0.0
    partial: float = 0.0
    harmless: float = 0.0
    occluding_people: float = DEFAULTS["msga.occluding_people"]
    occluder_files: Sequence[str] = ()
    occluders_without: Sequence[str] = ()
    colour_change: float = 0.0
    sharpness_change: float = 0.0

    def views(self, transforms: Sequence[str] = ()) -> Views:
        """torchreid's `transforms`; the first view's framing and occlusion; and last the camera's changes,
        so that an occluder and what lies behind it look like one photo."""
        for name in transforms:
            check_name("transform", name, TRANSFORMS)
        own: list[list[Step]] = [[]]
        if self.occluded or self.partial:
            own[0].append(RandomFraming(self.partial))
        if occludes := bool(self.occluded or self.harmless):
            kinds = tuple(self.occluders_without), read_occluders(self.occluder_files)
            own[0].append(RandomOcclusion(self.occluded, self.occluding_people, self.harmless, *kinds))
        if self.three_views:
            own += [[ErasedView(self._area("erase_area"))], [CroppedView(self._area("crop_area"))]]
        camera = [
            step
            for step in (ColourChange(self.colour_change), SharpnessChange(self.sharpness_change))
            if step.share
        ]
        return Views(
            tuple(step for name, step in TRANSFORMS.items() if name in transforms),
            tuple((*steps, *camera) for steps in own),
            donors=occludes or "random_patch" in transforms,
            targets=bool(self.occluded or self.partial),
        )

    def _area(self, key: str) -> tuple[float, float]:
        least, most = getattr(self, key)
        if least > most:
            raise UserError(f"msga.{key} must be [least, most], not {[least, most]}.")
        return least, most
