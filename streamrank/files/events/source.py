"""Files of events: our own, an export of a log, click telemetry, or JSON that `--map` describes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files.events import telemetry
from streamrank.files.events.click_join import ClickJoin
from streamrank.files.events.fields import Head, read_head, read_own_heads, with_board, without_nulls
from streamrank.files.events.mapping import FieldMap
from streamrank.files.events.record_source import RecordSource
from streamrank.files.events.telemetry import Action, Piece, Shown
from streamrank.files.json_lines import Lines
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.files.records import SKIP_HINT, BadFile, Spool, counted, left_out
from streamrank.messages import codec
from streamrank.messages.codec import UNREADABLE

if TYPE_CHECKING:
    from streamrank.files.exports.lines import ExportedEvents


class EventSource(RecordSource):
    def __init__(
        self,
        batches: Iterable[Lines],
        unit: str,
        default_board: str,
        options: ReadOptions,
        *,
        with_ids: bool,
        is_telemetry: bool,
    ) -> None:
        """In telemetry, a record that cannot be read is left out and counted."""
        super().__init__()
        self._unit, self._default_board = unit, default_board
        self._options, self._with_ids = options, with_ids
        self._map = FieldMap(options, default_board) if options.map else None
        self._is_lenient = is_telemetry or options.skip_bad_rows or bool(self._map)
        self._as_read = Spool()
        self._kinds: dict[str, None] = {}
        self._left_out = Counter[str]()
        self._first_fault = ""
        # Rows are the events, lists and clicks so far. Counting anything else would change old ids.
        self._rows = 0
        self._clicks = ClickJoin()
        for lines in batches:
            if with_ids:
                self._as_read.add(lines.text)
            if not self._add_ready(lines):
                self._add_each(lines)
        self._join()
        self.flush()
        self.summary = f"Took {counted(self.count, 'event')} from {' and '.join(self._kinds) or 'JSON'}."
        self.left_out_votes = any(self._left_out.values())
        self.summary += left_out(self._left_out) + self._first_fault

    def where(self, index: int) -> str:
        return f"{self._unit} {self.places[index]}"

    def contents(self, by_row: bool) -> Iterator[Iterable[bytes]]:
        """Without the spaces between tokens."""
        blocks = (filter(bytes.strip, block.split(b"\n")) for block in self._as_read)
        if by_row or self._is_lenient:
            yield (_compact(line) for lines in blocks for line in lines)
        else:
            # Every line is valid, so a block can be compacted as one array.
            yield (_compact(b"[%b]" % b",".join(lines))[1:-2] + b"," for lines in blocks)

    def _add_ready(self, lines: Lines) -> bool:
        """Takes a whole block at once if all are our own events and none needs changing."""
        if self._options.rejected or self._is_lenient or not lines.is_tidy():
            return False
        try:
            heads = read_own_heads(lines.text)
        except UNREADABLE:
            return False
        board = self._options.board
        if len(heads) != len(lines.numbers) or (
            board is not None and {head.board for head in heads} != {board}
        ):
            return False
        rows = np.zeros(len(heads), np.int64)
        if self._with_ids:
            lacking = np.flatnonzero([not head.id and head.counts_each_time() for head in heads])
            rows[lacking] = lacking + self._rows + 1
        self._rows += len(heads)
        self.add_block(lines.text, lines.numbers, rows)
        return True

    def _add_each(self, lines: Lines) -> None:
        # Looking once for the whole block spares other files a look at each line.
        has_exports = b'"append_time"' in lines.text and not self._map
        for line, record in zip(*lines.records(), strict=True):
            try:
                if has_exports and (exported := self._export.unwrap(record)):
                    self._kinds["an export"], self.is_export = None, True
                    self._add_found(line, self._export.convert(exported))
                elif self._options.rejected:
                    raise BadFile(NOT_AN_EXPORT)
                elif self._map:
                    self._add_found(line, self._map.convert(record))
                elif telemetry.is_telemetry(record, head := read_head(record)):
                    self._kinds["UBI records" if head.event is None else "Metarank records"] = None
                    self._add_found(line, telemetry.convert(record, head, self._options, self._default_board))
                else:
                    self._add_event(line, record, head)
            except InvalidEvent as error:
                self._refuse(line, str(error))
            except UNREADABLE as error:
                self._refuse(line, f"not a JSON object: {error}")
            except StreamrankError as error:
                raise BadFile(f"{self._unit} {line}: {error}") from None

    def _refuse(self, line: int, cause: str) -> None:
        if not self._is_lenient:
            raise BadFile(f"{self._unit} {line}: {cause}{SKIP_HINT}")
        self._left_out["bad records"] += 1
        self._first_fault = self._first_fault or f" The first bad record is at {self._unit} {line}: {cause}."

    def _add_event(self, line: int, record: bytes, head: Head) -> None:
        if head.type is None:
            raise InvalidEvent("the event has no `type`")
        self._rows += 1
        record = with_board(record, head, self._options.board, self._default_board)
        if self._is_lenient:
            codec.decode(record, new=True)
        needs_id = self._with_ids and head.counts_each_time()
        record = without_nulls(record, ["id"]) if needs_id and head.id is None else record
        self.add(record, line, self._rows * needs_id)

    @cached_property
    def _export(self) -> "ExportedEvents":
        """It loads the engine, which other files can be imported without."""
        from streamrank.files.exports.lines import ExportedEvents

        return ExportedEvents(rejected=self._options.rejected)

    def _add_found(self, line: int, found: telemetry.Found | bytes | None) -> None:
        if isinstance(found, Action):
            self._rows += 1
            self._clicks.add_action(line, found)
        elif isinstance(found, Shown):
            self._rows += 1
            self.add(self._clicks.add_list(line, found), line)
        elif isinstance(found, Piece):
            self._clicks.add_piece(line, found)
        elif isinstance(found, bytes):
            self._add_event(line, found, read_head(found))
        elif found:
            self._left_out[found] += 1

    def _join(self) -> None:
        for line, pieces in self._clicks.in_pieces():
            lists = list(telemetry.assembled(pieces, self._default_board))
            self._left_out[telemetry.NO_RESULTS] += not lists
            for shown in lists:
                try:
                    self.add(self._clicks.add_list(line, shown), line)
                except InvalidEvent as error:
                    self._refuse(line, str(error))
        for click in self._clicks.joined(self._options.board):
            if click:
                self.add(*click)
            else:
                self._left_out[telemetry.NO_LIST] += 1
        del self._clicks


def _compact(record: bytes) -> bytes:
    try:
        return msgspec.json.format(record, indent=-1) + b","
    except UNREADABLE:
        return record
