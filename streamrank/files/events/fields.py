"""Reading and changing a few fields of a JSON record, while the others keep their bytes."""

from collections.abc import Container
from typing import Any, Literal, get_args

import msgspec
from msgspec import UNSET

from streamrank.messages.events import EVERY_BOARD, Event

_encode = msgspec.json.Encoder().encode
raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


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
    id: str | int | msgspec.UnsetType = UNSET
    append_time: None = None
    event: None = None


read_own_heads = msgspec.json.Decoder(_OwnHead).decode_lines


def with_field(record: bytes, key: str, value: Any, old: Any) -> bytes:
    """`old` is the field's value in the record's head. The record must end with its closing brace."""
    if old is UNSET:
        return b'%b,"%b":%b}' % (record[:-1], key.encode(), _encode(value))
    return _encode(raw_fields(record) | {key: value})


def with_board(record: bytes, head: Head, board: str | None, default: str) -> bytes:
    """`board` replaces any but `*`, and `default` stands in for none. The head changes too."""
    if (old := head.board) is UNSET or old is None:
        head.board = default if board is None else board
    elif board is None or old in (board, EVERY_BOARD):
        return record
    else:
        head.board = board
    return with_field(record, "board", head.board, old)


def is_event(head: Head) -> bool:
    """Metarank's interactions have a `type` too."""
    return head.type in _TYPES and (head.event is None or head.type == "retraction")


def without_nulls(record: bytes, keys: Container[str] | None = None) -> bytes:
    """Drops those fields, or any, where they are null."""
    fields = raw_fields(record).items()
    return _encode({k: raw for k, raw in fields if bytes(raw) != b"null" or not (keys is None or k in keys)})
