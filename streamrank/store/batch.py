"""Valid events as columns: the form in which the ledger takes them, from a log or straight from a table."""

import json
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, Self

import msgspec
import numpy as np
import orjson
from msgspec import UNSET

from streamrank.arrays import Ints
from streamrank.messages import events as ev
from streamrank.messages import kinds
from streamrank.messages.events import Event

# Later than any time, so that the earliest of an event's times is one that it has.
NO_TIME = 2**63 - 1

_DETAILED: dict[type, tuple[int, tuple[str, ...]]] = {
    ev.Entity: (kinds.ENTITY, ("name", "description", "image_urls", "retired")),
    ev.Task: (kinds.TASK, ("task", "text", "retired")),
    ev.Response: (kinds.RESPONSE, ("task", "text", "image_urls")),
    ev.SettingsChange: (kinds.SETTINGS, ("settings",)),
    ev.Retraction: (kinds.RETRACTION, ("event", "of_judge")),
    ev.Expiry: (kinds.EXPIRY, ("before", "judge_hashes")),
}
_BY_EVENT = (
    *("boards", "kinds", "sizes", "offsets", "append_times", "first_appended", "times"),
    *("identities", "made_ids", "weights", "judges", "tags"),
)
_BY_INDEX = ("shares", "requests", "features", "actions", "details")


