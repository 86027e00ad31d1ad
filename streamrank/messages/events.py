"""Every message of the log, declared once. Decoding, limits and the JSON Schemas all come from here."""

import hashlib
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from streamrank.errors import InvalidEvent
from streamrank.messages import limits, settings

EVERY_BOARD = "*"
# As seconds these lie from 1973 to 2286, and as milliseconds in the first months of 1970.
SECONDS_FROM, SECONDS_TO = 1e8, 1e10
_ID_MARK = "\0i"
YEAR_1, YEAR_10000 = -62_135_596_800_000, 253_402_300_800_000

Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH)]
Names = Annotated[list[Name], Meta(max_length=limits.LIST_LENGTH)]
SomeNames = Annotated[list[Name], Meta(min_length=1, max_length=limits.LIST_LENGTH)]
Milliseconds = Annotated[int, Meta(ge=YEAR_1, lt=YEAR_10000)]
Time = Milliseconds | Annotated[float, Meta(ge=YEAR_1, lt=YEAR_10000)] | Annotated[datetime, Meta(tz=True)]
Outcome = Literal["a", "b", "tie", "skip"]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0, le=limits.WEIGHT)]
_Feature = Annotated[float, Meta(ge=-limits.FEATURE, le=limits.FEATURE)]
Features = Annotated[dict[str, tuple[_Feature, _Feature]], Meta(max_length=limits.TAGS)]
_JudgeHash = Annotated[str, Meta(pattern="^[0-9a-f]{32}$", max_length=32)]
_Images = Annotated[list[str], Meta(max_length=limits.LIST_LENGTH)]

# Where an integer is read as its digits.
NAME_FIELDS = frozenset(
    {"board", "id", "judge", "request", "a", "b", "shown", "chosen", "order"}
    | {"impression", "entity", "event", "of_judge", "task"}
)


