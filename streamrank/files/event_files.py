"""Files of events: our own, an export of a log, click telemetry, or JSON that `--map` describes."""

import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
from msgspec import UNSET

from streamrank.engine.strays import UNCOPIED, id_by_place
from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files import envelope, telemetry
from streamrank.files.fields import Head, read_head, read_own_heads, with_board, with_field, without_nulls
from streamrank.files.json_lines import Lines
from streamrank.files.mapping import FieldMap
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.files.records import SKIP_HINT, BadFile, RecordSource, Spool, counted, left_out
from streamrank.files.telemetry import NEAREST_LISTS, Action, Piece, Shown
from streamrank.messages import codec
from streamrank.messages.codec import UNREADABLE
from streamrank.messages.events import EVERY_BOARD

_read_list = msgspec.json.Decoder(Shown).decode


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
        self._unit, self._default_board, self._options, self._with_ids = (
            unit,
            default_board,
            options,
            with_ids,
        )
        self._map = FieldMap(options, default_board) if options.map else None
        self._is_lenient = is_telemetry or options.skip_bad_rows or bool(self._map)
        self._as_read = Spool()
        self._kinds: dict[str, None] = {}
        self._left_out = Counter[str]()
        self._first_fault = ""
        self._broadcasts = Counter[tuple[int, bytes]]()
        self._broadcasts_taken = Counter[bytes]()
        # Rows are the events, lists and clicks so far. Counting anything else would change old ids.
        self._rows = 0
        # By the id that they came with: the time, line, record and board of each list.
        self._lists = defaultdict[str, list[tuple[int, int, bytes, str]]](list)
        self._first_on_board: dict[tuple[str, str], bytes] = {}
        self._pieces: dict[str, tuple[int, list[Piece]]] = {}
        self._actions: list[tuple[int, Action]] = []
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
        yield (_compact(line) for block in self._as_read for line in block.split(b"\n") if line.strip())

    def _add_ready(self, lines: Lines) -> bool:
        """Takes a whole block at once if all are our own events and none needs changing."""
        if self._options.rejected or self._is_lenient or not lines.is_tidy():
            return False
        try:
            heads = read_own_heads(lines.text)
        except UNREADABLE:
            return False
        board = self._options.board
        if len(heads) != len(lines.numbers) or (board is not None and {h.board for h in heads} != {board}):
            return False
        rows = np.zeros(len(heads), np.int64)
        if self._with_ids:
            lacking = [index for index, head in enumerate(heads) if not head.id and head.counts_each_time()]
            if any(heads[index].id is None for index in lacking):
                return False
            rows[lacking] = np.array(lacking) + self._rows + 1
        self._rows += len(heads)
        self.add_block(lines.text, lines.numbers, rows)
        return True

    def _add_each(self, lines: Lines) -> None:
        # Looking once for the whole block spares other files a look at each line.
        has_exports = b'"append_time"' in lines.text and not self._map
        for line, record in zip(*lines.records(), strict=True):
            try:
                if has_exports and (exported := envelope.unwrap(record)):
                    self._add_exported(line, exported)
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
        self.add(
            without_nulls(record, ["id"]) if needs_id and head.id is None else record,
            line,
            self._rows * needs_id,
        )

    def _add_exported(self, line: int, exported: envelope.Unwrapped) -> None:
        partition, offset, append_time, record, rejected = exported
        self._kinds["an export"], self.is_export = None, True
        rejected = None if rejected == UNCOPIED else rejected
        if (rejected is not None) != self._options.rejected:
            accepted = "records that the log accepted"
            self._left_out[accepted if rejected is None else "records that the log rejected"] += 1
            return
        if rejected is not None:
            try:
                codec.decode(record)
            except InvalidEvent:
                self._left_out["rejected records that are not valid events"] += 1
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
            record = with_field(with_field(record, "id", head.id, old), "id_is_made", True, UNSET)
        if head.first_appended is UNSET or head.first_appended is None:
            record = with_field(record, "first_appended", append_time, head.first_appended)
        self._add_event(line, record, head)

    def _add_found(self, line: int, found: telemetry.Found | bytes) -> None:
        if isinstance(found, Action):
            self._rows += 1
            self._actions.append((line, found))
        elif isinstance(found, Shown):
            self._rows += 1
            self._add_list(line, found)
        elif isinstance(found, Piece):
            if found.list_id not in self._lists:
                self._pieces.setdefault(found.list_id, (line, []))[1].append(found)
        elif isinstance(found, bytes):
            self._add_event(line, found, read_head(found))
        else:
            self._left_out[found] += 1

    def _add_list(self, line: int, shown: Shown) -> None:
        record = shown.record()
        if same_id := self._lists[shown.id]:
            self._first_on_board.setdefault((shown.id, same_id[0][3]), same_id[0][2])
            first = self._first_on_board.setdefault((shown.id, shown.board), record)
            record = shown.beside(_read_list(first)).record()
        same_id.append((shown.time or 0, line, record, sys.intern(shown.board)))
        self.add(record, line)

    def _join(self) -> None:
        """Waits for the end of the file, since a click may come before its list."""
        for list_id, (line, pieces) in self._pieces.items():
            if list_id not in self._lists:
                lists = list(telemetry.assembled(pieces, self._default_board))
                self._left_out[telemetry.NO_RESULTS] += not lists
                for shown in lists:
                    try:
                        self._add_list(line, shown)
                    except InvalidEvent as error:
                        self._refuse(line, str(error))
        for same_id in self._lists.values():
            same_id.sort()
        for line, action in self._actions:
            if len(same_id := self._lists.get(action.list_id, [])) == 1:
                self.add(action.record(same_id[0][3], action.list_id), line)
            elif same_id:
                after = bisect_right(same_id, (same_id[-1][0] if action.time is None else action.time, line))
                nearest = (
                    same_id[max(after - NEAREST_LISTS, 0) : after][::-1]
                    + same_id[after : after + NEAREST_LISTS]
                )
                self.add(action.on([_read_list(record) for _, _, record, _ in nearest]), line)
            elif self._options.board is not None:
                # Its list may be in another file.
                self.add(action.record(self._options.board, action.list_id), line)
            else:
                self._left_out[telemetry.NO_LIST] += 1
        self._lists.clear()
        self._pieces.clear()
        self._actions.clear()


def _compact(record: bytes) -> bytes:
    try:
        return msgspec.json.format(record, indent=-1) + b","
    except UNREADABLE:
        return record
