"""Every accepted event of a partition, one row each.

All boards share the columns, so a batch costs the same however many boards it touches, a small board
costs little, and a checkpoint is just the rows since the last one.
"""

from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from msgspec import UNSET
from numpy.typing import NDArray

from streamrank import events as ev
from streamrank import limits
from streamrank.events import Comparison, Event
from streamrank.votes import kinds
from streamrank.votes.arrays import Ints
from streamrank.votes.columns import HASH_BYTES, Column, Symbols, text_hash
from streamrank.votes.keys import KEY_BYTES, KeyIndex, key_of

LINK = np.dtype([("impression", f"V{KEY_BYTES}"), ("entity", f"V{HASH_BYTES}")])
_NEVER = -(2**63)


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
        known = self.keys.add(ev.identities(events), self.size)
        if not known:
            return self._store(events, offsets, times)
        new = [index for index in range(len(events)) if index not in known]
        receipt = self._store([events[i] for i in new], [offsets[i] for i in new], [times[i] for i in new])
        receipt.causes = {new[index]: cause for index, cause in receipt.causes.items()}
        repeats = Ledger()
        repeats._store([events[index] for index in known], range(len(known)), range(len(known)))
        for place, (index, row) in enumerate(known.items()):
            event = events[index]
            track = self.tracks[event.board]
            track.offset = max(track.offset, offsets[index])
            receipt.boards.add(event.board)
            if repeats._content(event.board, place) == self._content(event.board, row):
                receipt.repeats += 1
                if request := getattr(event, "request", None):
                    receipt.answered.append((event.board, request))
            else:
                receipt.causes[index] = _conflict(event)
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

    def _store(self, events: Sequence[Event], offsets: Sequence[int], times: Sequence[int]) -> Receipt:
        """The hot loop of the fold. Comparisons are handled in line."""
        receipt, count, first_row = Receipt(), len(events), self.size
        first_member = self.bound[first_row]
        members: list[int] = []
        marks: list[int] = []
        row_kinds, bounds, solicited = [kinds.VOID] * count, [0] * count, [0] * count
        judges, tags, weights, event_times = [0] * count, [0] * count, [1.0] * count, list(times)
        judge_numbers, tag_numbers = self.judges.numbers, self.tag_sets.numbers
        nearly_full, of_outcome = limits.ENTITIES_PER_BOARD - limits.LIST_LENGTH, kinds.OF_OUTCOME
        board = None
        for index, event in enumerate(events):
            if event.board != board:
                board = event.board
                receipt.boards.add(board)
                track = self.tracks[board]
                numbers = track.entities.numbers
            track.offset = offsets[index]
            if len(numbers) > nearly_full and _overflows(event, numbers):
                receipt.causes[index] = f"a board holds at most {limits.ENTITIES_PER_BOARD:,} entities"
                bounds[index] = first_member + len(members)
                continue
            if type(event) is Comparison:
                members.append(numbers[event.a])
                members.append(numbers[event.b])
                row_kinds[index] = of_outcome[event.outcome]
                weights[index] = event.weight
                request = event.request
            else:
                row_kinds[index], names, own_marks = _spread(event)
                if own_marks:
                    marks += [0] * (len(members) - len(marks)) + own_marks
                members += map(numbers.__getitem__, names)
                self._store_detail(event, first_row + index, track)
                request = getattr(event, "request", None)
            bounds[index] = first_member + len(members)
            track.rows.append(first_row + index)
            if request is not None:
                solicited[index] = 1
                receipt.answered.append((board, request))
            if event.judge is not None:
                judges[index] = judge_numbers[event.judge]
            if event.tags:
                tags[index] = tag_numbers[_canonical(event.tags)]
            appended = event_times[index]
            if event.first_appended is not None:
                appended = event_times[index] = min(appended, event.first_appended)
            if appended > track.now:
                track.now = appended
            if event.time is not None:
                event_times[index] = min(appended, ev.milliseconds(event.time))
        self.size += count
        self.kind.write(first_row, row_kinds)
        self.time.write(first_row, event_times)
        self.weight.write(first_row, weights)
        self.solicited.write(first_row, solicited)
        self.judge.write(first_row, judges)
        self.tags.write(first_row, tags)
        self.bound.write(first_row + 1, bounds)
        self.members.write(first_member, members)
        self.marks.write(first_member, marks)
        return receipt

    def _store_detail(self, event: Event, row: int, track: Track) -> None:
        if type(event) is ev.Click:
            self.click_rows.append(row)
            self.links += key_of(ev.id_identity(event.board, event.impression)) + text_hash(event.entity)
        elif fields := _DETAIL_FIELDS.get(type(event)):
            if type(event) is not ev.Entity:
                track.rules.append(row)
            if detail := {name: value for name in fields if (value := getattr(event, name)) is not UNSET}:
                self.details[row] = _canonical(detail)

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


_DETAIL_FIELDS: dict[type, tuple[str, ...]] = {
    ev.Entity: ("name", "description", "image_urls", "retired"),
    ev.SettingsChange: ("settings",),
    ev.Retraction: ("event", "of_judge"),
}


def _spread(event: Event) -> tuple[int, list[str], list[int] | None]:
    """An event's kind, the entities that it mentions, and their marks."""
    match event:
        case ev.Click():
            return kinds.CLICK, [], None
        case ev.Impression():
            return kinds.IMPRESSION, event.shown, None
        case ev.Choice():
            return kinds.CHOICE, event.shown, list(map(set(event.chosen).__contains__, event.shown))
        case ev.Ordering():
            tiers = [place for place, tier in enumerate(event.order) for _ in tier]
            return kinds.ORDERING, [name for tier in event.order for name in tier], tiers
        case Comparison():
            return kinds.OF_OUTCOME[event.outcome], [event.a, event.b], None
        case ev.Entity():
            return kinds.ENTITY, [event.entity], None
        case ev.SettingsChange():
            return kinds.SETTINGS, [], None
        case ev.Retraction():
            return kinds.RETRACTION, [], None


def _overflows(event: Event, numbers: dict[str, int]) -> bool:
    return len(numbers) + sum(name not in numbers for name in _spread(event)[1]) > limits.ENTITIES_PER_BOARD


def _canonical(value: Any) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()


def _conflict(event: Event) -> str:
    if event.id is not None:
        return f"id {event.id!r} was already used on this board, with other content"
    if type(event) is ev.Click:
        return "this click was already counted, with other content"
    return "this judge already gave another answer to this request"
