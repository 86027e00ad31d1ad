"""Events to and from JSON. Every interface validates through here."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

from streamrank.errors import InvalidEvent
from streamrank.messages import limits
from streamrank.messages.events import (
    EVERY_BOARD,
    NAME_FIELDS,
    SECONDS_FROM,
    SECONDS_TO,
    Broadcastable,
    Event,
)
from streamrank.messages.jsonbytes import dumps

T = TypeVar("T")
EventLike = Event | Mapping[str, Any]

_decode = msgspec.json.Decoder(Event).decode
_STRINGS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_TOO_SHORT_TO_NEST = 2 * limits.NESTING
# Logs of format 1 hold events that count whatever these fields say.
_LENIENT_FIELDS = {"comparison": "features", "choice": "weight", "ordering": "weight"}
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError, OverflowError)


def encode(message: Any) -> bytes:
    """Any event or output as JSON."""
    return msgspec.json.encode(message)


def parse(event: EventLike) -> Event:
    """A dict or a typed event, checked as a new record."""
    return decode(serialise(event), new=True)


def serialise(event: EventLike) -> bytes:
    """The unchecked record of an event, unknown fields included."""
    try:
        return dumps(event, _plain)
    except TypeError as error:
        raise InvalidEvent(f"the event cannot be written as JSON: {error}") from None


def decode(record: bytes, *, new: bool = False) -> Event:
    """Raises InvalidEvent with the cause. A `new` record, not yet in a log, meets stricter checks."""
    _check_bulk(record)
    try:
        event: Event = _decode(record)
    except UNREADABLE:
        try:
            event = _decode_with_integer_names(record)
        except InvalidEvent:
            if (lenient := _decode_leniently(record)) is None or (new and lenient.first_appended is None):
                raise
            event = lenient
    if _is_special(event.board):
        _check_special_board(event)
    if new and _has_seconds(event):
        raise InvalidEvent(
            f"`time` is {event.time}, which looks like epoch seconds: give milliseconds, or RFC 3339 text"
        )
    return event


def decode_all(records: Sequence[bytes], *, new: bool = False) -> tuple[list[Event], dict[int, str]]:
    """The valid events in order, and the cause for each other record by its index."""
    events: list[Event]
    with suppress(InvalidEvent, *UNREADABLE):
        if max(map(len, records), default=0) > _TOO_SHORT_TO_NEST:
            for record in records:
                _check_bulk(record)
        events = list(map(_decode, records))
        if not any(map(_is_special, {event.board for event in events})) and not (
            new and any(map(_has_seconds, [event for event in events if event.time]))
        ):
            return events, {}
    events, causes = [], {}
    for index, record in enumerate(records):
        try:
            events.append(decode(record, new=new))
        except InvalidEvent as error:
            causes[index] = str(error)
    return events, causes


def of_valid(items: Iterable[T], causes: Container[int]) -> list[T]:
    """Of one item for each record given to `decode_all`, those that go with its events."""
    return [item for index, item in enumerate(items) if index not in causes]


def decode_output(record: bytes, kind: type[T]) -> T | None:
    """None for a record that streamrank cannot have written."""
    try:
        return msgspec.json.decode(record, type=kind)
    except UNREADABLE:
        return None


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else msgspec.to_builtins(value)


def _check_bulk(record: bytes) -> None:
    if len(record) > limits.EVENT_BYTES:
        raise InvalidEvent(f"the event is {len(record):,} bytes; the limit is {limits.EVENT_BYTES:,}")
    # The decoder's own limit depends on the caller's stack, and a verdict must not.
    if len(record) > _TOO_SHORT_TO_NEST and record.count(b"[") + record.count(b"{") > limits.NESTING:
        brackets = _STRINGS.sub(b"", record).translate(None, _NOT_BRACKETS)
        if max(accumulate(1 if byte in b"[{" else -1 for byte in brackets), default=0) > limits.NESTING:
            raise InvalidEvent(f"the event is nested too deeply; the limit is {limits.NESTING} levels")


def _decode_with_integer_names(record: bytes) -> Event:
    try:
        fields = msgspec.json.decode(record)
    except UNREADABLE as error:
        raise InvalidEvent(f"not valid JSON: {error}" if record else "the record is empty") from None
    if type(fields) is dict:
        for field in NAME_FIELDS.intersection(fields):
            fields[field] = _digits(fields[field])
    try:
        event: Event = msgspec.convert(fields, Event)
    except UNREADABLE as error:
        raise InvalidEvent(_shortened(str(error))) from None
    return event


def _decode_leniently(record: bytes) -> Event | None:
    """The event without its lenient field, if that field is all that is wrong with it."""
    try:
        fields = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
        del fields[_LENIENT_FIELDS[msgspec.json.decode(fields["type"], type=str)]]
        return decode(msgspec.json.encode(fields))
    except (KeyError, InvalidEvent, *UNREADABLE):
        return None


def _has_seconds(event: Event) -> bool:
    """An event with `first_appended` comes from a log, and reads as it did there."""
    time = event.time
    return isinstance(time, int | float) and SECONDS_FROM <= time < SECONDS_TO and not event.first_appended


def _digits(value: Any) -> Any:
    if type(value) is list:
        return [_digits(item) for item in value]
    return str(value) if type(value) is int else value


def _shortened(cause: str) -> str:
    return cause if len(cause) < 600 else f"{cause[:200]}...{cause[-200:]}"


def _is_special(board: str) -> bool:
    return board == EVERY_BOARD or "\0" in board


def _check_special_board(event: Event) -> None:
    if event.board != EVERY_BOARD:
        raise InvalidEvent("a board's name cannot hold a NUL character")
    if not isinstance(event, Broadcastable):
        raise InvalidEvent("only `settings`, `retraction` and `expiry` events may name board `*`")
