"""Picks out of lists: what was picked, at which positions, and roughly how likely that was."""

import numpy as np

from streamrank.arrays import Floats, Mask, sums
from streamrank.messages import limits
from streamrank.messages.settings import Settings
from streamrank.store.lists import Lists

EVEN = np.ones(limits.LIST_LENGTH)
_PRIOR_PICKS = 2.0


class Choices:
    def __init__(self, lists: Lists, is_unasked: Mask) -> None:
        self.lists = lists
        # For each place, its position; or 0 throughout a request's list, whose random order biases nothing.
        self.position = lists.positions()
        if not is_unasked.all():
            self.position *= is_unasked.repeat(lists.sizes)
        self.positions = int(lists.sizes.max(where=is_unasked, initial=1))
        # For each pick: its place, its list, how many it beat, and its weight when fitted whole.
        self.picked = np.flatnonzero(lists.mark != 0)
        self.counts = np.add.reduceat(lists.mark, lists.starts, dtype=np.uint16).astype(np.int64)
        self.of_list = np.arange(len(self.counts)).repeat(self.counts)
        self.rivals = (lists.sizes - self.counts)[self.of_list]
        self.weight: Floats = np.ones(len(self.picked))

    def shares(self, entities: int, attention: Floats, rounds: int) -> Floats:
        """Roughly, each place's chance of being its list's pick, by a few steps of Hunter's MM algorithm.

        An error here makes the fit a little less sharp, and does not bias it.
        """
        lists, attention = self.lists, attention[: self.positions]
        entity, position = lists.entity.astype(np.int64), self.position.astype(np.int64)
        factors = [(entity, np.ones(entities)), (position, np.ones(self.positions))]
        for step in range(rounds + 1):
            appeal: Floats = factors[0][1].take(entity)
            appeal *= (attention * factors[1][1]).take(position)
            scale = (self.counts if step < rounds else 1) / np.add.reduceat(appeal, lists.starts)
            appeal *= scale.repeat(lists.sizes)
            if step < rounds:
                group, factor = factors[step % 2]
                expected = sums(group, appeal, len(factor))
                found = np.bincount(group[self.picked], minlength=len(factor))
                factor[:] = (found + _PRIOR_PICKS) / (expected / factor + _PRIOR_PICKS)
        return appeal


def position_curve(settings: Settings, positions: int) -> Floats:
    """What each position is expected to add, in logits. Past a given curve, attention is 1 / position."""
    given = np.array(settings.position_curve or (1.0,))
    rest = given[-1] * len(given) / np.arange(len(given) + 1, positions + 1)
    attention: Floats = np.append(given, rest)[:positions] / given[0]
    return np.log(attention)
