"""Every vote of a board broken into weighted pairs, in which lists and comparisons look alike."""

from typing import NamedTuple

import numpy as np
import orjson

from streamrank.settings import Settings
from streamrank.votes import kinds
from streamrank.votes.arrays import Floats, Ints, Mask, spans
from streamrank.votes.lists import Lists, lists_of
from streamrank.votes.view import Votes

_DAY = 86_400_000


class Picks(NamedTuple):
    """The pairs that came from picks out of a list, whose weights depend on the strengths."""

    pairs: slice
    # Places in the columns of `lists`.
    picked: Ints
    passed: Ints
    lists: Lists
    # For each place: whether its position biased it. A request's display order is random and does not.
    biased: Mask


class Pairs:
    """Columns with one item a pair: the comparisons, then the picks, then the orderings."""

    def __init__(self, votes: Votes, has_lists: bool) -> None:
        self.votes, self.entities = votes, len(votes.names)
        self.rows, self.first, self.second, self.score, self.weight = votes.comparisons()
        self.comparisons = len(self.rows)
        self.appearances = np.bincount(np.append(self.first, self.second), minlength=self.entities)
        self.picks: Picks | None = None
        self.unjoined_clicks = 0
        if has_lists:
            lists = lists_of(votes)
            self.unjoined_clicks = lists.unjoined_clicks
            self._add_lists(lists)

    def weights(self, strengths: Floats, positions: Floats) -> Floats:
        """A pick beats each entity passed over, weighted by the chance that one of the two is picked.

        With that weight the pairs have the gradient and the information of the Luce model, so a list
        counts as one observation, however long it is.
        """
        if self.picks is None:
            return self.weight
        pairs, picked, passed, lists, biased = self.picks
        appeal = np.exp(
            (strengths[lists.entity] + biased * positions.take(lists.position, mode="clip")).clip(-50, 50)
        )
        share = appeal / np.add.reduceat(appeal, lists.sizes.cumsum() - lists.sizes).repeat(lists.sizes)
        weight = self.weight.copy()
        weight[pairs] *= share[picked] + share[passed]
        return weight

    def decay(self, settings: Settings, now: int) -> None:
        if settings.half_life_days:
            age = now - self.votes.ledger.time.take(self.rows)
            self.weight = self.weight * 0.5 ** (age / (settings.half_life_days * _DAY))

    def has_sides(self) -> Mask:
        """Comparisons, except those tagged as played on neutral ground."""
        ledger = self.votes.ledger
        tags, places = np.unique(ledger.tags.take(self.rows[: self.comparisons]), return_inverse=True)
        sided = np.zeros(len(self.rows), bool)
        neutral = np.array([_is_neutral(ledger.tag_sets.texts[number]) for number in tags.tolist()], bool)
        sided[: self.comparisons] = ~neutral[places]
        return sided

    def _add_lists(self, lists: Lists) -> None:
        count = len(lists.rows)
        owner = np.arange(count).repeat(lists.sizes)
        is_ordering = lists.kinds == kinds.ORDERING
        picked = np.flatnonzero((lists.tier == 0) & ~is_ordering[owner])
        picks = np.bincount(owner[picked], minlength=count)
        passed = np.flatnonzero((lists.tier == 1) & ~is_ordering[owner])
        passes = np.bincount(owner[passed], minlength=count)
        informative = (picks * passes > 0) | (is_ordering & (lists.sizes > 1))
        self.appearances += np.bincount(lists.entity[informative[owner]], minlength=self.entities)
        of_pick = owner[picked]
        passed = passed[spans((passes.cumsum() - passes)[of_pick], passes[of_pick])]
        picked = picked.repeat(passes[of_pick])
        if len(picked):
            biased = (self.votes.ledger.solicited.take(lists.rows) == 0)[owner]
            where = slice(len(self.rows), len(self.rows) + len(picked))
            self.picks = Picks(where, picked, passed, lists, biased)
            ones = np.ones(len(picked))
            self._extend(lists.rows[owner[picked]], lists.entity[picked], lists.entity[passed], ones, ones)
        ranked = np.flatnonzero(is_ordering[owner])
        if len(ranked):
            later = (lists.sizes[owner[ranked]] - 1 - lists.position[ranked]).astype(np.int64)
            better, worse = ranked.repeat(later), spans(ranked + 1, later)
            score = np.where(lists.tier[better] == lists.tier[worse], 0.5, 1.0)
            # The weight at which the pairs carry as much information as the whole order does.
            weight = 3 / (lists.sizes[owner[better]] + 1)
            self._extend(lists.rows[owner[better]], lists.entity[better], lists.entity[worse], score, weight)

    def _extend(self, rows: Ints, first: Ints, second: Ints, score: Floats, weight: Floats) -> None:
        self.rows, self.first = np.append(self.rows, rows), np.append(self.first, first)
        self.second, self.score = np.append(self.second, second), np.append(self.score, score)
        self.weight = np.append(self.weight, weight)


def position_curve(settings: Settings, positions: int) -> Floats:
    """What each position is expected to add, in logits. Past a given curve, attention is 1 / position."""
    given = np.array(settings.position_curve or (1.0,))
    rest = given[-1] * len(given) / np.arange(len(given) + 1, positions + 1)
    return np.log(np.append(given, rest)[:positions] / given[0])


def _is_neutral(tags: str) -> bool:
    found = {name.lower(): value.lower() for name, value in orjson.loads(tags or "{}").items()}
    return found.get("neutral") in ("true", "yes", "1")
