"""Typed events taken apart into columns, a whole batch at a time."""

import json
from collections.abc import Sequence
from itertools import chain

import orjson
from msgspec import UNSET

from streamrank.messages import events as ev
from streamrank.messages.events import Event
from streamrank.store import kinds

_DETAIL_FIELDS: dict[type, tuple[str, ...]] = {
    ev.Entity: ("name", "description", "image_urls", "retired"),
    ev.SettingsChange: ("settings",),
    ev.Retraction: ("event", "of_judge"),
}


class Arrivals:
    """Valid events, with where and when each was appended."""

    # Whether any event needs each of the ledger's optional parts. The others are never touched.
    judged = tagged = timed = weighted = detailed = False

    def __init__(self, events: Sequence[Event], offsets: Sequence[int], times: Sequence[int]) -> None:
        self.events, self.offsets, self.times = events, offsets, times
        boards: set[str] = set()
        row_kinds: list[int] = []
        # The entities that the events name, one event after another, and how many each names.
        names: list[str] = []
        sizes: list[int] = []
        self.boards, self.kinds, self.names, self.sizes = boards, row_kinds, names, sizes
        # By place among the names: 1 if chosen, or the tier in an ordering.
        self.marks: dict[int, int] = {}
        # The index, board and request of each answer.
        self.answers: list[tuple[int, str, str]] = []
        for event in events:
            boards.add(event.board)
            if type(event) is ev.Comparison:
                row_kinds.append(kinds.OF_OUTCOME[event.outcome])
                names.append(event.a)
                names.append(event.b)
                sizes.append(2)
                if event.request:
                    self.answers.append((len(sizes) - 1, event.board, event.request))
                if event.weight != 1.0:
                    self.weighted = True
            elif type(event) is ev.Click:
                row_kinds.append(kinds.CLICK)
                sizes.append(0)
                self.detailed = True
            elif type(event) is ev.Impression:
                row_kinds.append(kinds.IMPRESSION)
                names += event.shown
                sizes.append(len(event.shown))
            else:
                self._add_rarer(event)
            if event.judge:
                self.judged = True
            if event.time is not None or event.first_appended is not None:
                self.timed = True
            if event.tags:
                self.tagged = True

    def only(self, indexes: list[int]) -> "Arrivals":
        events, offsets, times = self.events, self.offsets, self.times
        return Arrivals(
            [events[i] for i in indexes], [offsets[i] for i in indexes], times and [times[i] for i in indexes]
        )

    def _add_rarer(self, event: Event) -> None:
        marks, start = self.marks, len(self.names)
        named: Sequence[str] = ()
        if type(event) is ev.Choice:
            kind, named = kinds.CHOICE, event.shown
            if len(event.chosen) == 1:
                marks[start + named.index(event.chosen[0])] = 1
            elif chosen := set(event.chosen):
                marks.update({place: 1 for place, name in enumerate(named, start) if name in chosen})
        elif type(event) is ev.Ordering:
            kind, named = kinds.ORDERING, list(chain.from_iterable(event.order))
            marks.update(enumerate([n for n, tier in enumerate(event.order) for _ in tier], start))
        elif type(event) is ev.Entity:
            kind, named, self.detailed = kinds.ENTITY, (event.entity,), True
        else:
            kind, self.detailed = (
                kinds.SETTINGS if type(event) is ev.SettingsChange else kinds.RETRACTION,
                True,
            )
        if request := getattr(event, "request", None):
            self.answers.append((len(self.sizes), event.board, request))
        self.kinds.append(kind)
        self.names += named
        self.sizes.append(len(named))


def append_times(events: Sequence[Event], times: Sequence[int]) -> Sequence[int]:
    firsts = [event.first_appended for event in events]
    if firsts.count(None) == len(firsts):
        return times
    return [
        time if first is None or first > time else first for first, time in zip(firsts, times, strict=True)
    ]


def event_times(events: Sequence[Event], appended: Sequence[int]) -> Sequence[int]:
    """An event's time is its append time, unless it gives an earlier one."""
    given = [event.time for event in events]
    if given.count(None) == len(given):
        return appended
    own = [time if time is None or type(time) is int else ev.milliseconds(time) for time in given]
    return [
        limit if time is None or time > limit else time for time, limit in zip(own, appended, strict=True)
    ]


def detail_of(event: Event) -> str:
    """What an entity, settings or retraction event says, or nothing."""
    said = {
        name: value for name in _DETAIL_FIELDS[type(event)] if (value := getattr(event, name)) is not UNSET
    }
    # The digest covers this text, and orjson's spelling of a float is not fixed.
    return json.dumps(said, sort_keys=True, separators=(",", ":"), ensure_ascii=False) if said else ""


def tag_text(tags: dict[str, str]) -> str:
    return orjson.dumps(tags, option=orjson.OPT_SORT_KEYS).decode()
