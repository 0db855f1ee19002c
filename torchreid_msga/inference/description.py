"""What an `Extractor` knows of each image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

LEAST_WEIGHT = 0.01


@dataclass(frozen=True)
class Description:
    """One row for each of N images or boxes.

    Attributes:
        features: [N, D], of unit length.
        part_visibility: [N, parts], from 0 to 1 and from the head down. None if the model lacks it.
        valid: [N]; false for a box that covers no part of its frame, whose rows are all zero.
        parts: how many parts the model has.
    """

    features: np.ndarray
    part_visibility: np.ndarray | None
    valid: np.ndarray
    parts: int = 0

    def __len__(self) -> int:
        return len(self.features)

    @property
    def visibility(self) -> np.ndarray | None:
        """[N]: the share of the person that is in sight."""
        return None if self.part_visibility is None else self.part_visibility.mean(axis=1)

    @property
    def part_features(self) -> np.ndarray | None:
        """[N, parts, D / (1 + parts)], each of unit length. None if the model has no parts."""
        return self._nodes()[:, 1:] * (1 + self.parts) ** 0.5 if self.parts else None

    def _nodes(self) -> np.ndarray:
        return self.features.reshape(len(self), 1 + self.parts, self.features.shape[1] // (1 + self.parts))

    def pooled(self, weights: np.ndarray | None = None) -> np.ndarray:
        """One feature [D] for images of one person. Each part comes from the images that show it.

        `weights` [N] from 0 to 1 are any further knowledge of how clear each image is.
        """
        nodes = (
            self._nodes() if weights is None else self._nodes() * (LEAST_WEIGHT + weights[:, None, None] ** 2)
        )
        if self.part_visibility is not None:
            shares = np.c_[self.part_visibility.mean(axis=1), self.part_visibility]
            nodes = nodes * (LEAST_WEIGHT + shares[..., None] ** 2)
        sums = nodes.sum(axis=0)
        units = sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)
        return (units.ravel() / len(units) ** 0.5).astype(np.float32)

    def __getitem__(self, rows: np.ndarray | slice) -> "Description":
        shares = None if self.part_visibility is None else self.part_visibility[rows]
        return Description(self.features[rows], shares, self.valid[rows], self.parts)

    def spread(self, valid: np.ndarray) -> "Description":
        """These rows at the places where `valid` is true, among rows of zeros."""

        def placed(values: np.ndarray) -> np.ndarray:
            full = np.zeros((len(valid), *values.shape[1:]), values.dtype)
            full[valid] = values
            return full

        shares = None if self.part_visibility is None else placed(self.part_visibility)
        return Description(placed(self.features), shares, valid, self.parts)

    @staticmethod
    def join(some: Sequence["Description"]) -> "Description":
        shares = [one.part_visibility for one in some if one.part_visibility is not None]
        return replace(
            some[0],
            features=np.concatenate([one.features for one in some]),
            part_visibility=np.concatenate(shares) if shares else None,
            valid=np.concatenate([one.valid for one in some]),
        )
