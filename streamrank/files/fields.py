"""Reading and changing a few fields of a JSON record, while the others keep their bytes."""

from collections.abc import Container
from contextlib import suppress
from typing import Any, Literal, get_args

import msgspec
from msgspec import UNSET

from streamrank.messages.codec import UNREADABLE
from streamrank.messages.events import EVERY_BOARD, Event

# No record is in an envelope without one of these.
ENVELOPE_MARKS = (b'"specversion"', b'"payload"', b'"_source"')

_encode = msgspec.json.Encoder().encode
_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Head(msgspec.Struct, gc=False):
    """Enough of a record to say what it is. Whether it is a valid event is for the codec to say."""

    type: Any = None
    board: Any = UNSET
    id: Any = UNSET
    request: Any = None
    first_appended: Any = UNSET
    # An export's.
    append_time: Any = None
    # Metarank's.
    event: Any = None
    # User Behavior Insights'.
    query_id: Any = None
    action_name: Any = None
    user_query: Any = None

    def counts_each_time(self) -> bool:
        """Whether `events.identities` would give None."""
        if self.id is not UNSET and self.id is not None:
            return False
        return self.type not in ("click", "conversion") and not (
            self.request is not None and self.type in _ANSWERS
        )


_ANSWERS = ("comparison", "choice", "ordering")
_TYPES = tuple(kind.__struct_config__.tag for kind in get_args(Event))
read_head = msgspec.json.Decoder(Head).decode


class _OwnHead(Head, kw_only=True):
    """Of one of our own events that names its board, and is in no export's envelope."""

    type: Literal[_TYPES]  # type: ignore[valid-type]
    board: str
    append_time: None = None
    event: None = None


read_own_heads = msgspec.json.Decoder(_OwnHead).decode_lines


def with_field(record: bytes, key: str, value: Any, old: Any) -> bytes:
    """`old` is the field's value in the record's head. The record must end with its closing brace."""
    if old is UNSET:
        return b'%b,"%b":%b}' % (record[:-1], key.encode(), _encode(value))
    return _encode(_raw_fields(record) | {key: value})


def with_board(record: bytes, head: Head, board: str | None, default: str) -> bytes:
    """`board` replaces any but `*`, and `default` stands in for none."""
    if head.board is UNSET or head.board is None:
        return with_field(record, "board", default if board is None else board, head.board)
    if board is None or head.board in (board, EVERY_BOARD):
        return record
    return with_field(record, "board", board, head.board)


def is_event(head: Head) -> bool:
    """Metarank's interactions have a `type` too."""
    return head.type in _TYPES and (head.event is None or head.type == "retraction")


def without_nulls(record: bytes, keys: Container[str] | None = None) -> bytes:
    """Drops those fields, or any, where they are null."""
    fields = _raw_fields(record).items()
    return _encode({k: raw for k, raw in fields if bytes(raw) != b"null" or not (keys is None or k in keys)})


def unwrapped(record: bytes) -> bytes:
    """The record inside a CloudEvent, a Kafka Connect envelope or a search hit. Any other stays as it is."""
    if not any(mark in record for mark in ENVELOPE_MARKS):
        return record
    with suppress(ValueError, TypeError, *UNREADABLE):
        fields = _raw_fields(record)
        if fields.keys() == {"schema", "payload"}:
            # A schema gives every optional field a null.
            return without_nulls(_content(fields["payload"]))
        if fields.keys() >= {"_source", "_index"}:
            return _content(fields["_source"])
        if "specversion" in fields and fields.keys() & {"data", "data_base64"}:
            return _from_cloud_event(msgspec.json.decode(record, type=_CloudEvent))
    return record


class _CloudEvent(msgspec.Struct):
    id: str | int | None = None
    source: str = ""
    time: str | None = None
    data: msgspec.Raw = msgspec.Raw()
    data_base64: bytes = b""


def _from_cloud_event(event: _CloudEvent) -> bytes:
    """Its source and id are the same when it is sent again, so they serve an event that has no id."""
    record = _content(event.data or event.data_base64)
    head, fields = read_head(record), _raw_fields(record)
    if is_event(head):
        if event.id is not None and head.counts_each_time():
            record = with_field(record, "id", f"{event.source}#{event.id}", head.id)
        if event.time and "time" not in fields:
            record = with_field(record, "time", event.time, UNSET)
    return record


def _content(raw: bytes | msgspec.Raw) -> bytes:
    """An object on one line. It may have been sent as a string that holds JSON."""
    text = bytes(raw)
    return _encode(
        _raw_fields(msgspec.json.format(msgspec.json.decode(text) if text[:1] == b'"' else text, indent=-1))
    )
