"""The lines of an export: a record of the log, with where and when it was appended."""

import binascii
import re
from base64 import b64decode, b64encode
from collections import Counter

import msgspec
from msgspec import UNSET

from streamrank.engine.strays import UNCOPIED, id_by_place
from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files.events.fields import raw_fields, read_head, with_field
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD

# Partition, offset, append time, the record's own bytes, and why it was rejected.
Unwrapped = tuple[int, int, int, bytes, str | None]

_PLACE = b'{"partition":%d,"offset":%d,"append_time":%d,'
_SPLICED = re.compile(
    rb'\{"partition":(\d{1,19}),"offset":(\d{1,19}),"append_time":(-?\d{1,19}),(?!\s*"raw")'
)
_SPLICEABLE = re.compile(rb'\{[ \t]*"(?!raw")')


class _Envelope(msgspec.Struct):
    partition: int
    offset: int
    append_time: int
    type: msgspec.Raw = msgspec.Raw()
    raw: msgspec.Raw = msgspec.Raw()
    rejected: msgspec.Raw = msgspec.Raw()


def wrap(partition: int, offset: int, append_time: int, record: bytes, rejected: str | None = None) -> bytes:
    """One line, without its line end. A record that is not a valid event must come with `rejected`."""
    place = _PLACE % (partition, offset, append_time)
    if rejected is not None:
        return b'%b"raw":"%b","rejected":%b}' % (place, b64encode(record), msgspec.json.encode(rejected))
    is_one_line = record[-1:] == b"}" and 10 not in record and 13 not in record
    # A field that no event has may hold any bytes, and an export must be text.
    if (
        is_one_line
        and _SPLICEABLE.match(record)
        and (record.isascii() or record.decode(errors="ignore").encode() == record)
    ):
        return place + record[1:]
    return b'%b"raw":"%b"}' % (place, b64encode(record))


def unwrap(line: bytes) -> Unwrapped | None:
    """The inverse of `wrap`, or None for a line that is not from an export."""
    if match := _SPLICED.match(line):
        partition, offset, append_time = match.groups()
        return int(partition), int(offset), int(append_time), b"{" + line[match.end() :].rstrip(), None
    return _parsed(line) if b'"append_time"' in line else None


def _parsed(line: bytes) -> Unwrapped | None:
    """The raw form, or a line whose keys another program has spaced or sorted."""
    try:
        envelope = msgspec.json.decode(line, type=_Envelope)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    place = envelope.partition, envelope.offset, envelope.append_time
    if envelope.type or not envelope.raw:
        fields = raw_fields(line)
        del fields["partition"], fields["offset"], fields["append_time"]
        return *place, msgspec.json.encode(fields), None
    try:
        record = b64decode(msgspec.json.decode(envelope.raw, type=str), validate=True)
        rejected: str | None = msgspec.json.decode(envelope.rejected or b"null", type=str | None)
    except (binascii.Error, ValueError) as error:
        raise StreamrankError(
            f"the exported record at offset {envelope.offset} is damaged: {error}"
        ) from None
    return *place, record, rejected


class ExportedEvents:
    """Makes an export's records events for another log."""

    unwrap = staticmethod(unwrap)

    def __init__(self, *, rejected: bool) -> None:
        self._wants_rejected = rejected
        # A `*` event has a copy in each partition, and the first stands for all.
        self._broadcasts = Counter[tuple[int, bytes]]()
        self._broadcasts_taken = Counter[bytes]()

    def convert(self, exported: Unwrapped) -> bytes | str | None:
        """An event, or why the record is left out; or None for a further copy."""
        partition, offset, append_time, record, reason = exported
        is_rejected = reason not in (None, UNCOPIED)
        if is_rejected != self._wants_rejected:
            return f"records that the log {'rejected' if is_rejected else 'accepted'}"
        if is_rejected:
            try:
                codec.decode(record)
            except InvalidEvent:
                return "rejected records that are not valid events"
        # In valid JSON, a line end can only stand between tokens.
        record = record.strip().replace(b"\n", b" ")
        head = read_head(record)
        if head.board == EVERY_BOARD:
            self._broadcasts[partition, record] += 1
            if self._broadcasts[partition, record] <= self._broadcasts_taken[record]:
                return None
            self._broadcasts_taken[record] += 1
        if head.counts_each_time():
            # From the record's place in its log, so that a later export of that log adds only what is new.
            made = id_by_place(partition, offset, append_time, record)
            record = with_field(with_field(record, "id", made, head.id), "id_is_made", True, UNSET)
        if head.first_appended is UNSET or head.first_appended is None:
            record = with_field(record, "first_appended", append_time, head.first_appended)
        return record
