"""Embedding a seeded sample of a test set again, for what the evaluation's own features cannot tell."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data.loaders import EvalLoader
from ..data.preprocessing import Preprocessing
from ..data.samples import ImageBatches, Occlusion, Sample
from ..engine.evaluation import Evaluation
from ..runtime import Runtime

SEED = 0
BATCH_SIZE = 64


def embed(
    runtime: Runtime,
    preprocessing: Preprocessing,
    samples: Sequence[Sample],
    occlusions: Sequence[Occlusion] = (),
) -> Tensor:
    """Features [N, D], all computed by the calling rank."""
    images = ImageBatches(samples, preprocessing.height, preprocessing.width, occlusions)
    loader = EvalLoader(images, preprocessing, batch_size=BATCH_SIZE, device=runtime.device, sharded=False)
    return torch.cat(runtime.extract(loader))


def some_of(items: np.ndarray, most: int) -> list[int]:
    """Up to `most` of the items, in order and the same every time."""
    return sorted(np.random.default_rng(SEED).permutation(items)[:most].tolist())


def scored_queries(evaluation: Evaluation, most: int) -> list[int]:
    """Up to `most` of the queries that have a match. The choice does not depend on the model."""
    return some_of(np.flatnonzero(np.isfinite(evaluation.scores.ap)), most)
