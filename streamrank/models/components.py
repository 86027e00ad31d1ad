"""Which entities a chain of votes links."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from streamrank.arrays import Ints
from streamrank.models.problem import Picks, Problem

_LINKS_AT_ONCE = 1 << 18


def components(problem: Problem) -> Ints:
    """For each parameter, the lowest-numbered one that it is linked to."""
    size = problem.entities
    labels: Ints = np.arange(size)
    # The first links join nearly everything, and then the others need only be glanced at.
    for first, second in _links(problem, max(_LINKS_AT_ONCE, 4 * size)):
        first, second = labels.take(first), labels.take(second)
        if len(apart := np.flatnonzero(first != second)):
            graph = coo_array((np.ones(len(apart), bool), (first[apart], second[apart])), shape=(size, size))
            labels = connected_components(graph, directed=False)[1].take(labels)
    _, lowest, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(lowest[places])


def _links(problem: Problem, at_once: int) -> Iterator[tuple[Ints, Ints]]:
    for start in range(0, len(problem.wins), at_once):
        yield problem.slots[0][start : start + at_once], problem.slots[1][start : start + at_once]
    if problem.picks:
        yield from _within_lists(problem.picks, at_once)


def _within_lists(picks: Picks, at_once: int) -> Iterator[tuple[Ints, Ints]]:
    rivals = picks.rivals if picks.weight.all() else picks.rivals[picks.weight > 0]
    winners = picks.entity[picks.picked[picks.weight > 0]]
    step = at_once * len(picks.picked) // picks.rivals.nnz + 1
    for start in range(0, len(winners), step):
        ends = rivals.indptr[start : start + step + 1]
        others = picks.entity.take(rivals.indices[ends[0] : ends[-1]])
        yield winners[start : start + step].repeat(np.diff(ends)), others
