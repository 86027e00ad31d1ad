"""Which effects act on each pair, and the problem that results."""

import numpy as np

from streamrank.models.pairs import Pairs, position_curve
from streamrank.models.problem import Problem
from streamrank.settings import Settings
from streamrank.votes.arrays import Floats, Ints, by_first_appearance, grouped, sums
from streamrank.votes.tally import count_pairs

# Prior standard deviations, in logits.
_POSITION_SPREAD = 0.5
_BOARD_SIDE_SPREAD = 1.0
_JUDGE_SIDE_SPREAD = 0.5


class Design:
    """The effects are one for each position, then the board's side bias (negated), then each judge's."""

    def __init__(self, pairs: Pairs, settings: Settings) -> None:
        self.pairs = pairs
        # The judges' numbers in the ledger, and each pair's place among them.
        self.judges: Ints = np.zeros(0, np.int64)
        self.judge: Ints = self.judges
        if settings.side_bias or settings.weigh_judges:
            self.judges, self.judge = by_first_appearance(pairs.votes.ledger.judge.take(pairs.rows))
        # Effect 0 on both sides cancels, and so stands for no effect.
        self.plus, self.minus = np.zeros((2, len(pairs.rows)), np.int64)
        self.positions = 0
        if pairs.picks is not None:
            where, picked, passed, _, position, *_ = pairs.picks
            self.plus[where], self.minus[where] = position[picked], position[passed]
            if longest := int(max(self.plus.max(), self.minus.max())):
                self.positions = longest + 1
            pairs.weigh_picks(np.exp(position_curve(settings, int(position.max()) + 1)))
        spreads = [_POSITION_SPREAD] * self.positions
        self.sided = pairs.has_sides() if settings.side_bias else None
        if self.sided is not None:
            self.plus[self.sided], self.minus[self.sided] = (
                self.positions + 1 + self.judge[self.sided],
                self.positions,
            )
            spreads += [_BOARD_SIDE_SPREAD] + [_JUDGE_SIDE_SPREAD] * len(self.judges)
        self._precisions = np.array(spreads) ** -2.0
        # What each effect is before any vote. One spare item serves a design without effects.
        self.expected: Floats = np.zeros(len(spreads) + 1)
        self.expected[: self.positions] = position_curve(settings, self.positions)
        if spreads:
            self._merge_alike()

    def problem(self, weight: Floats) -> Problem:
        pairs = self.pairs
        if not len(self._precisions):
            counts = count_pairs(pairs.first, pairs.second, pairs.score * weight, weight, pairs.entities)
            return Problem(pairs.entities, counts[:2], counts.low_wins, counts.total)
        first, second, plus, minus = self._slots
        wins, total = (sums(self._place, values, len(first)) for values in (self._score * weight, weight))
        slots = (first, second, plus + pairs.entities, minus + pairs.entities)
        return Problem(
            pairs.entities, slots, wins, total, self.expected[plus] - self.expected[minus], self._precisions
        )

    def effects(self, x: Floats) -> Floats:
        return self.expected + np.pad(x[self.pairs.entities :], (0, 1))

    def leans(self, x: Floats) -> Floats:
        """What the effects add to each pair's logit."""
        effects = self.effects(x)
        return effects[self.plus] - effects[self.minus]

    def side_biases(self, x: Floats) -> Floats:
        """Of each judge, the board's share included."""
        effects = self.effects(x)
        return effects[self.positions + 1 : -1] - float(effects[self.positions])

    def _merge_alike(self) -> None:
        """Pairs with the same entities and effects become one, the lower-numbered entity first."""
        pairs, entities, effects = self.pairs, self.pairs.entities, len(self._precisions)
        swap = pairs.first > pairs.second
        self._score = np.where(swap, 1 - pairs.score, pairs.score)
        met, met_place = grouped(_ordered(swap, pairs.first, pairs.second, entities), entities**2)
        acting, acting_place = grouped(_ordered(swap, self.plus, self.minus, effects), effects**2)
        alike, self._place = grouped(met_place * len(acting) + acting_place, len(met) * len(acting))
        self._slots = (
            *np.divmod(met[alike // max(len(acting), 1)], entities),
            *np.divmod(acting[alike % max(len(acting), 1)], effects),
        )


def _ordered(swap: np.ndarray, first: Ints, second: Ints, count: int) -> Ints:
    return np.where(swap, second * count + first, first * count + second)
