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
# A long list has quadratically many pairs. Once a board's lists have this many more than _PARTNERS for each
# entity listed, each entity meets only that many evenly spaced others, and the cost stays linear.
_ALL_PAIRS_UP_TO, _PARTNERS = 4_000_000, 12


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
        of_pick, ranked = owner[picked], np.flatnonzero(is_ordering[owner])
        later = lists.sizes[owner[ranked]] - 1 - lists.position[ranked]
        thin = passes[of_pick].sum() + later.sum() > _ALL_PAIRS_UP_TO + _PARTNERS * len(owner)
        pick, partner, weight = _partners((passes.cumsum() - passes)[of_pick], passes[of_pick], thin)
        if len(pick):
            picked, passed = picked[pick], passed[partner]
            biased = (self.votes.ledger.solicited.take(lists.rows) == 0)[owner]
            self.picks = Picks(
                slice(len(self.rows), len(self.rows) + len(pick)), picked, passed, lists, biased
            )
            self._extend(
                lists.rows[of_pick][pick],
                lists.entity[picked],
                lists.entity[passed],
                np.ones(len(pick)),
                weight,
            )
        if len(ranked):
            place, worse, weight = _partners(ranked + 1, later, thin)
            better = ranked[place]
            score = np.where(lists.tier[better] == lists.tier[worse], 0.5, 1.0)
            # The weight at which the pairs carry as much information as the whole order does.
            weight *= 3 / (lists.sizes[owner[better]] + 1)
            self._extend(lists.rows[owner[better]], lists.entity[better], lists.entity[worse], score, weight)

    def _extend(self, rows: Ints, first: Ints, second: Ints, score: Floats, weight: Floats) -> None:
        self.rows, self.first = np.append(self.rows, rows), np.append(self.first, first)
        self.second, self.score = np.append(self.second, second), np.append(self.score, score)
        self.weight = np.append(self.weight, weight)


def _partners(starts: Ints, counts: Ints, thin: bool) -> tuple[Ints, Ints, Floats]:
    """Pairs each item with a span of others: the item, the other, and how many pairs each stands for."""
    items = np.arange(len(starts))
    if not thin:
        return items.repeat(counts), spans(starts, counts), np.ones(counts.sum())
    stride = np.maximum(-(-counts // _PARTNERS), 1)
    phase = (np.random.PCG64(0).random_raw(len(starts)) >> np.uint64(1)).astype(np.int64) % stride
    taken = -(-(counts - phase) // stride)
    item = items.repeat(taken)
    return item, (starts + phase)[item] + stride[item] * spans(0 * starts, taken), stride[item].astype(float)


def position_curve(settings: Settings, positions: int) -> Floats:
    """What each position is expected to add, in logits. Past a given curve, attention is 1 / position."""
    given = np.array(settings.position_curve or (1.0,))
    rest = given[-1] * len(given) / np.arange(len(given) + 1, positions + 1)
    attention: Floats = np.append(given, rest)[:positions] / given[0]
    return np.log(attention)


def _is_neutral(tags: str) -> bool:
    found = {name.lower(): value.lower() for name, value in orjson.loads(tags or "{}").items()}
    return found.get("neutral") in ("true", "yes", "1")
