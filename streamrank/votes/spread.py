"""Typed events taken apart into columns, a whole batch at a time."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import orjson
from msgspec import UNSET

from streamrank import events as ev
from streamrank.events import Comparison, Event
from streamrank.votes import kinds

_DETAIL_FIELDS: dict[type, tuple[str, ...]] = {
    ev.Entity: ("name", "description", "image_urls", "retired"),
    ev.SettingsChange: ("settings",),
    ev.Retraction: ("event", "of_judge"),
}


class Mentions(NamedTuple):
    """Each event's kind, and the entities that the events name, one after another."""

    kinds: list[int]
    names: list[str]
    # How many each event names. None when all are comparisons, which name two.
    sizes: list[int] | None = None
    # Beside the names: 1 if chosen, or the tier in an ordering. Trailing zeros may be missing.
    marks: Sequence[int] = ()


class Arrivals:
    """Valid events, with where and when each was appended."""

    __slots__ = ("boards", "distinct_boards", "events", "mentions", "offsets", "times")

    def __init__(self, events: Sequence[Event], offsets: Sequence[int], times: Sequence[int]) -> None:
        self.events, self.offsets, self.times = events, offsets, times
        self.mentions = _mentions_of(events)
        self.boards = boards = [event.board for event in events]
        self.distinct_boards = set(boards)

    def only(self, indexes: list[int]) -> "Arrivals":
        events, offsets, times = self.events, self.offsets, self.times
        return Arrivals(
            [events[i] for i in indexes], [offsets[i] for i in indexes], [times[i] for i in indexes]
        )


def _mentions_of(events: Sequence[Event]) -> Mentions:
    of_outcome = kinds.OF_OUTCOME
    comparisons: Sequence[Any] = events
    try:
        outcomes = [of_outcome[event.outcome] for event in comparisons]
    except AttributeError:
        return _mixed(events)
    names = [""] * (2 * len(events))
    names[::2], names[1::2] = [event.a for event in comparisons], [event.b for event in comparisons]
    return Mentions(outcomes, names)


def _mixed(events: Sequence[Event]) -> Mentions:
    row_kinds: list[int] = []
    names: list[str] = []
    sizes: list[int] = []
    marks: list[int] = []
    named: Sequence[str]
    for event in events:
        if type(event) is ev.Click:
            kind, named = kinds.CLICK, ()
        elif type(event) is ev.Impression:
            kind, named = kinds.IMPRESSION, event.shown
        elif type(event) is Comparison:
            kind, named = kinds.OF_OUTCOME[event.outcome], (event.a, event.b)
        elif type(event) is ev.Choice:
            kind, named = kinds.CHOICE, event.shown
            marks += chain([0] * (len(names) - len(marks)), map(set(event.chosen).__contains__, named))
        elif type(event) is ev.Ordering:
            kind, named = kinds.ORDERING, list(chain.from_iterable(event.order))
            marks += [0] * (len(names) - len(marks)) + [n for n, tier in enumerate(event.order) for _ in tier]
        elif type(event) is ev.Entity:
            kind, named = kinds.ENTITY, (event.entity,)
        else:
            kind, named = kinds.SETTINGS if type(event) is ev.SettingsChange else kinds.RETRACTION, ()
        row_kinds.append(kind)
        names += named
        sizes.append(len(named))
    return Mentions(row_kinds, names, sizes, marks)


def are_bare(events: Sequence[Event]) -> bool:
    """Whether none has an optional field that the ledger keeps in a column."""
    for event in events:
        if event.judge or event.time is not None or event.tags or event.first_appended is not None:
            return False
        if type(event) is Comparison:
            if event.request or event.weight != 1.0:
                return False
        elif getattr(event, "request", None):
            return False
    return True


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
