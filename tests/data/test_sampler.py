from collections import Counter

import numpy as np
import pytest

from torchreid_msga import AugmentationTripletSampler, UserError


def data(counts):
    return [
        (f"{pid}_{shot}.jpg", 10 * pid + 1, 0, 0) for pid, count in enumerate(counts) for shot in range(count)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_batches_are_p_identities_by_k_images_and_the_length_is_exact(seed):
    rng = np.random.default_rng(seed)
    p, k = rng.integers(1, 6, size=2)
    items = data(rng.geometric(rng.choice([0.03, 0.3]), size=p + rng.integers(12)))
    sampler = AugmentationTripletSampler(items, p * k, k, seed)
    for _ in range(3):
        order = list(sampler)
        assert len(order) == len(sampler) > 0
        for batch in np.reshape(order, (-1, p * k)):
            assert list(Counter(items[index][1] for index in batch).values()) == [k] * p


def test_an_epoch_sees_each_image_once_when_it_can():
    assert sorted(AugmentationTripletSampler(data([8, 4, 4, 12, 4]), 8, 4)) == list(range(32))


def test_the_order_is_a_function_of_seed_and_epoch():
    first, second, other = (AugmentationTripletSampler(data([9] * 20), 16, 4, seed) for seed in (1, 1, 2))
    epochs = [list(first), list(first)]
    second.set_epoch(1)
    assert list(second) == epochs[1] != epochs[0] != list(other)


@pytest.mark.parametrize(("batch_size", "mention"), [(10, "multiple"), (16, "4 identities")])
def test_impossible_batches_are_refused(batch_size, mention):
    with pytest.raises(UserError, match=mention):
        AugmentationTripletSampler(data([8, 8, 8]), batch_size, 4)
