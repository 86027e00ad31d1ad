"""Writes accepted events into a ledger's columns. This is the hot path of the fold."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, repeat
from operator import getitem

import numpy as np

from streamrank import events as ev
from streamrank.votes import kinds, spread
from streamrank.votes.columns import HASH, packed, text_hash
from streamrank.votes.keys import keys_of
from streamrank.votes.ledger import LINK, Ledger
from streamrank.votes.spread import Arrivals

_clicked_hash = lru_cache(maxsize=2**14)(text_hash)


def store(ledger: Ledger, arrivals: Arrivals) -> list[tuple[str, str]]:
    """Returns the board and request of each answer among them."""
    events, mentions = arrivals.events, arrivals.mentions
    if not events:
        return []
    rows = range(ledger.size, ledger.size + len(events))
    first_member, appended, times, answered = ledger.bound[rows.start], arrivals.times, arrivals.times, []
    if not spread.are_bare(events):
        appended = spread.append_times(events, appended)
        times = spread.event_times(events, appended)
        answered = _store_optional(ledger, events, rows.start)
    ledger.size = rows.stop
    ledger.time.write(rows.start, times)
    ledger.kind.write(rows.start, mentions.kinds)
    ledger.members.load(first_member, _attach(ledger, arrivals, rows, appended))
    if mentions.sizes is None:
        ledger.bound.write(rows.start + 1, range(first_member + 2, first_member + 2 * len(rows) + 1, 2))
    else:
        ledger.bound.write(rows.start + 1, list(accumulate(mentions.sizes, initial=first_member))[1:])
        ledger.marks.write(first_member, mentions.marks)
        _store_details(ledger, arrivals, rows)
    return answered


def _attach(ledger: Ledger, arrivals: Arrivals, rows: range, appended: Sequence[int]) -> bytes:
    """Gives the rows to their boards, and returns the number of each entity mentioned, packed."""
    tracks, mentions = ledger.tracks, arrivals.mentions
    if len(arrivals.distinct_boards) == 1:
        track = tracks[arrivals.boards[0]]
        track.rows.frombytes(packed("I", rows))
        track.offset, track.now = arrivals.offsets[-1], max(track.now, max(appended))
        return track.entities.packed_numbers(mentions.names)
    numberings = []
    for board, row, offset, time in zip(arrivals.boards, rows, arrivals.offsets, appended, strict=True):
        track = tracks[board]
        track.rows.append(row)
        track.offset = offset
        if time > track.now:
            track.now = time
        numberings.append(track.entities.numbers)
    each_mention = chain.from_iterable(map(repeat, numberings, mentions.sizes or repeat(2)))
    return packed("I", list(map(getitem, each_mention, mentions.names)))


def _store_optional(ledger: Ledger, events: Sequence[ev.Event], first_row: int) -> list[tuple[str, str]]:
    judges, tags = [event.judge for event in events], [event.tags for event in events]
    if any(judges):
        numbers = ledger.judges.numbers
        ledger.judge.write(first_row, [numbers[judge or ""] for judge in judges])
    if any(tags):
        numbers = ledger.tag_sets.numbers
        ledger.tags.write(first_row, [numbers[spread.tag_text(each)] if each else 0 for each in tags])
    ledger.weight.write(
        first_row, [event.weight if type(event) is ev.Comparison else 1.0 for event in events]
    )
    requests = [getattr(event, "request", None) for event in events]
    if not any(requests):
        return []
    ledger.solicited.write(first_row, list(map(bool, requests)))
    return [(event.board, request) for event, request in zip(events, requests, strict=True) if request]


def _store_details(ledger: Ledger, arrivals: Arrivals, rows: range) -> None:
    if clicks := [event for event in arrivals.events if type(event) is ev.Click]:
        links = np.empty(len(clicks), LINK)
        impressions = keys_of([ev.id_identity(click.board, click.impression) for click in clicks])
        links["impression"] = impressions.view(LINK["impression"])
        links["entity"] = np.frombuffer(b"".join([_clicked_hash(click.entity) for click in clicks]), HASH)
        ledger.links += links.tobytes()
    for event, kind, row in zip(arrivals.events, arrivals.mentions.kinds, rows, strict=True):
        if kind == kinds.CLICK:
            ledger.click_rows.append(row)
        elif kind >= kinds.ENTITY:
            if kind != kinds.ENTITY:
                ledger.tracks[event.board].rules.append(row)
            if detail := spread.detail_of(event):
                ledger.details[row] = detail
