"""Which gallery images show a query's person, found without a query-by-gallery table."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError
from .inputs import Array

_MAX_PAIRS = 1 << 21  # same-person pairs at a time, which bounds memory when identities are few

Moments = tuple[Array, Array]  # of the queries and of the gallery; NaN where unknown


def are_near(first: Any, second: Any) -> Any:
    """Whether two moments are less than 1 apart, by more than rounding."""
    return abs(first - second) < 1 - 1e-9


class Block(NamedTuple):
    """The distances of B queries, with those to their own person picked out and padded to M."""

    distances: Tensor  # [B, G]
    own: Tensor  # [B, M], infinite where padded
    is_match: Tensor  # [B, M]: the same person from another camera. The rest of `own` is junk


class Labels:
    """Identities and cameras of the queries and the gallery, as any values that sort.

    With `moments`, a query's person at nearly its moment is junk too.
    """

    def __init__(
        self,
        q_pids: Array,
        g_pids: Array,
        q_camids: Array,
        g_camids: Array,
        shape: tuple[int, ...],
        device: torch.device,
        moments: Moments | None = None,
    ) -> None:
        if 0 in shape:
            raise UserError(f"Cannot score {shape[0]} queries against {shape[1]} gallery images. Give both.")
        q_ids, g_ids = _encode("pids", q_pids, g_pids, shape, device)
        self._q_cameras, self._g_cameras = _encode("camids", q_camids, g_camids, shape, device)
        self._moments = moments and [
            torch.as_tensor(side, dtype=torch.float64, device=device) for side in moments
        ]
        sorted_ids, self._by_identity = g_ids.sort()
        self._first = torch.searchsorted(sorted_ids, q_ids)
        self._count = torch.searchsorted(sorted_ids, q_ids, right=True) - self._first

    def blocks(self, distances: Iterable[Tensor]) -> Iterator[Block]:
        """Label consecutive row blocks of the distance matrix."""
        size = max(1, _MAX_PAIRS // max(1, int(self._count.max())))
        start = 0
        for part in (part for rows in distances for part in rows.split(size)):
            queries = slice(start, start + len(part))
            start = queries.stop
            count = self._count[queries, None]
            slots = torch.arange(max(1, int(count.max())), device=part.device)
            is_own = slots < count
            columns = self._by_identity[(self._first[queries, None] + slots) * is_own]
            is_match = is_own & (self._g_cameras[columns] != self._q_cameras[queries, None])
            if self._moments:
                is_match &= ~are_near(self._moments[0][queries, None], self._moments[1][columns])
            yield Block(part, part.gather(1, columns).where(is_own, torch.inf), is_match)


def no_match_error() -> UserError:
    """The error for labels under which nothing can be scored."""
    return UserError(
        "No query has a match: a gallery image of the same identity from another camera. "
        "Check that both sides share identities. Without cameras, give queries 0 and the gallery 1."
    )


def _encode(
    name: str, query: Array, gallery: Array, shape: tuple[int, ...], device: torch.device
) -> tuple[Tensor, ...]:
    """Number the labels of both sides alike, and return those of the queries and of the gallery."""
    sides = [np.asarray(side.cpu() if isinstance(side, Tensor) else side) for side in (query, gallery)]
    for prefix, side, length in zip("qg", sides, shape):
        if side.shape != (length,):
            raise UserError(
                f"{prefix}_{name} has shape {side.shape}. Give one for each of the {length} images."
            )
    codes = np.unique(np.concatenate(sides), return_inverse=True)[1]
    return torch.from_numpy(codes).to(device).split(list(shape))
