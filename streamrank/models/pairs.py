"""Every vote of a board broken into weighted pairs, in which lists and comparisons look alike."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrank import limits
from streamrank.settings import Settings
from streamrank.votes import kinds
from streamrank.votes.arrays import Floats, Ints, Mask, spans, sums
from streamrank.votes.lists import Lists, lists_of
from streamrank.votes.view import Votes

_DAY = 86_400_000
_EVEN = np.ones(limits.LIST_LENGTH)
_APPEAL_ROUNDS, _PRIOR_PICKS = 3, 2.0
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
    # For each place, its position; or 0 throughout a request's list, whose random order biases nothing.
    position: Ints
    is_picked: Mask
    # For each list, how many it picked, or 0 if it says nothing.
    counts: Ints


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

    def weigh_picks(self, attention: Floats = _EVEN, rounds: int = _APPEAL_ROUNDS) -> None:
        """A pick beats each entity passed over, weighted by the chance that one of the two is picked.

        With that weight the pairs have the gradient and the information of the Luce model, so a list
        counts as one observation, however long it is. `attention` is what each position is expected to draw.
        """
        if self.picks is not None:
            share = _shares(self.picks, self.entities, attention, rounds)
            self.weight[self.picks.pairs] *= share[self.picks.picked] + share[self.picks.passed]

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
        in_ordering = is_ordering.repeat(lists.sizes)
        picked = np.flatnonzero((lists.tier == 0) & ~in_ordering)
        passed = np.flatnonzero((lists.tier == 1) & ~in_ordering)
        picks = np.bincount(owner[picked], minlength=count)
        passes = (lists.sizes - picks) * ~is_ordering
        informative = (picks * passes > 0) | (is_ordering & (lists.sizes > 1))
        self.appearances += np.bincount(
            lists.entity[informative.repeat(lists.sizes)], minlength=self.entities
        )
        of_pick, ranked = owner[picked], np.flatnonzero(in_ordering)
        later = lists.sizes[owner[ranked]] - 1 - lists.position[ranked]
        thin = passes[of_pick].sum() + later.sum() > _ALL_PAIRS_UP_TO + _PARTNERS * len(owner)
        pick, partner, weight = _partners((passes.cumsum() - passes)[of_pick], passes[of_pick], thin)
        if len(pick):
            picked, passed = picked[pick], passed[partner]
            position = lists.position * (self.votes.ledger.solicited.take(lists.rows) == 0).repeat(
                lists.sizes
            )
            where, counts = slice(len(self.rows), len(self.rows) + len(pick)), picks * (passes > 0)
            is_picked = (lists.tier == 0) & (counts > 0).repeat(lists.sizes)
            self.picks = Picks(where, picked, passed, lists, position, is_picked, counts)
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
        columns: list[Any] = [rows, first, second, score, weight]
        if len(self.rows):
            earlier = (self.rows, self.first, self.second, self.score, self.weight)
            columns = list(map(np.append, earlier, columns))
        self.rows, self.first, self.second, self.score, self.weight = columns


def _shares(picks: Picks, entities: int, attention: Floats, rounds: int) -> Floats:
    """Roughly, each listed entity's chance of being its list's pick, by a few steps of Hunter's MM algorithm.

    An error here makes the fit a little less sharp, and does not bias it.
    """
    lists, positions = picks.lists, int(picks.position.max()) + 1
    starts, attention = lists.sizes.cumsum() - lists.sizes, attention[:positions]
    factors = [(lists.entity, np.ones(entities)), (picks.position, np.ones(positions))]
    for step in range(rounds + 1):
        appeal: Floats = factors[0][1].take(lists.entity)
        appeal *= (attention * factors[1][1]).take(picks.position)
        scale = (picks.counts if step < rounds else 1) / np.add.reduceat(appeal, starts)
        appeal *= scale.repeat(lists.sizes)
        if step < rounds:
            group, factor = factors[step % 2]
            expected = sums(group, appeal, len(factor))
            found = np.bincount(group[picks.is_picked], minlength=len(factor))
            factor[:] = (found + _PRIOR_PICKS) / (expected / factor + _PRIOR_PICKS)
    return appeal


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
