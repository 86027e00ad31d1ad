"""Decides which events a ledger takes: not repeats, not conflicts, and not entities past a board's limit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from streamrank import events as ev
from streamrank import limits
from streamrank.votes.ledger import Ledger
from streamrank.votes.spread import Arrivals
from streamrank.votes.storing import store


@dataclass(slots=True)
class Receipt:
    """What became of a batch."""

    boards: set[str]
    repeats: int = 0
    # Why each rejected event was, by its offset.
    causes: dict[int, str] = field(default_factory=dict)
    # The board and request of each answer, repeats included.
    answered: list[tuple[str, str]] = field(default_factory=list)


def append(
    ledger: Ledger, events: Sequence[ev.Event], offsets: Sequence[int], times: Sequence[int]
) -> Receipt:
    arrivals = Arrivals(events, offsets, times)
    receipt = Receipt(arrivals.distinct_boards)
    if not _may_overflow(ledger, arrivals):
        _take(ledger, arrivals, receipt)
        return receipt
    for index, event in enumerate(events):
        one, track = arrivals.only([index]), ledger.tracks[event.board]
        numbers = track.entities.numbers
        if (
            len(numbers) + sum(name not in numbers for name in one.mentions.names)
            <= limits.ENTITIES_PER_BOARD
        ):
            _take(ledger, one, receipt)
        else:
            track.offset = offsets[index]
            receipt.causes[track.offset] = f"a board holds at most {limits.ENTITIES_PER_BOARD:,} entities"
    return receipt


def _may_overflow(ledger: Ledger, arrivals: Arrivals) -> bool:
    room = limits.ENTITIES_PER_BOARD - len(arrivals.mentions.names)
    if ledger.bound[ledger.size] <= room:
        return False
    return any(len(ledger.tracks[board].entities.numbers) > room for board in arrivals.distinct_boards)


def _take(ledger: Ledger, arrivals: Arrivals, receipt: Receipt) -> None:
    known = ledger.keys.add(ev.identities(arrivals.events), ledger.size)
    new = arrivals.only([i for i in range(len(arrivals.events)) if i not in known]) if known else arrivals
    receipt.answered += store(ledger, new)
    if not known:
        return
    # Stored apart, a record with a known id can be compared with the first, row against row.
    again = Ledger()
    receipt.answered += store(again, arrivals.only(list(known)))
    for place, (index, row) in enumerate(known.items()):
        event, offset = arrivals.events[index], arrivals.offsets[index]
        track = ledger.tracks[event.board]
        track.offset = max(track.offset, offset)
        if again.content(event.board, place) == ledger.content(event.board, row):
            receipt.repeats += 1
        else:
            receipt.causes[offset] = _conflict(event)


def _conflict(event: ev.Event) -> str:
    if event.id is not None:
        return f"id {event.id!r} was already used on this board, with other content"
    if type(event) is ev.Click:
        return "this click was already counted, with other content"
    return "this judge already gave another answer to this request"
