"""Every vote of a board broken into weighted pairs, in which lists and comparisons look alike."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrank.arrays import Floats, Ints, Mask, spans
from streamrank.messages.settings import Settings
from streamrank.models.choices import EVEN, Choices
from streamrank.models.problem import flattened, logistic
from streamrank.store.lists import Lists, ListVotes, lists_of
from streamrank.store.view import Votes

_DAY = 86_400_000
_APPEAL_ROUNDS = 3
# A long list has quadratically many pairs. Once a board's lists have this many more than _PARTNERS for each
# entity listed, each entity meets only that many evenly spaced others, and the cost stays linear.
_ALL_PAIRS_UP_TO, _PARTNERS = 4_000_000, 12
# Picks stay whole once breaking them up would add this many pairs.
_WHOLE_FROM = 200_000


class BrokenPicks(NamedTuple):
    """The pairs that came from picks out of a list, whose weights depend on the strengths."""

    pairs: slice
    # Places in the lists.
    picked: Ints
    passed: Ints


class Pairs:
    """Columns with one item a pair: the comparisons, then the picks, then the orderings."""

    def __init__(self, votes: Votes, has_lists: bool, *, every_pick: bool = True) -> None:
        """Without `every_pick`, the picks are left whole in `choices` if they would make many pairs."""
        self.votes, self.entities = votes, len(votes.names)
        self.rows, self.first, self.second, self.score, self.weight = votes.comparisons()
        self.comparisons = len(self.rows)
        self.appearances = np.bincount(np.append(self.first, self.second), minlength=self.entities)
        self.choices: Choices | None = None
        self.broken: BrokenPicks | None = None
        choices, orderings, self.unjoined_clicks = lists_of(votes) if has_lists else ListVotes()
        # A strategy's lists mostly hold close rivals, and their intervals cover better without the cap.
        self.is_capped = False
        for lists in filter(None, (choices, orderings)):
            self.is_capped |= not votes.ledger.answers_request.take(lists.rows).all()
            np.add.at(self.appearances, lists.entity, 1)
        if choices:
            self.choices = Choices(choices, votes.ledger.answers_request.take(choices.rows) == 0)
            if every_pick or not _is_better_whole(self.choices, int(np.count_nonzero(self.appearances))):
                self._add_picks(self.choices)
        if orderings:
            self._add_orderings(orderings)

    def weigh_picks(self, attention: Floats = EVEN, rounds: int = _APPEAL_ROUNDS) -> None:
        """A pick beats each entity passed over, weighted by the chance that one of the two is picked.

        With that weight the pairs have the gradient and the information of the Luce model, so a list
        counts as one observation, however long it is. `attention` is what each position is expected to draw.
        """
        if self.choices and self.broken:
            share = self.choices.shares(self.entities, attention, rounds)
            self.weight[self.broken.pairs] *= share[self.broken.picked] + share[self.broken.passed]

    def decay(self, settings: Settings, now: int) -> None:
        now = max(now, -(10**15))

        def left(rows: Ints, days: float) -> Floats:
            share: Floats = 0.5 ** ((now - self.votes.ledger.times_of(rows).clip(max=now)) / (days * _DAY))
            return share

        if days := settings.half_life_days:
            self.weight = self.weight * left(self.rows, days)
            if self.choices:
                self.choices.weight = left(self.choices.lists.rows[self.choices.of_list], days)

    def outlook(self, strength: Floats, variance: Floats, lean: Floats) -> tuple[Floats, Floats]:
        """Under a fit, the chance that the first of each pair wins, and how far doubt flattens its slope."""
        gap, doubt = (
            strength[self.first] - strength[self.second],
            variance[self.first] + variance[self.second],
        )
        logits, flattening = flattened(gap + lean, doubt, self.is_capped)
        return logistic(logits), flattening

    def has_sides(self) -> Mask:
        """Comparisons, except those tagged as played on neutral ground."""
        ledger = self.votes.ledger
        tags, places = np.unique(ledger.tags.take(self.rows[: self.comparisons]), return_inverse=True)
        sided = np.zeros(len(self.rows), bool)
        neutral = np.array([_is_neutral(ledger.tag_sets.texts[number]) for number in tags.tolist()], bool)
        sided[: self.comparisons] = ~neutral[places]
        return sided

    def _add_picks(self, choices: Choices) -> None:
        lists, passes = choices.lists, choices.lists.sizes - choices.counts
        pick, partner, weight = _partners((passes.cumsum() - passes)[choices.of_list], choices.rivals, lists)
        picked, passed = choices.picked[pick], np.flatnonzero(lists.mark == 0)[partner]
        self.broken = BrokenPicks(slice(len(self.rows), len(self.rows) + len(pick)), picked, passed)
        self._extend(lists, lists.rows[choices.of_list][pick], picked, passed, np.ones(len(pick)), weight)

    def _add_orderings(self, lists: Lists) -> None:
        sizes = lists.sizes.repeat(lists.sizes)
        better, worse, weight = _partners(np.arange(1, len(sizes) + 1), sizes - 1 - lists.positions(), lists)
        score = np.where(lists.mark[better] == lists.mark[worse], 0.5, 1.0)
        # The weight at which the pairs carry as much information as the whole order does.
        weight *= 3 / (sizes[better] + 1)
        self._extend(lists, lists.rows.repeat(lists.sizes)[better], better, worse, score, weight)

    def _extend(
        self, lists: Lists, rows: Ints, first: Ints, second: Ints, score: Floats, weight: Floats
    ) -> None:
        """`first` and `second` are places in the lists."""
        entity = lists.entity.astype(np.int64)
        columns: list[Any] = [rows, entity[first], entity[second], score, weight]
        if len(self.rows):
            earlier = (self.rows, self.first, self.second, self.score, self.weight)
            columns = list(map(np.append, earlier, columns))
        self.rows, self.first, self.second, self.score, self.weight = columns


def _is_better_whole(choices: Choices, entities: int) -> bool:
    """With under a pick an entity, doubt is so wide that it must be allowed for pair by pair."""
    picks, pairs = len(choices.picked), int(choices.rivals.sum())
    return pairs - picks >= _WHOLE_FROM and picks >= entities and not _are_too_many(pairs, choices.lists)


def _are_too_many(pairs: int, lists: Lists) -> bool:
    return pairs > _ALL_PAIRS_UP_TO + _PARTNERS * len(lists.entity)


def _partners(starts: Ints, counts: Ints, lists: Lists) -> tuple[Ints, Ints, Floats]:
    """Pairs each item with a span of others: the item, the other, and how many pairs each stands for."""
    items = np.arange(len(starts))
    if not _are_too_many(int(counts.sum()), lists):
        return items.repeat(counts), spans(starts, counts), np.ones(counts.sum())
    stride = np.maximum(-(-counts // _PARTNERS), 1)
    phase = (np.random.PCG64(0).random_raw(len(starts)) >> np.uint64(1)).astype(np.int64) % stride
    taken = -(-(counts - phase) // stride)
    item = items.repeat(taken)
    return item, (starts + phase)[item] + stride[item] * spans(0 * starts, taken), stride[item].astype(float)


def _is_neutral(tags: str) -> bool:
    found = {name.lower(): value.lower() for name, value in orjson.loads(tags or "{}").items()}
    return found.get("neutral") in ("true", "yes", "1")
