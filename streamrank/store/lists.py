"""Choices, orderings and impressions as columns, with each click joined to its impression."""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Ints, Mask, pieces, spans
from streamrank.messages import kinds
from streamrank.store.view import Votes


class Lists(NamedTuple):
    """Lists in log order. `entity` and `mark` have one item for each place of each list."""

    rows: Ints
    sizes: Ints
    # Each list's first place.
    starts: Ints
    entity: Ints
    # 1 if picked, or the tier in an ordering.
    mark: Ints

    def only(self, kept: Mask) -> "Lists":
        if kept.all():
            return self
        places, sizes = kept.repeat(self.sizes), self.sizes[kept]
        return Lists(self.rows[kept], sizes, sizes.cumsum() - sizes, self.entity[places], self.mark[places])

    def positions(self) -> Ints:
        """Of each place within its list."""
        steps = np.ones(len(self.entity), np.int16)
        steps[self.starts[1:]] = 1 - self.sizes[:-1]
        steps[:1] = 0
        return steps.cumsum(dtype=np.int16, out=steps)


class ListVotes(NamedTuple):
    """The lists that say something."""

    # Those in which something was picked and something was not.
    choices: Lists | None = None
    orderings: Lists | None = None
    # Clicks whose impression is missing or did not show their entity.
    unjoined_clicks: int = 0


def lists_of(votes: Votes) -> ListVotes:
    rows = votes.rows_since()
    row_kinds = votes.ledger.kind.take(rows)
    clicks = rows[row_kinds == kinds.CLICK]
    impressions, entities = _targets(votes, clicks, rows, row_kinds)
    # Most impressions get no click, and their entities need never be read.
    is_choice = row_kinds == kinds.CHOICE
    is_choice[impressions] = True
    choices, orderings, joined = None, None, 0
    if is_choice.any():
        choices = _lists_at(votes, rows[is_choice])
        joined = _mark(choices, is_choice.cumsum()[impressions] - 1, entities)
        picks = np.add.reduceat(choices.mark, choices.starts, dtype=np.uint16)
        choices = _if_any(choices, (picks > 0) & (picks < choices.sizes))
    if (is_ordering := row_kinds == kinds.ORDERING).any():
        orderings = _lists_at(votes, rows[is_ordering])
        orderings = _if_any(orderings, orderings.sizes > 1)
    return ListVotes(choices, orderings, len(clicks) - joined)


def _lists_at(votes: Votes, rows: Ints) -> Lists:
    ledger = votes.ledger
    firsts, sizes = ledger.extents(rows)
    starts, places = sizes.cumsum() - sizes, int(sizes.sum())
    entity, mark = np.empty(places, np.int32), np.empty(places, np.uint16)
    for piece in pieces(len(rows), places):
        mentions = spans(firsts[piece], sizes[piece])
        filled = slice(starts[piece.start], starts[piece.start] + len(mentions))
        entity[filled], mark[filled] = votes.entities_at(mentions), ledger.marks.take(mentions)
    return Lists(rows, sizes, starts, entity, mark)


def _if_any(lists: Lists, kept: Mask) -> Lists | None:
    return lists.only(kept) if kept.any() else None


def _targets(votes: Votes, clicks: Ints, rows: Ints, row_kinds: Ints) -> tuple[Ints, Ints]:
    """For each click whose impression and entity are both known: the place among `rows`, and the entity."""
    if not len(clicks) or not votes.names:
        return clicks[:0], clicks[:0]
    targets, wanted = votes.ledger.targets_of(clicks)
    impressions = rows.searchsorted(targets).clip(max=len(rows) - 1)
    # Entities are matched by the first 64 bits of their hashes, which is ample within one board.
    known = np.frombuffer(votes.track.entities.hashes(), np.uint64)[::2].copy()
    by_hash = known.argsort()
    entity = by_hash.take(known[by_hash].searchsorted(wanted), mode="clip")
    joins = (rows[impressions] == targets) & (row_kinds[impressions] == kinds.IMPRESSION)
    joins &= known[entity] == wanted
    return impressions[joins], votes.renumbered(entity[joins])


def _mark(lists: Lists, of_click: Ints, entity: Ints) -> int:
    """Marks each click's entity as picked in its list, and counts the clicks that found theirs."""
    sizes, joined = lists.sizes[of_click], 0
    for piece in pieces(len(sizes), int(sizes.sum())):
        places = spans(lists.starts[of_click[piece]], sizes[piece])
        clicked = places[lists.entity.take(places) == entity[piece].repeat(sizes[piece])]
        lists.mark[clicked] = 1
        joined += len(clicked)
    return joined
