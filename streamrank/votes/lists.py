"""Choices, orderings and impressions as columns, with each click joined to its impression."""

from typing import NamedTuple

import numpy as np

from streamrank.votes import kinds
from streamrank.votes.arrays import Ints, Mask, spans
from streamrank.votes.view import Votes


class Lists(NamedTuple):
    """Lists in log order. The last three columns have one item for each entity of each list."""

    rows: Ints
    kinds: Ints
    sizes: Ints
    entity: Ints
    position: Ints
    # Lower is better: 0 if picked and 1 if not, or the tier in an ordering.
    tier: Ints
    # Clicks whose impression is missing or did not show their entity.
    unjoined_clicks: int


def lists_of(votes: Votes) -> Lists:
    ledger = votes.ledger
    all_rows = votes.rows_since()
    all_kinds = ledger.kind.take(all_rows)
    is_list = (all_kinds >= kinds.CHOICE) & (all_kinds <= kinds.IMPRESSION)
    rows, list_kinds = all_rows[is_list], all_kinds[is_list]
    starts, sizes = ledger.extents(rows)
    places = spans(starts, sizes)
    marks = ledger.marks.take(places).astype(np.int16)
    clicks = all_rows[all_kinds == kinds.CLICK]
    clicked = _clicked(votes, clicks, rows, list_kinds == kinds.IMPRESSION, starts, sizes)
    marks[clicked] = 1
    tier = np.where((list_kinds == kinds.ORDERING).repeat(sizes), marks, 1 - marks)
    position = places - starts.repeat(sizes)
    unjoined = len(clicks) - len(clicked)
    return Lists(rows, list_kinds, sizes, votes.entities_at(places), position, tier, unjoined)


def _clicked(votes: Votes, clicks: Ints, rows: Ints, is_impression: Mask, starts: Ints, sizes: Ints) -> Ints:
    """For each click that joins, the place of its entity among the entities of all the lists."""
    if not len(clicks) or not len(rows):
        return clicks[:0]
    ledger, entities = votes.ledger, votes.track.entities
    links = ledger.links_of(clicks)
    targets = ledger.keys.find_all(links["impression"])
    lists = rows.searchsorted(targets).clip(max=len(rows) - 1)
    # Entities are matched by the first 64 bits of their hashes, which is ample within one board.
    known = np.frombuffer(entities.hashes(), np.uint64)[::2].copy()
    wanted = np.ascontiguousarray(links["entity"]).view(np.uint64)[::2]
    by_hash = known.argsort()
    entity = by_hash[known.searchsorted(wanted, sorter=by_hash).clip(max=len(known) - 1)]
    joins = (rows[lists] == targets) & is_impression[lists] & (known[entity] == wanted)
    lists, entity = lists[joins], entity[joins]
    shown = ledger.members.take(spans(starts[lists], sizes[lists]))
    is_clicked: Mask = shown == entity.repeat(sizes[lists])
    return spans((sizes.cumsum() - sizes)[lists], sizes[lists])[is_clicked]
