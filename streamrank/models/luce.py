"""Picks fitted as whole lists: a few passes over a sparse table, where pairs would be millions."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logit

from streamrank.arrays import Floats, sums
from streamrank.models.problem import Picks, attenuation, flattened
from streamrank.models.threads import both

# Later positions draw too few picks to be worth a place in `coupling`.
_COUPLED_POSITIONS = 32
_TINY = 1e-12


class Luce:
    """The gradient and the Hessian of the picks' log likelihood, as of the last `move_to`."""

    def __init__(self, picks: Picks, size: int) -> None:
        self._picks, sides = picks, len(picks.entity)
        cells = np.column_stack([picks.entity, picks.positions.start + picks.position]).ravel()
        layout = (np.ones(2 * sides), cells.astype(np.int32), np.arange(0, 2 * sides + 1, 2, dtype=np.int32))
        self._parameters = csr_array(layout, shape=(sides, size))
        self.positions = picks.positions
        self._found = sums(picks.picked, picks.weight, sides)[:, None]
        self._rivals = _Rivals(picks.rivals)
        self._shown = self._rivals.to_sides(picks.weight).clip(_TINY)
        # For each side, the logit at which it would have an even chance in its lists.
        self._field: Floats = np.zeros(sides)

    def move_to(self, x: Floats, variance: Floats) -> None:
        """As in a pair, doubt about a strength flattens its gap to the field, and the curvature with it."""
        picks, rivals, doubt = self._picks, self._rivals, variance.take(self._picks.entity)
        logits = (
            self._field
            + flattened(self._parameters @ x + picks.offset - self._field, doubt, is_capped=True)[0]
        )
        self._appeal = appeal = np.exp(logits)[:, None]
        self._total = rivals.to_picks(appeal)
        scale = picks.weight[:, None] / self._total
        expected = appeal * rivals.to_sides(scale)
        self.gradient: Floats = self._parameters.T @ (self._found - expected)
        self._field = logits - logit((expected[:, 0] / self._shown).clip(_TINY, 1 - _TINY))
        shares = expected[:, 0] / max(expected.sum(), _TINY)
        flattening = shares @ attenuation(doubt + shares @ doubt)
        scale *= flattening / self._total
        self._expected, self._squared_scale = expected * flattening, scale
        self._own = (self._expected - appeal**2 * rivals.to_sides(scale)).clip(0)
        self.diagonal: Floats = self._parameters.T @ self._own

    def coupling(self) -> Floats:
        """(entities, leading positions): nearly those cells of the Hessian."""
        picks = self._picks
        shape = picks.positions.start, min(picks.positions.stop - picks.positions.start, _COUPLED_POSITIONS)
        cells = picks.entity * shape[1] + picks.position.clip(max=shape[1] - 1)
        return sums(cells, self._own[:, 0] * (picks.position < shape[1]), shape[0] * shape[1]).reshape(shape)

    def times(self, columns: Floats) -> Floats:
        """The Hessian times each column."""
        moves, rivals = self._parameters @ columns, self._rivals
        shared = rivals.to_picks(self._appeal * moves)
        shared *= self._squared_scale
        product: Floats = self._parameters.T @ (
            self._expected * moves - self._appeal * rivals.to_sides(shared)
        )
        return product

    def noise(self, signs: Callable[[int], Floats]) -> Floats:
        """Columns whose covariance is the Hessian.

        That needs a random sign for each rival of each pick. The product of one for the pick and one for
        the side serves, as all such products are uncorrelated.
        """
        rivals = self._rivals
        of_side = signs(len(self._appeal)) * np.sqrt(self._appeal)
        of_pick = signs(len(self._total)) * np.sqrt(self._squared_scale * self._total)
        drawn = of_side * rivals.to_sides(of_pick)
        of_pick *= rivals.to_picks(of_side)
        of_pick /= self._total
        noise: Floats = self._parameters.T @ (drawn - self._appeal * rivals.to_sides(of_pick))
        return noise


class _Rivals:
    """The table of picks by sides, in two halves that are multiplied at the same time."""

    def __init__(self, table: csr_array) -> None:
        (picks, sides), self._size = table.shape, table.nnz
        self._rows = slice(0, picks // 2), slice(picks // 2, picks)
        self._halves = []
        for rows in self._rows:
            ends = table.indptr[rows.start : rows.stop + 1]
            cells = slice(ends[0], ends[-1])
            layout = (table.data[cells], table.indices[cells], ends - ends[0])
            self._halves.append(csr_array(layout, shape=(len(ends) - 1, sides)))

    def to_picks(self, of_sides: Floats) -> Floats:
        """For each pick, the sum over the sides that it was picked out of."""
        return np.concatenate(both(lambda half: self._halves[half] @ of_sides, self._size))

    def to_sides(self, of_picks: Floats) -> Floats:
        """For each side, the sum over the picks that could have gone to it."""
        summed: Floats = np.add(
            *both(lambda half: self._halves[half].T @ of_picks[self._rows[half]], self._size)
        )
        return summed
