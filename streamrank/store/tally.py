"""Identical votes of a large board, merged and kept, so that a fit costs by distinct pairs and lists."""

from dataclasses import replace

import numpy as np

from streamrank.arrays import Ints
from streamrank.messages import kinds
from streamrank.store.selection import Selection, observe, select
from streamrank.store.votes import Votes

# The first this many events say how alike a board's votes are.
SAMPLE = 20_000
_LEAST_SAVING = 8
_EVENTS_AT_ONCE = 500_000


class Tally:
    """Whether it merges depends on the votes alone, and not on when it was asked."""

    def __init__(self, votes: Votes) -> None:
        self._votes, self._settings = votes, votes.settings
        sample = self._observe(votes.rows(0, SAMPLE)).observations
        # By the birthday problem, about this many distinct observations are in use.
        self._distinct = len(sample) ** 2 / (2 * (len(sample) - len(sample.merged())) + 1e-9)
        self._kept, self._seen, self._is_new = self._observe(votes.rows(0, 0)), 0, True

    def select(self) -> Selection:
        events = len(self._votes)
        # The model merges pairs to the same effect, so keeping them can wait until a second fit is wanted.
        can_wait, self._is_new = self._is_new and self._votes.kinds_seen.isdisjoint(kinds.LISTS), False
        if can_wait or _LEAST_SAVING * self._distinct > events:
            return select([self._votes], self._settings)
        while self._seen < events:
            self._add(min(self._seen + max(_EVENTS_AT_ONCE, len(self._kept.observations)), events))
        return self._kept

    def _add(self, end: int) -> None:
        """A click changes its impression, so one that was counted before is taken out and counted again."""
        votes, ledger, start = self._votes, self._votes.ledger, self._seen
        new = votes.rows(start, end)
        again = early = new[:0]
        if start and not votes.kinds_seen.isdisjoint(kinds.ACTIONS):
            with ledger.lock:
                new_kinds = ledger.kind.take(new)
                targets = np.unique(ledger.targets_of(new[kinds.among(new_kinds, kinds.ACTIONS)])[0])
                again = targets[votes.among(targets, start) & (ledger.kind.take(targets) == kinds.IMPRESSION)]
                early = ledger.clicks_on(np.append(again, new[new_kinds == kinds.IMPRESSION]))
            early = early[votes.among(early, start)]
        before = self._observe(earlier := np.union1d(again, early))
        after = self._observe(np.append(earlier, new))
        undone = replace(before.observations, count=-before.observations.count)
        observations = self._kept.observations.followed_by(undone, after.observations).merged()
        unjoined = self._kept.unjoined_clicks - before.unjoined_clicks + after.unjoined_clicks
        self._kept, self._seen = Selection(observations, unjoined), end

    def _observe(self, rows: Ints) -> Selection:
        return observe([self._votes], self._settings, rows, np.zeros(len(rows), np.int64))
