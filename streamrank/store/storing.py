"""Writes accepted events into a ledger's columns. This is the hot path of the fold."""

from collections.abc import Sequence
from itertools import accumulate, chain, repeat
from operator import getitem

import numpy as np

from streamrank.messages import events as ev
from streamrank.store import kinds, spread
from streamrank.store.columns import HASH, text_hash
from streamrank.store.keys import keys_of
from streamrank.store.ledger import LINK, Ledger
from streamrank.store.spread import Arrivals

_MOST_HASHES = 2**16


class _Hashes(dict[str, bytes]):
    """Of the names clicked lately. Three times as quick as `lru_cache` once they outgrow the processor's."""

    def __missing__(self, name: str) -> bytes:
        if len(self) >= _MOST_HASHES:
            self.clear()
        self[name] = found = text_hash(name)
        return found


_CLICKED = _Hashes()


def store(ledger: Ledger, arrivals: Arrivals) -> None:
    events, first_row = arrivals.events, ledger.size
    if not events:
        return
    ledger.size += len(events)
    rows = range(first_row, ledger.size)
    appended = times = arrivals.times
    if arrivals.timed:
        appended = spread.append_times(events, appended)
        times = spread.event_times(events, appended)
    if any(times):
        ledger.time.write(first_row, times)
    if arrivals.marks:
        marks = np.zeros(len(arrivals.names), np.uint16)
        marks[list(arrivals.marks)] = list(arrivals.marks.values())
        ledger.marks.load(len(ledger.members), marks.tobytes())
    ledger.kind.add(arrivals.kinds)
    ledger.bound.add([*accumulate(arrivals.sizes, initial=ledger.bound.pop())])
    ledger.solicited.frombytes(bytes(len(events)))
    for index, _, _ in arrivals.answers:
        ledger.solicited[first_row + index] = 1
    _attach(ledger, arrivals, rows, appended)
    if arrivals.judged or arrivals.tagged or arrivals.weighted:
        _store_optional(ledger, arrivals, first_row)
    if arrivals.detailed:
        _store_details(ledger, arrivals, rows)


def _attach(ledger: Ledger, arrivals: Arrivals, rows: range, appended: Sequence[int]) -> None:
    """Gives the rows to their boards, which number the entities mentioned."""
    tracks = ledger.tracks
    if len(arrivals.boards) == 1:
        track = tracks[arrivals.events[0].board]
        track.rows.add(rows)
        track.offset, track.now = arrivals.offsets[-1], max(track.now, *appended)
        track.entities.add_numbers(arrivals.names, ledger.members)
        return
    numberings = []
    for event, row, offset, time in zip(arrivals.events, rows, arrivals.offsets, appended, strict=True):
        track = tracks[event.board]
        track.rows.append(row)
        track.offset = offset
        if time > track.now:
            track.now = time
        numberings.append(track.entities.numbers)
    each_mention = chain.from_iterable(map(repeat, numberings, arrivals.sizes))
    ledger.members.add(list(map(getitem, each_mention, arrivals.names)))


def _store_optional(ledger: Ledger, arrivals: Arrivals, first_row: int) -> None:
    events = arrivals.events
    if arrivals.judged:
        numbers = ledger.judges.numbers
        ledger.judge.write(first_row, [numbers[event.judge or ""] for event in events])
    if arrivals.tagged:
        numbers = ledger.tag_sets.numbers
        ledger.tags.write(first_row, [numbers[spread.tag_text(e.tags)] if e.tags else 0 for e in events])
    if arrivals.weighted:
        ledger.weight.write(first_row, [e.weight if type(e) is ev.Comparison else 1.0 for e in events])


def _store_details(ledger: Ledger, arrivals: Arrivals, rows: range) -> None:
    row_kinds = np.frombuffer(bytes(arrivals.kinds), np.uint8)
    if clicks := [event for event in arrivals.events if type(event) is ev.Click]:
        links = np.empty(len(clicks), LINK)
        impressions = keys_of([ev.id_identity(click.board, click.impression) for click in clicks])
        links["impression"] = impressions.view(LINK["impression"])
        links["entity"] = np.frombuffer(b"".join([_CLICKED[click.entity] for click in clicks]), HASH)
        ledger.links += links.tobytes()
        ledger.click_rows.add_array(np.flatnonzero(row_kinds == kinds.CLICK) + rows.start)
    for index in np.flatnonzero(row_kinds >= kinds.ENTITY).tolist():
        event = arrivals.events[index]
        if type(event) is not ev.Entity:
            ledger.tracks[event.board].rules.append(rows[index])
        if detail := spread.detail_of(event):
            ledger.details[rows[index]] = detail
