"""Pairs whose duels differ in controlled features, such as the lengths of two answers.

Each duel has a chance of its own, but the Hessian is summed by pair, so a solve costs no more than without.
"""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, runs, starts_of, sums
from streamrank.models.likelihood import (
    Blur,
    Meetings,
    Pairs,
    Signs,
    expectation,
    keys_and_wins,
    may_overshoot,
    pieces_of_pairs,
    table,
)


class _Duels(NamedTuple):
    """Those of one pair after those of another, as the pair's first competitor sees them."""

    wins: Floats
    total: Floats
    # One row a feature.
    differences: Floats


class ControlledPairs(Pairs):
    """Some logits are no competitor's. Each of those is what one unit of a feature is worth on a board."""

    def __init__(
        self, first: Ints, second: Ints, sizes: Ints, duels: _Duels, worth: Ints, is_worth: Mask
    ) -> None:
        """`sizes` counts each pair's duels. `worth` has a row for each logit, and a column for each feature.

        It says which logit is that feature's worth. A competitor that met no feature names itself.
        """
        self._sizes, self._starts, self._duels, self._worth = sizes, starts_of(sizes), duels, worth
        super().__init__(first, second, self._by_pair(duels.wins), self._by_pair(duels.total), len(worth))
        self.is_worth = is_worth
        # Runs of duels that have the same worths, which are usually whole boards.
        leading = np.flatnonzero(np.diff(worth[first, 0], prepend=-1))
        self._run_worth, self._run_starts = worth[first[leading]].T, self._starts[leading]
        self._widest = np.maximum.reduceat(abs(duels.differences), self._run_starts, 1)
        self._run_sizes = np.diff(self._run_starts, append=len(duels.total))
        # With its transpose, what the features add to the information.
        self._border = table(np.full(len(worth), worth.shape[1]), worth.ravel(), len(worth))
        self._border_back = self._border.T
        self._residual, self._spread, self._curvature = np.empty((3, len(duels.total)))

    @classmethod
    def of(cls, meetings: Meetings, differences: Floats, board: Ints) -> "ControlledPairs":
        """The worths follow the competitors, board after board. `differences` has a row for each meeting.

        `board` is each competitor's, numbered among those with features; or -1 if it met no feature.
        """
        features, competitors = differences.shape[1], len(board)
        board = np.append(board, np.arange(board.max() + 1).repeat(features))[:, None]
        size, own = len(board), np.arange(len(board))
        worth = np.where(board < 0, own[:, None], competitors + board * features + np.arange(features))
        keys, wins = keys_and_wins(meetings, size)
        duels = _Duels(wins, meetings.weight, differences.T * (1.0 - 2 * (meetings.first > meetings.second)))
        # The rest are merged, so that their fit is the same to the bit whichever boards are beside them.
        if not (is_featured := (board >= 0).take(meetings.first) & (duels.total > 0)).all():
            plain = Pairs.merged(Meetings._make(each[~is_featured] for each in meetings), size)
            keys = np.append(plain.first * size + plain.second, keys[is_featured])
            merged = plain.wins, plain.total, np.zeros((features, len(plain)))
            duels = _Duels._make(
                np.append(one, other[..., is_featured], -1) for one, other in zip(merged, duels, strict=True)
            )
        keys, sizes, order = runs(keys, size**2)
        duels = _Duels._make(each.take(order, -1) for each in duels)
        return cls(*np.divmod(keys, size), sizes, duels, worth, own >= competitors)

    def only(self, kept: Mask, renumbered: Ints) -> Pairs:
        if not (kept & self.is_worth).any():
            return super().only(kept, renumbered)
        pairs = kept[self.first]
        duels = _Duels._make(each.compress(pairs.repeat(self._sizes), -1) for each in self._duels)
        sides = renumbered[self.first[pairs]], renumbered[self.second[pairs]]
        logits = renumbered[self._worth[kept]], self.is_worth[kept]
        part = ControlledPairs(*sides, self._sizes[pairs], duels, *logits)
        part.spring = None if self.spring is None else self.spring[pairs]
        return part

    def move_to(self, logit: Floats, variance: Floats, precision: Floats) -> tuple[Floats, Floats]:
        gradient, diagonal = super().move_to(logit, variance, precision)
        gradient += self._pull_on_worths(self._residual) * precision
        border = np.column_stack([self._pull(self._curvature * each) for each in self._duels.differences])
        border *= (precision / (1 + self.is_worth))[:, None]
        self._border.data = self._border_back.data = border.ravel()
        self._precision = precision
        return gradient, diagonal + 2 * self._border.diagonal()

    def times(self, columns: Floats) -> Floats:
        product: Floats = super().times(columns) + self._border @ columns + self._border_back @ columns
        return product

    def noise(self, signs: Signs) -> Floats:
        roots, precision, columns = np.sqrt(self._curvature), self._precision, signs(0).shape[1]
        # One column's signs at a time, since duels are many.
        drawn = (signs(len(roots) // columns + 1).ravel()[: len(roots)] for _ in range(columns))
        noise = np.column_stack([self._pull(roots * each) for each in drawn])
        noise *= np.sqrt(precision)[:, None]
        if self.spring is not None:
            noise += self._noise_of(self.spring * precision.take(self.first), signs)
        return noise

    def moves(self, logit: Floats, step: Floats) -> tuple[Ints, Floats]:
        if np.ptp(step[~self.is_worth]) + (abs(step.take(self._run_worth)) * self._widest).sum(0).max() <= 1:
            return self.first[:0], step[:0]
        move = self._gaps(step)
        if len(risky := np.flatnonzero(abs(move) > 1)):
            risky = risky[may_overshoot(self._gaps(logit)[risky], move[risky])]
        return self.first[self._starts.searchsorted(risky, "right") - 1], abs(move[risky])

    def _expect(self, logit: Floats, variance: Floats, precision: Floats) -> None:
        wins, total, _ = self._duels
        gaps = self._gaps(logit)
        blur = Blur.of(variance.take(self.first) + variance.take(self.second))
        loss, most = (each.repeat(self._sizes) for each in blur)
        for piece in pieces_of_pairs(len(gaps)):
            expected, self._spread[piece], self._curvature[piece] = expectation(
                gaps[piece], Blur(loss[piece], most[piece]), total[piece]
            )
            np.subtract(wins[piece], expected, out=self._residual[piece])
        self.residual[:], self.spread[:] = self._by_pair(self._residual), self._by_pair(self._spread)
        self.links.data[:] = self._by_pair(self._curvature) * precision.take(self.first)

    def _gaps(self, logit: Floats) -> Floats:
        """Of each duel."""
        gaps: Floats = (logit.take(self.first) - logit.take(self.second)).repeat(self._sizes)
        for worth, differences in zip(self._run_worth, self._duels.differences, strict=True):
            added = logit.take(worth).repeat(self._run_sizes)
            gaps += np.multiply(added, differences, out=added)
        return gaps

    def _pull(self, of_duels: Floats) -> Floats:
        """On each logit, given that on each duel's gap. It is the transpose of `_gaps`."""
        pull: Floats = np.subtract(*self._both_ways(self._by_pair(of_duels), np.ones(len(self._worth))))
        return pull + self._pull_on_worths(of_duels)

    def _pull_on_worths(self, of_duels: Floats) -> Floats:
        of_runs = [np.add.reduceat(of_duels * each, self._run_starts) for each in self._duels.differences]
        return sums(self._run_worth.ravel(), np.concatenate(of_runs), len(self._worth))

    def _by_pair(self, of_duels: Floats) -> Floats:
        return np.add.reduceat(of_duels, self._starts)
