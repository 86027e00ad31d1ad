"""Every accepted event of a partition, one row each.

All boards share the columns, so a batch costs the same however many boards it touches, a small board
costs little, and a checkpoint is just the rows since the last one.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, chain, repeat
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrank import events as ev
from streamrank import limits
from streamrank.events import Comparison, Event
from streamrank.votes import kinds, spread
from streamrank.votes.arrays import Ints
from streamrank.votes.columns import HASH, Column, Symbols, packed, text_hash
from streamrank.votes.keys import KEY_BYTES, KeyIndex, key_of
from streamrank.votes.spread import Mentions

LINK = np.dtype([("impression", f"V{KEY_BYTES}"), ("entity", HASH)])
_NEVER = -(2**63)
_clicked_hash = lru_cache(maxsize=2**14)(text_hash)


class Track:
    """One board's part of the ledger."""

    __slots__ = ("entities", "hashed", "now", "offset", "rows", "rules")

    def __init__(self) -> None:
        self.rows = array("I")
        # Those of the rows that are settings or retractions.
        self.rules = array("I")
        self.entities = Symbols()
        # The last record that named the board, accepted or not.
        self.offset = -1
        # The latest append time among the rows.
        self.now = _NEVER
        # How many rows the digest has absorbed for good, and its state there.
        self.hashed = (0, bytes(32))


class Tracks(dict[str, Track]):
    def __missing__(self, board: str) -> Track:
        track = self[board] = Track()
        return track


@dataclass(slots=True)
class Receipt:
    """What became of a batch. Indexes count within it."""

    boards: set[str] = field(default_factory=set)
    repeats: int = 0
    causes: dict[int, str] = field(default_factory=dict)
    # The board and request of each answer, repeats included.
    answered: list[tuple[str, str]] = field(default_factory=list)


