"""A preconditioner for long ladders, whose ends conjugate gradients would take an age to connect."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from streamrank.arrays import Floats, Ints, Mask, maxima, starts_of, sums
from streamrank.models.likelihood import Pairs, table


class Rungs:
    """Entities equally far from one end form a rung. Only adjacent rungs meet: a banded system."""

    def __init__(self, ladder: Ints, distance: Ints) -> None:
        """For each entity: its ladder, and how many meetings lie between it and that ladder's end."""
        self._ladder, self._distance = np.unique(ladder, return_inverse=True)[1], distance
        depths = maxima(self._ladder, distance, int(self._ladder.max()) + 1) + 1
        self._first = starts_of(depths)
        self._rung = self._first[self._ladder] + distance
        self._onto = table(np.ones(len(ladder), int), self._rung, int(depths.sum())).T

    @classmethod
    def of(cls, met: csr_array) -> Self:
        count, ladder = connected_components(met, directed=False)
        distance = np.zeros(len(ladder), np.int64)
        # The entity farthest from any other is at an end.
        for _ in range(2):
            ends = maxima(ladder, distance << 32 | np.arange(len(ladder)), count) & (2**32 - 1)
            distance = dijkstra(met, indices=ends, unweighted=True, min_only=True).astype(np.int64)
        return cls(ladder, distance)

    def only(self, entities: Mask) -> "Rungs":
        return Rungs(self._ladder[entities], self._distance[entities])

    def solver(self, pairs: Pairs, entity: Ints, diagonal: Floats) -> Callable[[Floats], Floats]:
        """Solves as if each rung moved as one. `entity` is that of each competitor in `pairs`."""
        rung, whole = self._rung[entity], self._onto @ diagonal
        one, other = rung.take(pairs.first), rung.take(pairs.second)
        upward = sums(np.minimum(one, other), pairs.links.data * (one != other), len(whole))
        own = upward + np.roll(upward, 1) + 1e-13 * whole
        own[self._first] += whole[self._first]
        factor = cholesky_banded(np.array([own, -upward]), lower=True), True
        return lambda columns: cho_solve_banded(factor, self._onto @ columns).take(self._rung, axis=0)