class EventBatch(msgspec.Struct, gc=False):
    """Whoever builds one from columns answers for its events being valid, as `codec` does for records.

    A sequence has one item an event, or is empty if no event needs it. A dict is by the event's index.
    """

    boards: list[str]
    kinds: list[int]
    # How many entities each event names; and their names, one event after another.
    sizes: list[int]
    names: list[str]
    # By place among the names, where it is not 0: 1 if chosen, or the tier in an ordering.
    marks: dict[int, int] = {}
    offsets: Sequence[int] = ()
    # In epoch milliseconds, or NO_TIME.
    append_times: Sequence[int] = ()
    first_appended: Sequence[int] = ()
    times: Sequence[int] = ()
    # As `events.identities` gives them.
    identities: Sequence[str | None] = ()
    made_ids: Sequence[bool] = ()
    weights: Sequence[float] = ()
    # Empty text for none. Tags are as `tag_text` writes them.
    judges: Sequence[str] = ()
    tags: Sequence[str] = ()
    shares: dict[int, float] = {}
    requests: dict[int, str] = {}
    features: dict[int, Mapping[str, tuple[float, float]]] = {}
    # Of a click or a conversion: its impression's identity, its entity, and a conversion's action.
    actions: dict[int, tuple[str, str, str]] = {}
    details: dict[int, str] = {}
    # On one board, `names` may instead hold each name once, by first mention. These are then the mentions.
    codes: Ints | None = None

    @property
    def mentions(self) -> int:
        return len(self.names if self.codes is None else self.codes)

    @classmethod
    def of(cls, events: Sequence[Event], offsets: Sequence[int], append_times: Sequence[int]) -> Self:
        """This is the hot path of the fold."""
        boards: list[str] = []
        numbers: list[int] = []
        sizes: list[int] = []
        names: list[str] = []
        batch = cls(boards, numbers, sizes, names, {}, offsets, append_times)
        judged = tagged = timed = weighted = False
        for event in events:
            boards.append(event.board)
            if type(event) is ev.Comparison:
                if event.request or event.features:
                    batch._add_extras(event)
                if (kind := kinds.OF_OUTCOME.get(event.outcome)) is None:
                    kind, batch.shares[len(sizes)] = kinds.SHARE, float(event.outcome)
                numbers.append(kind)
                names.append(event.a)
                names.append(event.b)
                sizes.append(2)
                if event.weight != 1.0:
                    weighted = True
            elif type(event) is ev.Click:
                batch.actions[len(sizes)] = ev.id_identity(event.board, event.impression), event.entity, ""
                numbers.append(kinds.CLICK)
                sizes.append(0)
            elif type(event) is ev.Impression:
                numbers.append(kinds.IMPRESSION)
                names += event.shown
                sizes.append(len(event.shown))
            else:
                batch._add_rarer(event)
                weighted = weighted or getattr(event, "weight", 1.0) != 1.0
            if event.judge:
                judged = True
            if event.time is not None or event.first_appended is not None:
                timed = True
            if event.tags:
                tagged = True
        batch.identities = ev.identities(events)
        if judged:
            batch.judges = [event.judge or "" for event in events]
        if tagged:
            batch.tags = [tag_text(event.tags) if event.tags else "" for event in events]
        if weighted:
            batch.weights = [getattr(event, "weight", 1.0) for event in events]
        if timed:
            batch.times = _milliseconds([event.time for event in events])
            batch.first_appended = _milliseconds([event.first_appended for event in events])
        if batch.first_appended:
            batch.made_ids = [
                event.id_is_made is True and event.first_appended is not None for event in events
            ]
        return batch

    def only(self, indexes: Sequence[int]) -> "EventBatch":
        whole = {name: getattr(self, name) for name in _BY_EVENT}
        columns: dict[str, Any] = {
            name: column and [column[i] for i in indexes] for name, column in whole.items()
        }
        for name in _BY_INDEX:
            if sparse := getattr(self, name):
                columns[name] = {new: sparse[old] for new, old in enumerate(indexes) if old in sparse}
        starts = [0, *accumulate(self.sizes)]
        places = [place for index in indexes for place in range(starts[index], starts[index + 1])]
        marks = self.marks and {new: self.marks[old] for new, old in enumerate(places) if old in self.marks}
        if self.codes is not None:
            places = self.codes[places].tolist()
        return EventBatch(names=[self.names[place] for place in places], marks=dict(marks), **columns)

    def halves(self) -> tuple["EventBatch", "EventBatch"]:
        half = len(self.kinds) // 2
        return self.only(range(half)), self.only(range(half, len(self.kinds)))

    def appended(self) -> Sequence[int]:
        """When each event first came into a log. Empty if none has been in one."""
        if self.first_appended and self.append_times:
            earliest: list[int] = np.minimum(self.first_appended, self.append_times).tolist()
            return earliest
        return self.append_times or self.first_appended

    def _add_extras(self, event: ev.Comparison) -> None:
        if event.request:
            self.requests[len(self.sizes)] = event.request
        if event.features:
            self.features[len(self.sizes)] = event.features

    def _add_rarer(self, event: Event) -> None:
        index, start = len(self.sizes), len(self.names)
        named: Sequence[str] = ()
        if type(event) is ev.Choice:
            kind, named = kinds.CHOICE, event.shown
            if len(event.chosen) == 1:
                self.marks[start + named.index(event.chosen[0])] = 1
            elif chosen := set(event.chosen):
                self.marks.update({place: 1 for place, name in enumerate(named, start) if name in chosen})
        elif type(event) is ev.Ordering:
            kind, named = kinds.ORDERING, list(chain.from_iterable(event.order))
            self.marks.update(enumerate([n for n, tier in enumerate(event.order) for _ in tier], start))
        elif type(event) is ev.Conversion:
            kind = kinds.CONVERSION
            self.actions[index] = ev.id_identity(event.board, event.impression), event.entity, event.action
        else:
            kind, fields = _DETAILED[type(event)]
            named = (event.entity,) if isinstance(event, ev.Entity | ev.Response) else ()
            if said := {name: value for name in fields if (value := getattr(event, name)) is not UNSET}:
                # The digest covers this text, and orjson's spelling of a float is not fixed.
                text = json.dumps(said, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                self.details[index] = text
        if request := getattr(event, "request", None):
            self.requests[index] = request
        self.kinds.append(kind)
        self.names += named
        self.sizes.append(len(named))


def tag_text(tags: Mapping[str, str]) -> str:
    return orjson.dumps(tags, option=orjson.OPT_SORT_KEYS).decode()


def _milliseconds(times: list[Any]) -> Sequence[int]:
    if times.count(None) == len(times):
        return ()
    return [
        NO_TIME if time is None else time if type(time) is int else ev.milliseconds(time) for time in times
    ]