class Ledger:
    def __init__(self) -> None:
        self.tracks = Tracks()
        self.size = 0
        self.keys = KeyIndex()
        self.kind = Column("B")
        self.time = Column("q")
        self.weight = Column("d", 1.0)
        self.solicited = Column("B")
        self.judge, self.judges = Column("I"), Symbols("")
        self.tags, self.tag_sets = Column("I"), Symbols("")
        # Row r mentions the entities in members[bound[r] : bound[r + 1]], by their number on its board.
        self.bound = Column("I")
        self.members = Column("I")
        # Beside members: 1 if chosen, or the tier in an ordering.
        self.marks = Column("H")
        # A click names no entity into being: it keeps its impression's key and its entity's hash.
        self.click_rows = array("I")
        self.links = bytearray()
        # The JSON of what an entity, settings or retraction row says.
        self.details: dict[int, str] = {}

    def append(self, events: Sequence[Event], offsets: Sequence[int], times: Sequence[int]) -> Receipt:
        receipt, mentions, boards = Receipt(), spread.mentions_of(events), [event.board for event in events]
        receipt.boards = {boards[0]} if boards and boards.count(boards[0]) == len(boards) else set(boards)
        if self._may_overflow(receipt.boards, len(mentions.names)):
            for index, event in enumerate(events):
                self._append_if_room(event, offsets[index], times[index], index, receipt)
        else:
            self._append(events, mentions, boards, offsets, times, receipt)
        return receipt

    def extents(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where each row's entities start in `members`, and how many they are."""
        starts = self.bound.take(rows).astype(np.int64)
        return starts, self.bound.take(rows + 1) - starts

    def rows_of_kind(self, kind: int, rows: Sequence[int]) -> list[int]:
        return [row for row in rows if self.kind[row] == kind]

    def links_of(self, click_rows: Ints) -> NDArray[np.void]:
        places = np.frombuffer(self.click_rows, np.uint32).searchsorted(click_rows.astype(np.uint32))
        return np.frombuffer(self.links, LINK).take(places)

    def _may_overflow(self, boards: set[str], mentions: int) -> bool:
        room = limits.ENTITIES_PER_BOARD - mentions
        if self.bound[self.size] <= room:
            return False
        return any(len(self.tracks[board].entities.numbers) > room for board in boards)

    def _append_if_room(self, event: Event, offset: int, time: int, index: int, receipt: Receipt) -> None:
        track, mentions = self.tracks[event.board], spread.mentions_of([event])
        numbers = track.entities.numbers
        if len(numbers) + sum(name not in numbers for name in mentions.names) <= limits.ENTITIES_PER_BOARD:
            self._append([event], mentions, [event.board], [offset], [time], receipt, index)
        else:
            track.offset = offset
            receipt.causes[index] = f"a board holds at most {limits.ENTITIES_PER_BOARD:,} entities"

    def _append(
        self,
        events: Sequence[Event],
        mentions: Mentions,
        boards: list[str],
        offsets: Sequence[int],
        times: Sequence[int],
        receipt: Receipt,
        first_index: int = 0,
    ) -> None:
        known = self.keys.add(ev.identities(events), self.size)
        if not known:
            return self._store(events, mentions, boards, offsets, times, receipt)
        new = [index for index in range(len(events)) if index not in known]
        self._store_some(new, events, offsets, times, receipt)
        repeats = Ledger()
        repeats._store_some(list(known), events, offsets, times, receipt)
        for place, (index, row) in enumerate(known.items()):
            track = self.tracks[board := boards[index]]
            track.offset = max(track.offset, offsets[index])
            if repeats._content(board, place) == self._content(board, row):
                receipt.repeats += 1
            else:
                receipt.causes[first_index + index] = _conflict(events[index])
        return None

    def _store_some(
        self,
        indexes: list[int],
        events: Sequence[Event],
        offsets: Sequence[int],
        times: Sequence[int],
        receipt: Receipt,
    ) -> None:
        some = [events[index] for index in indexes]
        places = [offsets[index] for index in indexes], [times[index] for index in indexes]
        self._store(some, spread.mentions_of(some), [event.board for event in some], *places, receipt)

    def _store(
        self,
        events: Sequence[Event],
        mentions: Mentions,
        boards: list[str],
        offsets: Sequence[int],
        times: Sequence[int],
        receipt: Receipt,
    ) -> None:
        if not events:
            return
        rows = range(self.size, self.size + len(events))
        first_member, own_times = self.bound[rows.start], times
        if not spread.are_bare(events):
            times = spread.append_times(events, times)
            own_times = spread.event_times(events, times)
            self._store_optional(events, rows.start, receipt)
        self.size = rows.stop
        self.time.write(rows.start, own_times)
        self.kind.write(rows.start, mentions.kinds)
        self.members.write(
            first_member, self._attach(rows, mentions, boards, offsets, times, len(receipt.boards) == 1)
        )
        if mentions.sizes is None:
            self.bound.write(rows.start + 1, range(first_member + 2, first_member + 2 * len(rows) + 1, 2))
        else:
            self.bound.write(rows.start + 1, list(accumulate(mentions.sizes, initial=first_member))[1:])
            self.marks.write(first_member, mentions.marks)
            self._store_details(events, mentions.kinds, rows)

    def _attach(
        self,
        rows: range,
        mentions: Mentions,
        boards: list[str],
        offsets: Sequence[int],
        times: Sequence[int],
        one_board: bool,
    ) -> list[int]:
        """Gives the rows to their boards, and returns the number of each entity mentioned."""
        if one_board:
            track = self.tracks[boards[0]]
            track.rows.frombytes(packed("I", rows))
            track.offset, track.now = offsets[-1], max(track.now, max(times))
            return list(map(track.entities.numbers.__getitem__, mentions.names))
        numberings = []
        for board, row, offset, time in zip(boards, rows, offsets, times, strict=True):
            track = self.tracks[board]
            track.rows.append(row)
            track.offset = offset
            if time > track.now:
                track.now = time
            numberings.append(track.entities.numbers)
        each_mention = chain.from_iterable(map(repeat, numberings, mentions.sizes or repeat(2)))
        return list(map(getitem, each_mention, mentions.names))

    def _store_optional(self, events: Sequence[Event], first_row: int, receipt: Receipt) -> None:
        judges, tags = [event.judge for event in events], [event.tags for event in events]
        if any(judges):
            numbers = self.judges.numbers
            self.judge.write(first_row, [numbers[judge or ""] for judge in judges])
        if any(tags):
            numbers = self.tag_sets.numbers
            self.tags.write(first_row, [numbers[spread.tag_text(each)] if each else 0 for each in tags])
        self.weight.write(first_row, [event.weight if type(event) is Comparison else 1.0 for event in events])
        requests = [getattr(event, "request", None) for event in events]
        if any(requests):
            self.solicited.write(first_row, list(map(bool, requests)))
            receipt.answered += [
                (event.board, id_) for event, id_ in zip(events, requests, strict=True) if id_
            ]

    def _store_details(self, events: Sequence[Event], row_kinds: list[int], rows: range) -> None:
        for event, kind, row in zip(events, row_kinds, rows, strict=True):
            if type(event) is ev.Click:
                self.click_rows.append(row)
                self.links += key_of(ev.id_identity(event.board, event.impression))
                self.links += _clicked_hash(event.entity)
            elif kind >= kinds.ENTITY:
                if kind != kinds.ENTITY:
                    self.tracks[event.board].rules.append(row)
                if detail := spread.detail_of(event):
                    self.details[row] = detail

    def _content(self, board: str, row: int) -> tuple[Any, ...]:
        """All that a row says, its time aside."""
        kind, start, end = self.kind[row], self.bound[row], self.bound[row + 1]
        names = self.tracks[board].entities.texts
        link = bisect_left(self.click_rows, row) * LINK.itemsize if kind == kinds.CLICK else None
        return (
            kind,
            [names[member] for member in self.members.slice(start, end)],
            kind > kinds.SKIP and self.marks.slice(start, end),
            self.weight[row],
            self.solicited[row],
            self.judges.texts[self.judge[row]],
            self.tag_sets.texts[self.tags[row]],
            self.details.get(row) if link is None else self.links[link : link + LINK.itemsize],
        )


def _conflict(event: Event) -> str:
    if event.id is not None:
        return f"id {event.id!r} was already used on this board, with other content"
    if type(event) is ev.Click:
        return "this click was already counted, with other content"
    return "this judge already gave another answer to this request"
