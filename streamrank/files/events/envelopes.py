"""Takes a record out of what carried it: a CloudEvent, a Kafka Connect envelope or a search hit."""

from contextlib import suppress

import msgspec
from msgspec import UNSET

from streamrank.files.events.fields import is_event, raw_fields, read_head, with_field, without_nulls
from streamrank.messages.codec import UNREADABLE

# No record is in an envelope without one of these.
MARKS = (b'"specversion"', b'"payload"', b'"_source"')


def unwrapped(record: bytes) -> bytes:
    """A record that is in no envelope stays as it is."""
    if not any(mark in record for mark in MARKS):
        return record
    with suppress(ValueError, TypeError, *UNREADABLE):
        fields = raw_fields(record)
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
    head, fields = read_head(record), raw_fields(record)
    if is_event(head):
        if event.id is not None and head.counts_each_time():
            record = with_field(record, "id", f"{event.source}#{event.id}", head.id)
        if event.time and "time" not in fields:
            record = with_field(record, "time", event.time, UNSET)
    return record


def _content(raw: bytes | msgspec.Raw) -> bytes:
    """An object on one line. It may have been sent as a string that holds JSON."""
    text = bytes(raw)
    return msgspec.json.encode(
        raw_fields(msgspec.json.format(msgspec.json.decode(text) if text[:1] == b'"' else text, indent=-1))
    )
