"""Which effects act on each pair, and the problem that results."""

import numpy as np
from scipy.sparse import csr_array

from streamrank.arrays import Floats, Ints, by_first_appearance, grouped
from streamrank.messages.settings import Settings
from streamrank.models.choices import Choices, position_curve
from streamrank.models.pairs import Pairs
from streamrank.models.problem import Picks, Problem
from streamrank.store.tally import count_pairs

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
        if choices := pairs.choices:
            curve = position_curve(settings, choices.positions)
            # Picks fitted whole always have an effect, even if it is the one that cancels.
            self.positions = 0 if pairs.broken and choices.positions == 1 else choices.positions
            if pairs.broken:
                where, picked, passed = pairs.broken
                self.plus[where], self.minus[where] = choices.position[picked], choices.position[passed]
                pairs.weigh_picks(np.exp(curve))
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
        if self.positions:
            self.expected[: self.positions] = curve

    def problem(self, weight: Floats) -> Problem:
        pairs, effects = self.pairs, len(self._precisions)
        if not effects:
            counts = count_pairs(pairs.first, pairs.second, pairs.score * weight, weight, pairs.entities)
            return Problem(
                pairs.entities, counts[:2], counts.low_wins, counts.total, is_capped=pairs.is_capped
            )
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
        picks = self._whole(pairs.choices) if pairs.choices and not pairs.broken else None
        return Problem(pairs.entities, slots, wins, total, offset, self._precisions, pairs.is_capped, picks)

    def effects(self, x: Floats) -> Floats:
        effects: Floats = self.expected + np.append(x[self.pairs.entities :], 0)
        return effects

    def leans(self, x: Floats) -> Floats:
        """What the effects add to each pair's logit."""
        effects = self.effects(x)
        return effects[self.plus] - effects[self.minus]

    def side_biases(self, x: Floats) -> Floats:
        """Of each judge, the board's share included."""
        effects = self.effects(x)
        return effects[self.positions + 1 : -1] - float(effects[self.positions])

    def _whole(self, choices: Choices) -> Picks:
        lists, entities = choices.lists, self.pairs.entities
        # The limits on a board's entities and a list's length keep this within 32 bits.
        side: Ints = lists.entity * self.positions
        side += choices.position
        sides: Ints = np.arange(min(entities * self.positions, _DIRECTLY_NUMBERED))
        if len(sides) == _DIRECTLY_NUMBERED:
            sides, side = grouped(side, entities * self.positions)
        bounds = np.append(lists.starts, len(side)).astype(np.int32)
        layout = ((lists.mark == 0).astype(float), side.astype(np.int32, copy=False), bounds)
        rivals = csr_array(layout, shape=(len(lists.rows), len(sides)))
        if len(choices.picked) > len(lists.rows):
            rivals = rivals[choices.of_list]
        rivals.data[rivals.indptr[:-1] + choices.picked - lists.starts[choices.of_list]] = 1
        effects, (entity, position) = (
            slice(entities, entities + self.positions),
            np.divmod(sides, self.positions),
        )
        # Several picks from one list beat the same rivals, and at this weight claim no more than they know.
        weight = choices.weight * (choices.rivals + 1) / lists.sizes[choices.of_list]
        return Picks(effects, entity, position, self.expected[position], rivals, side[choices.picked], weight)
