"""Seeded people for the metrics' tests."""

import numpy as np
import pytest

import torchreid_msga  # noqa: F401  (gives both distributions of torchreid the same module names)


@pytest.fixture
def people():
    """Return a maker of (query, gallery, (q_pids, g_pids, q_camids, g_camids)).

    Features cluster by identity. With three cameras, a third of a person's images are junk.
    """

    def make(seed, queries=40, gallery=300, identities=12, noise=1.0):
        rng = np.random.default_rng(seed)
        centres = rng.normal(size=(identities, 16))
        pids, camids = (
            rng.integers(identities, size=queries + gallery),
            rng.integers(3, size=queries + gallery),
        )
        pids[queries], camids[queries] = pids[0], camids[0] + 1  # at least one match
        features = (centres[pids] + noise * rng.normal(size=(len(pids), 16))).astype(np.float32)
        labels = (pids[:queries], pids[queries:], camids[:queries], camids[queries:])
        return features[:queries], features[queries:], labels

    return make
