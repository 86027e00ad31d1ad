"""Appends one ledger to another, so that stretches of a log can be folded apart."""

import numpy as np

from streamrank.arrays import Ints
from streamrank.messages import limits
from streamrank.store.columns import Column, OptionalColumn, Symbols
from streamrank.store.ledger import Ledger


def join(ledger: Ledger, later: Ledger) -> bool:
    """Does nothing, and says so, if `ledger` might have refused one of the later events."""
    room = limits.ENTITIES_PER_BOARD - max(
        (len(t.entities.numbers) for t in later.tracks.values()), default=0
    )
    if not ledger.has_at_most(room, later.tracks) or not ledger.keys.join(later.keys, ledger.size):
        return False
    first_row, first_member, rows = ledger.size, len(ledger.members), np.arange(later.size)
    ledger.size += later.size
    ledger.kind += later.kind
    ledger.solicited += later.solicited
    ledger.bound.add_array(later.bound.take(rows + 1) + first_member)
    ledger.click_rows.add_array(np.asarray(later.click_rows) + first_row)
    ledger.links += later.links
    ledger.details.update({first_row + row: detail for row, detail in later.details.items()})
    ledger.time.load(first_row, later.time.dump(0))
    ledger.weight.load(first_row, later.weight.dump(0))
    ledger.marks.load(first_member, later.marks.dump(0))
    ledger.judge.load(first_row, _renumbered(later.judge, later.judges, ledger.judges))
    ledger.tags.load(first_row, _renumbered(later.tags, later.tag_sets, ledger.tag_sets))
    numbers, first_numbers = _join_tracks(ledger, later, first_row)
    ledger.members.add_array(numbers.take(first_numbers.repeat(later.extents(rows)[1]) + later.members))
    return True


def _join_tracks(ledger: Ledger, later: Ledger, first_row: int) -> tuple[Column, Ints]:
    """The new number of each later entity, board after board; and for each row, where its board's start."""
    numbers, first_numbers = Column("I"), np.zeros(later.size, np.int64)
    for board, added in later.tracks.items():
        track, rows = ledger.tracks[board], np.asarray(added.rows)
        track.rows.add_array(rows + first_row)
        track.rules.extend([row + first_row for row in added.rules])
        track.offset, track.now = added.offset, max(track.now, added.now)
        first_numbers[rows] = len(numbers)
        track.entities.add_numbers(added.entities.texts, numbers)
    return numbers, first_numbers


def _renumbered(column: OptionalColumn, old: Symbols, new: Symbols) -> bytes:
    new.add_numbers(old.texts, numbers := Column("I"))
    return numbers.take(np.frombuffer(column.dump(0), np.uint32)).tobytes()
