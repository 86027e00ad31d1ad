"""The variance of each strength about the mean of its component, from a posterior's Hessian."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array

from streamrank.arrays import Floats, Ints, places_in
from streamrank.models.likelihood import table
from streamrank.models.newton import Mode, solve
from streamrank.models.posterior import Posterior

# A group's Hessian is inverted if it is this small, unless it would take too many steps to write out.
DENSE_LIMIT, _ALWAYS_DENSE, _DENSE_WORK = 500, 64, 3e8
_CELLS_AT_ONCE, _FEW_COLUMNS = 1 << 21, 32
# Sampling goes on until the variances are typically within this share, or the work or the samples run out.
_ACCURACY, _SAMPLED_WORK, _FEWEST_SAMPLES, _MOST_SAMPLES = 0.02, 2e7, 16, 128
_SIGNS_OF_OCTET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1


def variances(posterior: Posterior, mode: Mode) -> Floats:
    """An entity alone in its component has the variance of its prior."""
    sizes = np.bincount(posterior.group, minlength=posterior.groups)
    is_dense = (sizes <= _ALWAYS_DENSE) | ((sizes <= DENSE_LIMIT) & (sizes * posterior.work <= _DENSE_WORK))
    # Small groups of like size are taken together, and each large one alone.
    batch = np.where(is_dense, -np.log2(sizes.clip(32) - 1).astype(int), np.arange(len(sizes)))
    variance = np.empty(posterior.entities)
    for groups, part, at in mode.apart(posterior, batch):
        at.gradient(part)
        variance[groups[posterior.entity_group]] = (
            _inverted(part) if is_dense[groups].all() else _sampled(part)
        )
    return np.where(posterior.component_size > 1, variance, mode.prior_variance[posterior.entity_group])


def _inverted(posterior: Posterior) -> Floats:
    group = posterior.group
    sizes, place = np.bincount(group), places_in(group, posterior.groups)
    rows = _hessians(posterior, place, int(sizes.max()))
    component = np.append(posterior.component, -1 - np.arange(len(group) - posterior.entities))
    variance = np.empty(len(group))
    by_group = group.argsort(kind="stable")
    for size in np.unique(sizes).tolist():
        members = by_group[sizes[group[by_group]] == size].reshape(-1, size)
        variance[members] = _centred_inverse(
            rows[members, :size], component[members], posterior.prior_diagonal[members]
        )
    return variance[: posterior.entities]


def _hessians(posterior: Posterior, place: Ints, size: int) -> Floats:
    """Each parameter's row of its group's Hessian. Groups share none, so one product serves them all."""
    # Lists would fill a sparse product in, and for a few columns it costs more than it saves.
    if size > _FEW_COLUMNS and not posterior.choices:
        return np.asarray(csr_array(posterior.times(table(np.ones(len(place), int), place, size))).toarray())
    at_once = max(_CELLS_AT_ONCE // max(len(posterior.entity), len(place)), 1)
    pieces = (
        place[:, None] == np.arange(start, min(start + at_once, size)) for start in range(0, size, at_once)
    )
    return np.hstack([posterior.times(columns.astype(float)) for columns in pieces])


def _centred_inverse(hessians: Floats, component: Ints, prior_precision: Floats) -> Floats:
    together = 1.0 * (component[:, :, None] == component[:, None, :])
    total = partial(np.einsum, "gij,gj->gi", together)
    size = total(np.ones(component.shape))
    # Holding each component's mean changes no difference within it, and a prior need not hold it.
    hessians += together * (total(prior_precision) * (size > 1) / size**2)[:, :, None]
    # The slight excess keeps a Hessian invertible under huge weights.
    hessians.reshape(len(hessians), -1)[:, :: hessians.shape[1] + 1] *= 1 + 1e-13
    covariance = np.linalg.inv(hessians)
    with_mean = np.einsum("gij,gij->gi", covariance, together) / size
    variance: Floats = abs(covariance.diagonal(0, 1, 2) - 2 * with_mean + total(with_mean) / size)
    return variance


def _sampled(posterior: Posterior) -> Floats:
    """The variance given the others is exact, and only the rest is sampled.

    Siden, Lindgren, Bolin and Villani 2018, "Efficient covariance approximations for large sparse
    precision matrices", call this Rao-Blackwellised Monte Carlo.
    """
    entities, bits = slice(posterior.entities), np.random.PCG64(0)
    share = 1 - 1 / posterior.component_size
    own = share / posterior.diagonal[entities]
    most = np.clip(_SAMPLED_WORK // posterior.work[0], _FEWEST_SAMPLES, _MOST_SAMPLES)
    squares, samples, more = np.zeros(posterior.entities), 0, 4
    while more > 0:
        noise = posterior.noise(partial(_random_signs, bits, more))
        pulls = np.column_stack(list(map(posterior.without_shifts, noise.T)))
        drawn = posterior.centred(solve(posterior, pulls, 1e-3)[0][entities])
        squares += ((drawn - own[:, None] * noise[entities]) ** 2).sum(1)
        samples += more
        variance: Floats = own * share + squares / samples
        wanted = 2 * np.mean((squares / samples / variance.clip(1e-300)) ** 2) / _ACCURACY**2
        more = int(min(wanted, most, samples + 32)) - samples
    return variance


def _random_signs(bits: np.random.PCG64, columns: int, rows: int) -> Floats:
    """-1 or 1 each. The raw bits of a seeded PCG64 never change."""
    octets = bits.random_raw(rows * columns // 64 + 1).astype("<u8").view(np.uint8)
    return _SIGNS_OF_OCTET.take(octets, axis=0).ravel()[: rows * columns].reshape(rows, columns)
