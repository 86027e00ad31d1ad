"""Who beat whom within each observation. Entities are given as the observations' sides."""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, constant, scrambled, spans, starts_of
from streamrank.models.observations import COMPARISON, ORDERING, PICK, Observations

# A long list has quadratically many pairs. Each of its entities meets at most this many evenly spaced
# others, or its share of them all, so that the cost stays linear.
_MOST_RIVALS = 24


class Duels(NamedTuple):
    """One item a pair of sides."""

    observation: Ints
    first: Ints
    second: Ints
    # The first's share of the win.
    score: Floats
    # As a share of the observation's weight.
    weight: Floats


class Picks(NamedTuple):
    """One item a pick, which beat the sides of its list that are worth less."""

    observation: Ints
    picked: Ints
    weight: Floats
    rival_counts: Ints
    # Those of one pick after those of another.
    rivals: Ints


def duels(observations: Observations, *, with_picks: bool = True) -> Duels:
    """The comparisons, then the orderings and the picks broken into pairs.

    Without `with_picks`, only the picks out of two are among them.
    """
    compared = np.flatnonzero(observations.kind == COMPARISON)
    first = observations.starts.take(compared)
    found = Duels(compared, first, first + 1, observations.outcome.take(first), constant(1.0, len(first)))
    if len(compared) == len(observations):
        return found
    picked = broken(picks(observations, 2, None if with_picks else 2))
    return Duels._make(map(np.concatenate, zip(found, _of_orderings(observations), picked, strict=True)))


def broken(some: Picks, wanted: Mask | None = None) -> Duels:
    """Each wanted pick as a win over each of its rivals."""
    each, rivals = np.arange(len(some.picked)).repeat(some.rival_counts), some.rivals
    if wanted is not None:
        each, rivals = each[kept := wanted.take(each)], rivals[kept]
    # At this weight, the pairs of a pick among equals hold as much information as the pick.
    weight = (some.weight * 2 / (some.rival_counts + 1))[each]
    return Duels(some.observation[each], some.picked[each], rivals, np.ones(len(each)), weight)


def picks(observations: Observations, shortest: int, longest: int | None = None) -> Picks:
    sizes, worth = observations.sizes, observations.outcome
    wanted = (observations.kind == PICK) & (sizes >= shortest) & (sizes <= (longest or sizes))
    if not wanted.any():
        none = np.zeros(0, np.int64)
        return Picks(none, none, np.zeros(0), none, none)
    wanted = observations.per_side(wanted & observations.decides)
    picked, beaten = np.flatnonzero(wanted & (worth > 0)), np.flatnonzero(wanted & (worth == 0))
    observation = observations.starts.searchsorted(picked, "right") - 1
    if (levels := np.unique(worth[picked])).size > 1:
        # A purchase also beats a click, so each list is put in order of worth.
        beaten = np.flatnonzero(wanted)
        keys = (observations.starts.searchsorted(beaten, "right") - 1) * (len(levels) + 1)
        keys += levels.searchsorted(worth[beaten], "right")
        order, lowest = keys.argsort(kind="stable"), observation * (len(levels) + 1)
        beaten, keys = beaten[order], keys[order]
        starts, ends = keys.searchsorted([lowest, lowest + levels.searchsorted(worth[picked], "right")])
        picked, observation, starts, counts = (
            c[ends > starts] for c in (picked, observation, starts, ends - starts)
        )
    else:
        starts = beaten.searchsorted(observations.starts[observation])
        counts = beaten.searchsorted((observations.starts + sizes)[observation]) - starts
    alongside = np.bincount(observation)[observation]
    # Several picks from one list beat the same rivals, and at this weight claim no more than they know.
    weight = worth[picked] * (counts + 1) / np.maximum(sizes[observation], counts + 1)
    if len(beaten) == counts.sum() and alongside.max(initial=1) == 1:
        return Picks(observation, picked, weight, counts, beaten)
    most = np.maximum(-(-counts // alongside), _MOST_RIVALS)
    counts, _, places = _spaced(starts, counts, most, _luck(observations, observation, picked))
    return Picks(observation, picked, weight, counts, beaten[places])


def _of_orderings(observations: Observations) -> Duels:
    listed = np.flatnonzero(observations.kind == ORDERING)
    sizes = observations.sizes[listed]
    sides, observation = spans(observations.starts[listed], sizes), listed.repeat(sizes)
    below = (sizes + starts_of(sizes)).repeat(sizes) - np.arange(1, len(sides) + 1)
    counts, stride, worse = _spaced(sides + 1, below, _MOST_RIVALS, _luck(observations, observation, sides))
    better, tier = sides.repeat(counts), observations.outcome
    # At this weight, the pairs hold as much information as the whole order.
    weight = (stride * 3 / (sizes.repeat(sizes) + 1)).repeat(counts)
    return Duels(
        observation.repeat(counts), better, worse, np.where(tier[better] == tier[worse], 0.5, 1), weight
    )


def _spaced(starts: Ints, counts: Ints, most: Ints | int, luck: Ints) -> tuple[Ints, Ints, Ints]:
    """Evenly spaced places in each span: how many, how far apart, and the places themselves."""
    stride = np.maximum(-(-counts // most), 1)
    phase = luck % stride
    taken = -(-(counts - phase) // stride)
    return taken, stride, (starts + phase).repeat(taken) + stride.repeat(taken) * spans(0 * taken, taken)


def _luck(observations: Observations, observation: Ints, sides: Ints) -> Ints:
    """A number for each side that looks random, and depends only on its list."""
    first = observations.entity_starts[observations.board[observation]]
    middle = observations.starts[observation] + observations.sizes[observation] // 2
    both = (observations.entity[sides] - first) << 32 | (observations.entity[middle] - first)
    return (scrambled(both) >> np.uint64(1)).astype(np.int64)
