"""Pair counts: how often each pair met, and who won."""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints, grouped, sums
from streamrank.store.view import Votes

# Below this many events, counting again is cheaper than keeping the counts.
_KEEP_FROM = 20_000
_FEW = 100


class PairCounts(NamedTuple):
    """Each pair once, with low < high, in order. A tie is half a win, and weights multiply."""

    low: Ints
    high: Ints
    low_wins: Floats
    total: Floats


def count_pairs(first: Ints, second: Ints, first_wins: Floats, total: Floats, entities: int) -> PairCounts:
    low = np.minimum(first, second)
    keys = low * entities
    keys += np.maximum(first, second)
    wins = np.where(first == low, first_wins, total - first_wins)
    if entities**2 <= len(keys):
        totals = sums(keys, total, entities**2)
        pairs: Ints = np.flatnonzero(totals)
        return PairCounts(*np.divmod(pairs, entities), sums(keys, wins, entities**2)[pairs], totals[pairs])
    pairs, places = grouped(keys, entities**2)
    return PairCounts(
        *np.divmod(pairs, entities), sums(places, wins, len(pairs)), sums(places, total, len(pairs))
    )


class Tally:
    """The counts of a board's comparisons, kept between calls only where that saves time and memory."""

    __slots__ = ("_kept", "_votes")

    def __init__(self, votes: Votes) -> None:
        self._votes = votes
        self._kept: tuple[int, PairCounts, Ints] | None = None

    def counts(self, *, merge_few: bool = True) -> tuple[PairCounts, Ints]:
        """The pair counts, and how many comparisons each entity was in.

        Without `merge_few`, a small board's comparisons come as they are: unsorted, and with repeats.
        """
        entities = len(self._votes.names)
        _, a, b, score, weight = self._votes.comparisons(self._kept[0] if self._kept else 0)
        appearances = np.bincount(a, minlength=entities) + np.bincount(b, minlength=entities)
        wins = score * weight
        if not (merge_few or self._kept) and len(a) <= _FEW:
            return PairCounts(a, b, wins, weight), appearances
        if self._kept:
            _, kept, kept_appearances = self._kept
            appearances[: len(kept_appearances)] += kept_appearances
            a, b = np.append(kept.low, a), np.append(kept.high, b)
            wins, weight = np.append(kept.low_wins, wins), np.append(kept.total, weight)
        counts = count_pairs(a, b, wins, weight, entities)
        events = len(self._votes)
        worth_keeping = events >= _KEEP_FROM and 4 * len(counts.low) <= events
        self._kept = (events, counts, appearances) if worth_keeping else None
        return counts, appearances
