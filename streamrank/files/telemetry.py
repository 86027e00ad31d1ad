"""Metarank's and User Behavior Insights' records as impressions and clicks, with the query as the board."""

from typing import Any

import msgspec
from msgspec import UNSET

from streamrank.errors import InvalidEvent
from streamrank.files.fields import Head, with_field
from streamrank.files.options import ReadOptions
from streamrank.files.records import quoted, utc_milliseconds
from streamrank.messages.codec import UNREADABLE
from streamrank.messages.events import EVERY_BOARD

NO_LIST = "clicks whose list is missing"
_METARANK = ("ranking", "interaction", "item", "user")
_QUERY_FIELDS = ("query", "q", "search", "search_query", "user_query")
_LARGEST_MILLISECONDS = 1e14
_Name = str | int


class Shown(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False, tag_field="type", tag="impression"):
    board: str
    id: str
    shown: list[str]
    judge: str | None = None
    time: int | None = None

    def record(self) -> bytes:
        return msgspec.json.encode(self)


class Clicked(msgspec.Struct, omit_defaults=True, gc=False, tag_field="type", tag="click"):
    """A click, which needs the board of its list."""

    impression: str
    entity: str
    time: int | None = None

    def record(self, board: str) -> bytes:
        return with_field(msgspec.json.encode(self), "board", board, UNSET)


class _Item(msgspec.Struct, gc=False):
    id: _Name


class _Field(msgspec.Struct, gc=False):
    name: str
    value: Any = None


class _Metarank(msgspec.Struct, gc=False):
    event: str
    id: _Name | None = None
    timestamp: str | float | None = None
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


class _Insight(msgspec.Struct, gc=False):
    query_id: _Name | None = None
    client_id: _Name | None = None
    timestamp: str | float | None = None
    user_query: _Name | None = None
    query_response_hit_ids: list[_Name] | None = None
    action_name: str | None = None
    event_attributes: _Attributes | None = None


_read_metarank, _read_insight = msgspec.json.Decoder(_Metarank).decode, msgspec.json.Decoder(_Insight).decode


def is_telemetry(head: Head) -> bool:
    if head.event in _METARANK and head.type != "retraction":
        return True
    return head.type is None and (head.query_id is not None or head.action_name is not None)


def convert(record: bytes, head: Head, options: ReadOptions, default_board: str) -> Shown | Clicked | str:
    """A string says why the record is of no use. Raises InvalidEvent for one that breaks its format."""
    try:
        if head.event in _METARANK:
            return _from_metarank(_read_metarank(record), options, default_board)
        return _from_insight(_read_insight(record), options, default_board)
    except UNREADABLE as error:
        raise InvalidEvent(
            f"not a valid {'Metarank' if head.event in _METARANK else 'UBI'} record: {error}"
        ) from None


def _from_metarank(it: _Metarank, options: ReadOptions, default_board: str) -> Shown | Clicked | str:
    if it.event == "interaction":
        return _clicked(it.type, it.ranking, it.item, it.timestamp)
    if it.event != "ranking":
        return "item and user records"
    fields = {field.name: field.value for field in it.fields or ()}
    for name in [options.board_column] if options.board_column else _QUERY_FIELDS:
        if (query := fields.get(name)) is not None:
            break
    items = [item.id for item in it.items or ()]
    return _shown(it.id, options.board or _board(query, default_board), items, it.user, it.timestamp)


def _from_insight(it: _Insight, options: ReadOptions, default_board: str) -> Shown | Clicked | str:
    if it.action_name is not None:
        clicked = it.event_attributes.object if it.event_attributes else None
        return _clicked(it.action_name, it.query_id, clicked.object_id if clicked else None, it.timestamp)
    board = options.board or _board(it.user_query, default_board)
    return _shown(it.query_id, board, it.query_response_hit_ids or [], it.client_id, it.timestamp)


def _board(query: Any, default: str) -> str:
    if isinstance(query, list):
        query = " ".join(map(str, query))
    name = "" if query is None else str(query).strip()
    # A search for `*` is a search for nothing in particular.
    return default if name in ("", EVERY_BOARD) else name


def _shown(
    list_id: _Name | None, board: str, items: list[_Name], user: _Name | None, time: str | float | None
) -> Shown | str:
    if not items:
        return "lists with no results"
    if list_id is None:
        raise InvalidEvent("the list has no id for its clicks to name")
    judge = None if user in (None, "") else str(user)
    return Shown(board=board, id=str(list_id), shown=list(map(str, items)), judge=judge, time=_time(time))


def _clicked(
    action: str | None, list_id: _Name | None, item: _Name | None, time: str | float | None
) -> Clicked | str:
    if (action or "").strip().lower() != "click":
        return "actions other than clicks"
    if list_id in (None, ""):
        return NO_LIST
    if item in (None, ""):
        return "clicks on no result"
    return Clicked(str(list_id), str(item), _time(time))


def _time(time: str | float | None) -> int | None:
    if time is None:
        return None
    try:
        if isinstance(time, str) and not time.isdigit():
            return utc_milliseconds(time)
        if abs(number := float(time)) < _LARGEST_MILLISECONDS:
            return round(number)
    except ValueError:
        pass
    raise InvalidEvent(f"timestamp {quoted(str(time))} is neither ISO 8601 nor epoch milliseconds")
