"""Metarank's and User Behavior Insights' records as lists and what was done on them. A query is a board."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import xxhash

from streamrank.errors import InvalidEvent
from streamrank.files import names
from streamrank.files.events.fields import Head, is_event
from streamrank.files.options import ReadOptions
from streamrank.files.records import quoted, utc_milliseconds
from streamrank.messages import codec, limits
from streamrank.messages.codec import UNREADABLE
from streamrank.messages.events import EVERY_BOARD

NO_LIST, NO_RESULTS = "clicks whose list is missing", "lists with no results"
# Of the lists that share an id, a click is compared with this many.
NEAREST_LISTS = 100
_METARANK = ("ranking", "interaction", "item", "user", "metadata")
_QUERY_FIELDS = ("query", "q", "search", "search_query", "user_query")
_BOARDS_APART = {"": "(empty query)", EVERY_BOARD: "(query *)"}
_BULK_LINE = re.compile(rb'\{\s*"(index|create)"\s*:\s*\{[^{}]*\}\s*\}')
_ACTIONS = {
    "click": "(search)?(item|product|result|hit|doc|document)?click(ed|through)?(item|result)?|selectitem",
    "add_to_cart": "(item|product)?(add|added)?(to)?(cart|basket|bag)(add)?",
    "purchase": "(item|product)?(purchase|purchased|buy|bought|order|ordered)",
    "impression": "(item|product|result)?impression",
}
# Epoch seconds are smaller, from 1973 on, and microseconds larger.
_MILLISECONDS_FROM, _MILLISECONDS_TO = 1e11, 1e14
_Name = str | int
_Time = str | float | None
_encode = msgspec.json.Encoder().encode


class Shown(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type", tag="impression"):
    board: str
    id: str
    shown: list[str]
    judge: str | None = None
    time: int | None = None
    tags: dict[str, str] | None = None

    def record(self) -> bytes:
        """Raises InvalidEvent for a list that the log would not take."""
        record = _encode(self)
        # A short record is within every limit.
        if len(record) > limits.NAME_LENGTH or "\0" in self.board or self.board in ("", EVERY_BOARD):
            codec.decode(record)
        return record

    def content(self) -> str:
        return xxhash.xxh3_64_hexdigest(_encode([self.shown, self.judge]))

    def beside(self, first: "Shown") -> "Shown":
        """With an id of its own, if it differs from the first list that had its id on its board."""
        is_repeat = (self.shown, self.judge) == (first.shown, first.judge)
        return self if is_repeat else msgspec.structs.replace(self, id=f"{self.id}#{self.content()}")


def source_id(list_id: str) -> str:
    """The id that a list came with, before `beside`."""
    return re.sub(r"#[0-9a-f]{16}$", "", list_id)


class Action(msgspec.Struct, gc=False):
    """A click or a conversion, which needs the board of its list."""

    list_id: str
    entity: str
    action: str
    judge: str | None
    time: int | None

    def record(self, board: str, list_id: str) -> bytes:
        if self.action == "click":
            return _encode(_Joined("click", board, list_id, self.entity, self.time))
        return _encode(_Joined("conversion", board, list_id, self.entity, self.time, self.action))

    def list_among(self, nearest_first: Sequence[Shown]) -> Shown:
        """Where an id was used for several lists, the one that showed the entity to the same user."""
        return max(nearest_first, key=lambda each: (self.entity in each.shown, self.judge == each.judge))


class _Joined(msgspec.Struct, omit_defaults=True, gc=False):
    type: str
    board: str
    impression: str
    entity: str
    time: int | None = None
    action: str | None = None


class Piece(msgspec.Struct, gc=False):
    """One item of a list that comes item by item. Without an entity, it is the query."""

    list_id: str
    entity: str | None
    position: float | None
    board: str | None
    judge: str | None
    time: int | None


def assembled(pieces: Sequence[Piece], default_board: str) -> Iterator[Shown]:
    """The lists that the pieces of one id make: one for each user and query."""
    queries = {piece.judge: piece for piece in reversed(pieces) if piece.entity is None}
    lists: dict[tuple[str, str | None], list[Piece]] = {}
    for piece in pieces:
        if piece.entity is not None:
            query = queries.get(piece.judge) or next(iter(queries.values()), piece)
            board = piece.board or query.board or default_board
            lists.setdefault((board, piece.judge or query.judge), []).append(piece)
    for (board, judge), items in lists.items():
        items.sort(key=lambda piece: (piece.position is None, piece.position or 0))
        shown = distinct([piece.entity for piece in items])
        yield Shown(board=board, id=items[0].list_id, shown=shown, judge=judge, time=items[0].time)


# A string says why a record is of no use.
Found = Shown | Action | Piece | str


class _Item(msgspec.Struct, gc=False):
    id: _Name


class _Field(msgspec.Struct, gc=False):
    name: str
    value: Any = None


class _Metarank(msgspec.Struct, gc=False):
    event: str
    id: _Name | None = None
    timestamp: _Time = None
    user: _Name | None = None
    items: list[_Item] | None = None
    fields: list[_Field] | None = None
    ranking: _Name | None = None
    type: str | None = None
    item: _Name | None = None


class _Object(msgspec.Struct, gc=False):
    object_id: _Name | None = None


class _Attributes(msgspec.Struct, gc=False):
    object: _Object | None = None
    position: Any = None
    rank: Any = None


class _Insight(msgspec.Struct, gc=False):
    query_id: _Name | None = None
    client_id: _Name | None = None
    timestamp: _Time = None
    user_query: _Name | None = None
    query_response_hit_ids: list[_Name | None] | str | None = None
    # The names that earlier versions of the plug-in gave them.
    query_response_object_ids: list[_Name | None] | None = None
    query_response_objects_ids: list[_Name | None] | None = None
    action_name: str | None = None
    event_attributes: _Attributes | None = None


# Not strict, because an id that has been through a data frame is 7.0.
_read_metarank = msgspec.json.Decoder(_Metarank, strict=False).decode
_read_insight = msgspec.json.Decoder(_Insight, strict=False).decode


def is_telemetry(record: bytes, head: Head) -> bool:
    if head.event in _METARANK and head.type != "retraction":
        return True
    if head.action_name is not None:
        return not is_event(head)
    has_ubi_field = head.query_id is not None or head.user_query is not None
    return head.type is None and (has_ubi_field or bool(_BULK_LINE.fullmatch(record)))


def convert(record: bytes, head: Head, options: ReadOptions, default_board: str) -> Found:
    """Raises InvalidEvent for a record that breaks its format."""
    try:
        if head.event in _METARANK:
            return _from_metarank(_read_metarank(record), options, default_board)
        if head.query_id is None and _BULK_LINE.fullmatch(record):
            return "`index` lines of the bulk form"
        return _from_insight(_read_insight(record), options, default_board)
    except UNREADABLE as error:
        kind = "Metarank" if head.event in _METARANK else "UBI"
        raise InvalidEvent(f"not a valid {kind} record: {error}") from None


def board_of(query: Any, options: ReadOptions) -> str | None:
    if options.board is not None or query is None:
        return options.board
    name = " ".join(map(str, query)) if isinstance(query, list) else str(query)
    name = names.folded(name) if options.names == "fold" else name.strip()
    return _BOARDS_APART.get(name, name)


def shown(list_id: Any, board: str, items: list[Any], user: Any, time: _Time) -> Shown | str:
    if not (entities := distinct(items)):
        return NO_RESULTS
    if list_id in (None, ""):
        return "lists without an id"
    return Shown(board=board, id=str(list_id), shown=entities, judge=_name(user), time=milliseconds(time))


def acted(action: str, list_id: Any, item: Any, user: Any, time: _Time) -> Action | str:
    if (list_id := _name(list_id)) is None:
        return NO_LIST
    if (item := _name(item)) is None:
        return "clicks on no result"
    if max(len(list_id), len(item), len(action)) > limits.NAME_LENGTH:
        raise InvalidEvent(f"a name has at most {limits.NAME_LENGTH:,} characters")
    return Action(list_id, item, action, _name(user), milliseconds(time))


@lru_cache(1024)
def action_named(name: str) -> str | None:
    return next(
        (action for action, forms in _ACTIONS.items() if re.fullmatch(forms, names.plain(name))), None
    )


def milliseconds(time: _Time) -> int | None:
    if time is None or time == "":
        return None
    try:
        if isinstance(time, str) and (":" in time or not time.replace(".", "", 1).isdigit()):
            moment = utc_milliseconds(time)
            # A clock that was never set. As a number, this would be refused for epoch seconds.
            return None if 0 <= moment < 1e10 else moment
        if abs(number := float(time)) < _MILLISECONDS_TO:
            return round(number * 1000 if 1e8 <= number < _MILLISECONDS_FROM else number)
    except (ValueError, TypeError, OverflowError):
        pass
    raise InvalidEvent(f"timestamp {quoted(str(time))} is neither ISO 8601 nor epoch milliseconds")


def _from_metarank(it: _Metarank, options: ReadOptions, default_board: str) -> Found:
    if it.event == "interaction":
        if (action := action_named(it.type or "")) in (None, "impression"):
            return "other actions"
        return acted(str(action), it.ranking, it.item, it.user, it.timestamp)
    if it.event != "ranking":
        return "item and user records"
    fields = {field.name: field.value for field in it.fields or ()}
    for name in [options.board_column] if options.board_column else _QUERY_FIELDS:
        if (query := fields.get(name)) is not None:
            break
    items = [item.id for item in it.items or ()]
    return shown(it.id, board_of(query, options) or default_board, items, it.user, it.timestamp)


def _from_insight(it: _Insight, options: ReadOptions, default_board: str) -> Found:
    item = position = None
    if it.action_name is not None:
        attributes = it.event_attributes or _Attributes()
        item = _name(attributes.object.object_id) if attributes.object else None
        if (action := action_named(it.action_name)) is None or (action == "impression" and item is None):
            return "other actions"
        if action != "impression":
            return acted(action, it.query_id, item, it.client_id, it.timestamp)
        position = attributes.rank if attributes.position is None else attributes.position
        if isinstance(position, dict):
            position = position.get("ordinal")
        if isinstance(position, dict):
            position = position.get("index")
    board = board_of(it.user_query, options)
    hits = it.query_response_hit_ids or it.query_response_object_ids or it.query_response_objects_ids
    if isinstance(hits, str):
        # As they come back from a table.
        hits = [hit.strip(" \"'") for hit in hits.strip("[]").split(",")]
    if item is None and hits:
        return shown(it.query_id, board or default_board, hits, it.client_id, it.timestamp)
    if (list_id := _name(it.query_id)) is None:
        return "lists without an id"
    place = msgspec.convert(position, float | None, strict=False)
    return Piece(list_id, item, place, board, _name(it.client_id), milliseconds(it.timestamp))


def _name(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def distinct(items: list[Any]) -> list[str]:
    """A hit that repeats keeps its first place."""
    try:
        # Only texts can be joined. Most lists are good as they are, and this shows it in a third of the time.
        if "".join(items) and len(set(items)) == len(items) and all(items):
            return items
    except TypeError:
        pass
    found = dict.fromkeys([str(item) for item in items if item is not None])
    found.pop("", None)
    return list(found)
