"""Which effects act on each pair, and the problem that results."""

import numpy as np

from streamrank.models.pairs import Pairs, position_curve
from streamrank.models.problem import Problem
from streamrank.settings import Settings
from streamrank.votes.arrays import Floats, Ints, by_first_appearance, grouped
from streamrank.votes.tally import count_pairs

# Prior standard deviations, in logits.
_POSITION_SPREAD = 0.5
_BOARD_SIDE_SPREAD = 1.0
_JUDGE_SIDE_SPREAD = 0.5
_DIRECTLY_NUMBERED = 1 << 20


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

    def problem(self, weight: Floats) -> Problem:
        pairs, effects = self.pairs, len(self._precisions)
        if not effects:
            counts = count_pairs(pairs.first, pairs.second, pairs.score * weight, weight, pairs.entities)
            return Problem(pairs.entities, counts[:2], counts.low_wins, counts.total)
        # An entity under an effect is counted as if it were an entity of its own.
        ones: Ints = pairs.first * effects + self.plus
        others: Ints = pairs.second * effects + self.minus
        if pairs.entities * effects <= _DIRECTLY_NUMBERED:
            sides: Ints = np.arange(pairs.entities * effects)
        else:
            sides, places = grouped(np.append(ones, others), pairs.entities * effects)
            ones, others = np.split(places, 2)
        low, high, wins, total = count_pairs(ones, others, pairs.score * weight, weight, len(sides))
        entity, effect = np.divmod(sides, effects)
        parameter, expected = effect + pairs.entities, self.expected[effect]
        slots = (entity.take(low), entity.take(high), parameter.take(low), parameter.take(high))
        offset = expected.take(low) - expected.take(high)
        return Problem(pairs.entities, slots, wins, total, offset, self._precisions)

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
