"""How sure estimates are about the order."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from streamrank.arrays import Floats, Ints, starts_of, sums

_MOST_PAIRS = 50_000


class Beliefs(NamedTuple):
    """One item an entity, as in a `Fit`."""

    strength: Floats
    variance: Floats
    prior_variance: Floats
    component: Ints
    component_size: Ints


def chance_better(beliefs: Beliefs, first: Ints, second: Ints) -> Floats:
    """The chance that each of `first` is truly stronger than its `second`, were their errors unrelated."""
    strength, variance, prior_variance, component, size = beliefs
    # Undoes the centring, which makes the errors of one component cancel.
    own = variance * size / np.maximum(size - 1, 1)
    # Between components, only the prior says where each one's mean lies.
    of_mean = prior_variance / size * (size > 1)
    variance = own.take(first) + own.take(second) + 1e-18
    if len(apart := np.flatnonzero(component.take(first) != component.take(second))):
        variance[apart] += of_mean[first[apart]] + of_mean[second[apart]]
    chance: Floats = ndtr((strength.take(first) - strength.take(second)) / np.sqrt(variance))
    return chance


def doubt(beliefs: Beliefs, sizes: Ints) -> Floats:
    """For each board, the expected share of pairs in the wrong order. Each has its entities best first."""
    pairs = list(map(_pairs_of_places, sizes.tolist()))
    counts = np.array([each.shape[1] for each in pairs])
    above, below = np.concatenate(pairs, axis=1) + starts_of(sizes).repeat(counts)
    wrong = sums(np.arange(len(sizes)).repeat(counts), chance_better(beliefs, below, above), len(sizes))
    shares: Floats = wrong / counts.clip(1)
    return shares


@lru_cache(maxsize=64)
def _pairs_of_places(count: int) -> Ints:
    """All of them, or a fixed sample on a large board."""
    if count * (count - 1) // 2 <= _MOST_PAIRS:
        return np.array(np.triu_indices(count, 1))
    bits = np.random.PCG64(0).random_raw((2, _MOST_PAIRS))
    one = (bits[0] % np.uint64(count)).astype(np.int64)
    other = (one + 1 + (bits[1] % np.uint64(count - 1)).astype(np.int64)) % count
    return np.array([np.minimum(one, other), np.maximum(one, other)])