class _Event(msgspec.Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    board: Name
    id: Name | None = None
    time: Time | None = None
    judge: Name | None = None
    tags: Annotated[dict[str, str], Meta(max_length=limits.TAGS)] | None = None
    # Set when an export is imported, so that its append times survive the move.
    first_appended: Milliseconds | None = None
    # True where that import also gave the event its id, so that its seal survives too.
    id_is_made: Any = None


class Comparison(_Event, tag="comparison", kw_only=True):
    """One pairwise result. `a` was shown first. A number as `outcome` is the share of the win for `a`."""

    a: Name
    b: Name
    outcome: Outcome | Share
    weight: Weight = 1.0
    request: Name | None = None
    # By name, a number for `a` and one for `b`.
    features: Features | None = None

    def __post_init__(self) -> None:
        if self.a == self.b:
            raise InvalidEvent(f"{self.a!r} is compared with itself: `a` and `b` must differ")


class Choice(_Event, tag="choice", kw_only=True):
    """The entities picked out of a list, which `shown` gives in display order."""

    shown: SomeNames
    chosen: Names
    weight: Weight = 1.0
    request: Name | None = None

    def __post_init__(self) -> None:
        shown = _distinct(self.shown, "shown")
        if not shown.issuperset(self.chosen):
            raise InvalidEvent(f"{min(set(self.chosen) - shown)!r} is in `chosen` but not in `shown`")


class Ordering(_Event, tag="ordering", kw_only=True):
    """A ranked list, best first. The entities of one inner list are tied."""

    order: Annotated[list[SomeNames], Meta(min_length=1, max_length=limits.LIST_LENGTH)]
    weight: Weight = 1.0
    request: Name | None = None

    def __post_init__(self) -> None:
        names = [name for tier in self.order for name in tier]
        if len(names) > limits.LIST_LENGTH:
            raise InvalidEvent(f"`order` holds {len(names):,} entities; the limit is {limits.LIST_LENGTH:,}")
        _distinct(names, "order")


class Impression(_Event, tag="impression", kw_only=True):
    """A list was displayed. Its clicks come separately."""

    id: Name
    shown: SomeNames

    def __post_init__(self) -> None:
        _distinct(self.shown, "shown")


class Click(_Event, tag="click", kw_only=True):
    """Joins its impression, whichever comes first."""

    impression: Name
    entity: Name


class Conversion(_Event, tag="conversion", kw_only=True):
    """Something stronger than a click, such as a purchase. It joins as a click does, and implies one."""

    impression: Name
    entity: Name
    action: Name


class Task(_Event, tag="task", kw_only=True):
    """Adds, changes or retires a prompt. Votes on it inherit its `tags`. A field left out keeps its value."""

    task: Name
    text: str | UnsetType = UNSET
    retired: bool | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.text is UNSET and self.retired is UNSET and self.tags is None:
            raise InvalidEvent("a task needs `text`")


class Response(_Event, tag="response", kw_only=True):
    """What an entity answered to a task. It replaces the entity's earlier response to that task."""

    task: Name
    entity: Name
    text: str | None = None
    image_urls: _Images | None = None

    def __post_init__(self) -> None:
        if self.text is None and not self.image_urls:
            raise InvalidEvent("a response needs `text` or `image_urls`")


class Entity(_Event, tag="entity", kw_only=True):
    """Adds, describes or retires an entity. A field left out keeps its value; null clears it."""

    entity: Name
    name: Annotated[str, Meta(max_length=limits.NAME_LENGTH)] | UnsetType | None = UNSET
    description: str | UnsetType | None = UNSET
    image_urls: _Images | UnsetType | None = UNSET
    retired: bool | UnsetType | None = UNSET


class Broadcastable(_Event, kw_only=True):
    """An event that may name every board."""

    # Says that a `*` event was copied to each of this many partitions.
    partitions: int | None = None


class SettingsChange(Broadcastable, tag="settings", kw_only=True):
    """Merged into the board's settings by key; null resets a key."""

    settings: dict[str, Any]

    def __post_init__(self) -> None:
        self.settings = settings.checked(self.settings)


class Retraction(Broadcastable, tag="retraction", kw_only=True):
    """Takes back one event, or every vote of one judge, whether they came before or come after."""

    event: Name | None = None
    of_judge: Name | None = None

    def __post_init__(self) -> None:
        if (self.event is None) == (self.of_judge is None):
            raise InvalidEvent("a retraction needs exactly one of `event` and `of_judge`")


class Expiry(Broadcastable, tag="expiry", kw_only=True):
    """Votes appended before a time, or given by these judges, no longer count. It cannot be retracted."""

    before: Time | None = None
    # The first 32 hexadecimal digits of the SHA-256 of each name, so that the log need not hold the name.
    judge_hashes: Annotated[list[_JudgeHash], Meta(min_length=1, max_length=limits.LIST_LENGTH)] | None = None

    def __post_init__(self) -> None:
        if self.before is None and self.judge_hashes is None:
            raise InvalidEvent("an expiry needs `before` or `judge_hashes`")
        if self.before is not None:
            self.before = milliseconds(self.before)
            if SECONDS_FROM <= self.before < SECONDS_TO:
                raise InvalidEvent(
                    f"`before` is {self.before}, which looks like epoch seconds: give milliseconds"
                )

    def covers(self, event: _Event, append_time: int) -> bool:
        """Whether it would drop that earlier event."""
        if not isinstance(event, VOTES) or self.board not in (EVERY_BOARD, event.board):
            return False
        if self.before is not None and first_append_time(event, append_time) < milliseconds(self.before):
            return True
        return bool(event.judge and self.judge_hashes and judge_hash(event.judge) in self.judge_hashes)


# What an expiry drops.
VOTES = (Comparison, Choice, Ordering, Impression, Click, Conversion)

Event = (
    Comparison
    | Choice
    | Ordering
    | Impression
    | Click
    | Conversion
    | Task
    | Response
    | Entity
    | SettingsChange
    | Retraction
    | Expiry
)


def is_lone(event: _Event, partition: int, partitions: int) -> bool:
    """Whether it names every board, but was not copied to each partition."""
    is_whole_log = partitions == 1 and partition == 0
    return (
        event.board == EVERY_BOARD and not is_whole_log and getattr(event, "partitions", None) != partitions
    )


def first_append_time(event: _Event, append_time: int) -> int:
    return append_time if event.first_appended is None else min(event.first_appended, append_time)


def judge_hash(judge: str) -> str:
    return hashlib.sha256(judge.encode()).hexdigest()[:32]


def id_identity(board: str, event_id: str) -> str:
    return f"{board}{_ID_MARK}{event_id}"


def split_identity(identity: str) -> tuple[str, str]:
    """The board and the id that `id_identity` joined. The id is empty for any other identity."""
    board, rest = identity.split("\0", 1)
    return board, rest[1:] if rest[0] == _ID_MARK[1] else ""


def identities(events: Sequence[Event]) -> list[str | None]:
    """What makes two records one event. None for an event that counts each time it is sent."""
    found: list[str | None] = []
    for event in events:
        if event.id is not None:
            found.append(f"{event.board}{_ID_MARK}{event.id}")
        elif type(event) is Click:
            found.append(f"{event.board}\0c{len(event.impression)}:{event.impression}{event.entity}")
        elif request := event.request if type(event) is Comparison else getattr(event, "request", None):
            found.append(f"{event.board}\0r{len(request)}:{request}{event.judge or ''}")
        elif type(event) is Conversion:
            found.append(f"{event.board}\0v{(event.impression, event.entity, event.action)!a}")
        else:
            found.append(None)
    return found


def milliseconds(time: float | datetime) -> int:
    return round(time.timestamp() * 1000 if isinstance(time, datetime) else time)


def _distinct(names: Sequence[str], field: str) -> set[str]:
    """Raises if a name repeats."""
    if len(distinct := set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InvalidEvent(f"{repeated!r} is in `{field}` twice")
    return distinct
