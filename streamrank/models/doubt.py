"""How sure a fit is about the order."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.special import ndtr

from streamrank.arrays import Floats, Ints
from streamrank.models.bradley_terry import Fit

_MOST_PAIRS = 50_000


def chance_better(fit: Fit, first: Ints, second: Ints, covariance: Floats | None = None) -> Floats:
    """The chance that each of `first` is truly stronger than its `second`.

    `covariance` is that of each pair's errors, where the caller knows it.
    """
    size = fit.component_size
    # Undoes the centring, which makes the errors of one component cancel.
    own = fit.variance * size / np.maximum(size - 1, 1)
    # Between components, only the prior says where each one's mean lies.
    of_mean = fit.width2 / size * (size > 1)
    apart = fit.component[first] != fit.component[second]
    variance = own[first] + own[second] + apart * (of_mean[first] + of_mean[second])
    if covariance is not None:
        separate = fit.variance[first] + fit.variance[second]
        # Sampled variances are too rough to leave less than this after the subtraction.
        variance = np.where(apart, variance, np.maximum(separate - 2 * covariance, 0.05 * separate))
    chance: Floats = ndtr((fit.strength[first] - fit.strength[second]) / np.sqrt(variance + 1e-18))
    return chance


def doubt(fit: Fit, order: Sequence[int]) -> float:
    """The expected share of pairs that `order`, best first, has the wrong way round."""
    if len(order) < 2:
        return 0.0
    above, below = _pairs_of_places(len(order))
    ranked = np.array(order)
    return float(chance_better(fit, ranked[below], ranked[above]).sum()) / len(above)


@lru_cache(maxsize=64)
def _pairs_of_places(count: int) -> tuple[Ints, Ints]:
    """All of them, or a fixed sample on a large board."""
    if count * (count - 1) // 2 <= _MOST_PAIRS:
        above, below = np.triu_indices(count, 1)
        return above, below
    bits = np.random.PCG64(0).random_raw((2, _MOST_PAIRS))
    one = (bits[0] % np.uint64(count)).astype(np.int64)
    other = (one + 1 + (bits[1] % np.uint64(count - 1)).astype(np.int64)) % count
    return np.minimum(one, other), np.maximum(one, other)
