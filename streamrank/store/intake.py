"""Decides which events a ledger takes: not repeats, not conflicts, and not entities past a board's limit."""

from streamrank.messages import events as ev
from streamrank.messages import limits
from streamrank.store.ledger import Ledger
from streamrank.store.spread import Arrivals
from streamrank.store.storing import store


def append(ledger: Ledger, arrivals: Arrivals, causes: dict[int, str]) -> int:
    """Returns how many were repeats. Why each rejected event was goes into `causes`, by its offset."""
    room = limits.ENTITIES_PER_BOARD - len(arrivals.names)
    if ledger.has_at_most(room, arrivals.boards):
        return _take(ledger, arrivals, causes)
    repeats = 0
    for index, event in enumerate(arrivals.events):
        one, track = arrivals.only([index]), ledger.tracks[event.board]
        numbers = track.entities.numbers
        if len(numbers) + sum(name not in numbers for name in one.names) <= limits.ENTITIES_PER_BOARD:
            repeats += _take(ledger, one, causes)
        else:
            track.offset = arrivals.offsets[index]
            causes[track.offset] = f"a board holds at most {limits.ENTITIES_PER_BOARD:,} entities"
    return repeats


def _take(ledger: Ledger, arrivals: Arrivals, causes: dict[int, str]) -> int:
    known = ledger.keys.add(ev.identities(arrivals.events), ledger.size)
    if not known:
        store(ledger, arrivals)
        return 0
    store(ledger, arrivals.only([i for i in range(len(arrivals.events)) if i not in known]))
    # Stored apart, a record with a known id can be compared with the first, row against row.
    again, repeats = Ledger(), 0
    store(again, arrivals.only(list(known)))
    for place, (index, row) in enumerate(known.items()):
        event, offset = arrivals.events[index], arrivals.offsets[index]
        track = ledger.tracks[event.board]
        track.offset = max(track.offset, offset)
        if again.content(event.board, place) == ledger.content(event.board, row):
            repeats += 1
        else:
            causes[offset] = _conflict(event)
    return repeats


def _conflict(event: ev.Event) -> str:
    if event.id is not None:
        return f"id {event.id!r} was already used on this board, with other content"
    if type(event) is ev.Click:
        return "this click was already counted, with other content"
    return "this judge already gave another answer to this request"
