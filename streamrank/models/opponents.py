"""A fit in which each entity's prior is centred on the mean of those opponents that are of like strength."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array, eye_array

from streamrank.arrays import Floats, Ints, grouped, maxima, ramp, ratios, sums
from streamrank.models.laplace import Laplace
from streamrank.models.newton import Mode, climb
from streamrank.models.posterior import LinearMap, Posterior

# Of a strength about the mean of its opponents, before any vote.
_EXPECTED_VARIANCE = 0.5
# Of the gap between opponents. It keeps the scale finite when the stronger always wins.
_GAP_VARIANCE = 5.0**2
_MOST_MEETINGS = 20
# A gap is wide from this many times the geometric mean of its group's gaps.
_WIDE = 5.0
# Wide gaps are heeded over this range of their share in the sum of all squared gaps. Chance gives a few.
_WIDE_SHARE = (0.15, 0.35)
# Ranges over which an entity becomes a baseline: of the share of its component that it met; and of its
# opponents, over those of the mean entity.
_BASELINE_SHARE, _BASELINE_EXCESS = (0.2, 0.4), (1.5, 2.5)
# Refits go on while some nearness changes by this much, and strengths move by this share of their spread.
_REFITS, _LEAST_CHANGE, _LEAST_MOVE = 4, 0.1, 0.05


def relative_to_opponents(posterior: Posterior, met: csr_array, mode: Mode) -> Laplace:
    """Climbs from `mode`, and again while that shows more opponents to be far apart.

    A game against a distant baseline would otherwise pull a whole ladder toward it.
    """
    pairs, selective = posterior.pairs, selectivity(posterior, met).take(posterior.entity)
    assert pairs is not None
    nearness, with_prior = np.ones(len(pairs)), _priors(posterior, met)
    usual = pairs.total * (selective.take(pairs.first) * selective.take(pairs.second)).clip(1e-6)
    mode.last_move[:] = np.inf
    climb(relative := with_prior(nearness), mode)
    changed = np.ones(posterior.groups, bool)
    for _ in range(_REFITS):
        found, before = _nearness(posterior, mode, usual), posterior.centred(mode.x[: posterior.entities])
        changed &= maxima(posterior.pair_group, abs(found - nearness), posterior.groups) > _LEAST_CHANGE
        if not changed.any():
            break
        nearness = np.where(changed[posterior.pair_group], found, nearness)
        relative, part = with_prior(nearness), mode.only(posterior, changed)
        part.last_move[:] = np.inf
        climb(relative.only(changed), part)
        mode.move(posterior, changed, part)
        moved = posterior.centred(mode.x[: posterior.entities]) - before
        changed &= posterior.group_means(moved**2) > _LEAST_MOVE**2 * posterior.group_means(before**2)
    return Laplace(relative, mode)


def meetings(posterior: Posterior, of_pairs: Floats | None = None) -> csr_array:
    """The weight with which each two entities met, each pair once; or the sums of other values."""
    pairs, shape = posterior.pairs, (posterior.entities,) * 2
    assert pairs is not None
    values = pairs.total if of_pairs is None else of_pairs
    if posterior.design.matrix is None:
        return csr_array((values, pairs.links.indices, pairs.links.indptr), shape)
    return csr_array((values, (posterior.entity[pairs.first], posterior.entity[pairs.second])), shape)


def opponents_in(met: csr_array) -> Ints:
    """How many each entity has."""
    opponents: Ints = np.diff(met.indptr)
    np.add.at(opponents, met.indices, opponents.dtype.type(1))
    return opponents


def selectivity(posterior: Posterior, met: csr_array) -> Floats:
    """For each entity: 1, or down to 0 for a baseline, which meets entities whatever their strength."""
    opponents = opponents_in(met).astype(float)
    usual = posterior.group_means(opponents)[posterior.entity_group]
    is_busy = ramp(opponents / posterior.component_size, _BASELINE_SHARE)
    return 1 - is_busy * ramp(ratios(opponents, usual), _BASELINE_EXCESS)


def _nearness(posterior: Posterior, mode: Mode, usual: Floats) -> Floats:
    """For each pair: 1, or for a wide gap, the share of it that is not wide.

    `usual` is each pair's weight in the mean of the gaps.
    """
    pairs, group, groups = posterior.pairs, posterior.pair_group, posterior.groups
    assert pairs is not None
    strength = mode.x.take(posterior.entity)
    gap = abs(strength.take(pairs.first) - strength.take(pairs.second)) + 0.01

    def mean(values: Floats, weight: Floats) -> Floats:
        return ratios(sums(group, weight * values, groups), sums(group, weight, groups))

    nearness = (_WIDE * np.exp(mean(np.log(gap), usual)).take(group) / gap).clip(max=1)
    share = mean(1 - nearness**2, pairs.total.clip(max=_MOST_MEETINGS) * gap**2)
    heeded: Floats = nearness ** ramp(share, _WIDE_SHARE).take(group)
    return heeded


def _priors(posterior: Posterior, met: csr_array) -> Callable[[Floats], Posterior]:
    """From each pair's nearness to a posterior, which shares these pairs and sets their springs."""
    # It takes much of SciPy, which few boards need.
    from streamrank.models.rungs import Rungs

    pairs, opponents, rungs = posterior.pairs, opponents_in(met), Rungs.of(met + met.T)
    assert pairs is not None
    first, second = posterior.entity.take(pairs.first), posterior.entity.take(pairs.second)
    shares = 1 / opponents[first] + 1 / opponents[second]
    alike: Ints | int = 1
    if posterior.design.matrix is not None:
        # Two entities have one gap, however many effects they met under.
        gap = grouped(first * posterior.entities + second, posterior.entities**2)[1]
        alike = np.bincount(gap)[gap]

    def with_prior(nearness: Floats) -> Posterior:
        near = meetings(posterior, pairs.total * nearness**3).data / met.data
        # Each opponent counts at least once, or a group tied to the rest by faded votes would float away.
        heeded = csr_array((met.data.clip(1, _MOST_MEETINGS) * near, met.indices, met.indptr), met.shape)
        heeded = heeded + heeded.T
        games = heeded.sum(1)
        surprise = eye_array(posterior.entities) - diags_array(ratios(np.ones(len(games)), games)) @ heeded
        if posterior.innovation.matrix is not None:
            surprise = surprise @ posterior.innovation.matrix
        pairs.spring = nearness**2 * shares / (2 * _GAP_VARIANCE) / alike
        return replace(
            posterior,
            # Sorted, or the order of its sums would depend on the boards beside it.
            innovation=LinearMap(csr_array(surprise).sorted_indices()),
            expected_variance=np.full(posterior.groups, _EXPECTED_VARIANCE),
            rungs=rungs,
        )

    return with_prior
