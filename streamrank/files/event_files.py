"""Files of events: our own, an export of a log, or click telemetry."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
import xxhash
from msgspec import UNSET

from streamrank.engine.strays import UNCOPIED, id_by_place
from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files import envelope, telemetry
from streamrank.files.fields import Head, read_head, read_own_heads, with_board, with_field
from streamrank.files.json_lines import Lines
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.files.records import BadFile, Source, Spool, counted, left_out, row_id_prefix
from streamrank.messages import codec
from streamrank.messages.codec import UNREADABLE
from streamrank.messages.events import EVERY_BOARD
from streamrank.store.columns import Column

# What a record needs before it has an id.
_NOTHING, _ADD_ID, _REPLACE_NULL_ID = range(3)


def read_events(
    batches: Iterable[Lines],
    default_board: str,
    options: ReadOptions,
    with_ids: bool,
) -> Source:
    reader = _Reader(default_board, options, with_ids)
    digest, unhashed = xxhash.xxh3_128(), 0
    for number, lines in enumerate(batches):
        # While the blocks are spooled as they came and need no ids, the fingerprint may never be needed.
        if reader.add(lines) and unhashed == number and not any(reader.needs[-len(lines.numbers) :]):
            unhashed += 1
        elif with_ids:
            for earlier in islice(reader.spool, unhashed if unhashed == number else 0):
                digest.update(_compact(earlier.split(b"\n")))
            digest.update(_compact(lines.records()[1]))
    reader.finish()
    prefix = row_id_prefix(digest.hexdigest())
    spool, needs, places = reader.spool, reader.needs, reader.places

    def chunks() -> Iterator[list[bytes]]:
        start = 0
        for block in spool:
            records = block.split(b"\n")
            if with_ids and any(own := needs[start : start + len(records)]):
                _add_ids(records, own, prefix, start + 1)
            start += len(records)
            yield records

    summary = f"Took {counted(len(places), 'event')} from {' and '.join(reader.kinds) or 'JSON'}."
    summary += left_out(reader.left_out)
    return Source(
        len(places), summary, chunks, lambda i: f"line {places[i]}", not with_ids or _NOTHING in needs
    )


def _compact(records: list[bytes]) -> bytes:
    """Without the spaces between tokens, and the same wherever the blocks end."""
    return msgspec.json.format(b"[%b]" % b",".join(records), indent=-1)[1:-1] + b","


def _need(head: Head) -> int:
    return _NOTHING if not head.counts_each_time() else _ADD_ID if head.id is UNSET else _REPLACE_NULL_ID


def _add_ids(records: list[bytes], needs: bytearray, prefix: str, first: int) -> None:
    ending = b'%%b,"id":"%b%%d"}' % prefix.encode()
    for index, need in enumerate(needs):
        if need == _ADD_ID:
            records[index] = ending % (records[index][:-1], first + index)
        elif need == _REPLACE_NULL_ID:
            records[index] = with_field(records[index], "id", f"{prefix}{first + index}", None)


class _Reader:
    def __init__(self, default_board: str, options: ReadOptions, with_ids: bool) -> None:
        self.spool = Spool()
        self.places = Column("I")
        self.needs = bytearray()
        self.kinds: dict[str, None] = {}
        self.left_out = Counter[str]()
        self._default_board, self._options, self._with_ids = default_board, options, with_ids
        self._taken: list[bytes] = []
        self._boards_of_lists: dict[str, str] = {}
        self._early_clicks: dict[str, list[tuple[int, telemetry.Clicked]]] = {}
        self._broadcasts = Counter[tuple[int, bytes]]()
        self._broadcasts_taken = Counter[bytes]()

    def add(self, lines: Lines) -> bool:
        """Says whether the block was spooled as it is."""
        if self._add_ready(lines):
            return True
        # Looking once for the whole batch spares other files a look at each line.
        has_envelopes = b'"append_time"' in lines.text
        for line, record in zip(*lines.records(), strict=True):
            try:
                if has_envelopes and (exported := envelope.unwrap(record)):
                    self._add_exported(line, exported)
                    continue
                head = read_head(record)
                if self._options.rejected:
                    raise BadFile(NOT_AN_EXPORT)
                if (head.type is None or head.event is not None) and telemetry.is_telemetry(head):
                    self._add_telemetry(line, record, head)
                else:
                    self._add_event(line, record, head)
            except UNREADABLE as error:
                raise BadFile(f"line {line}: not a JSON object: {error}") from None
            except StreamrankError as error:
                raise BadFile(f"line {line}: {error}") from None
        self._flush()
        return False

    def finish(self) -> None:
        for clicks in self._early_clicks.values():
            if self._options.board is None:
                self.left_out[telemetry.NO_LIST] += len(clicks)
                continue
            # Their list may be in another file.
            for line, click in clicks:
                self._take(line, click.record(self._options.board))
        self._flush()

    def _add_ready(self, lines: Lines) -> bool:
        """Takes a whole block at once if all are our own events and none needs changing."""
        if self._options.rejected or not lines.is_tidy():
            return False
        try:
            heads = read_own_heads(lines.text)
        except UNREADABLE:
            return False
        board = self._options.board
        if len(heads) != len(lines.numbers) or (board is not None and {h.board for h in heads} != {board}):
            return False
        self.spool.add(lines.text)
        self.places.add(lines.numbers)
        if self._with_ids:
            self.needs += bytes([_NOTHING if head.id else _need(head) for head in heads])
        return True

    def _add_event(self, line: int, record: bytes, head: Head) -> None:
        if head.type is None:
            raise BadFile("the event has no `type`")
        self._take(line, with_board(record, head, self._options.board, self._default_board), _need(head))

    def _add_exported(self, line: int, exported: envelope.Unwrapped) -> None:
        partition, offset, append_time, record, rejected = exported
        self.kinds["an export"] = None
        rejected = None if rejected == UNCOPIED else rejected
        if (rejected is not None) != self._options.rejected:
            accepted = "records that the log accepted"
            self.left_out[accepted if rejected is None else "records that the log rejected"] += 1
            return
        if rejected is not None:
            try:
                codec.decode(record)
            except InvalidEvent:
                self.left_out["rejected records that are not valid events"] += 1
                return
        # In valid JSON, a line end can only stand between tokens.
        record = record.strip().replace(b"\n", b" ")
        head = read_head(record)
        if head.board == EVERY_BOARD:
            self._broadcasts[partition, record] += 1
            if self._broadcasts[partition, record] <= self._broadcasts_taken[record]:
                return
            self._broadcasts_taken[record] += 1
        if head.counts_each_time():
            # From the record's place in its log, so that a later export of that log adds only what is new.
            old, head.id = head.id, id_by_place(partition, offset, append_time, record)
            record = with_field(record, "id", head.id, old)
        if head.first_appended is UNSET or head.first_appended is None:
            record = with_field(record, "first_appended", append_time, head.first_appended)
        self._add_event(line, record, head)

    def _add_telemetry(self, line: int, record: bytes, head: Head) -> None:
        self.kinds["UBI records" if head.event is None else "Metarank records"] = None
        found = telemetry.convert(record, head, self._options, self._default_board)
        if isinstance(found, str):
            self.left_out[found] += 1
        elif isinstance(found, telemetry.Shown):
            self._boards_of_lists.setdefault(found.id, sys.intern(found.board))
            self._take(line, found.record())
            for click_line, click in self._early_clicks.pop(found.id, ()):
                self._take(click_line, click.record(found.board))
        elif board := self._boards_of_lists.get(found.impression):
            self._take(line, found.record(board))
        else:
            self._early_clicks.setdefault(found.impression, []).append((line, found))

    def _take(self, line: int, record: bytes, need: int = _NOTHING) -> None:
        self._taken.append(record)
        self.places.append(line)
        self.needs.append(need)

    def _flush(self) -> None:
        if self._taken:
            self.spool.add(b"\n".join(self._taken))
            self._taken = []
