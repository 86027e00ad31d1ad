"""A source into a log, so that nothing in it counts twice.

An event without an identity gets the id FINGERPRINT-ROW, from its source's content. So the log itself tells
which sources it has seen, and how far each import came on each board. A source that begins with one of those
has that fingerprint at one of its rows.
"""

import asyncio
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from streamrank.arrays import Ints, Mask
from streamrank.files.loading import fold_source
from streamrank.files.records import WHOLE_ROW, BadFile, Chunk, Source, Spool, position
from streamrank.log.port import Batch, Log, Topic, home
from streamrank.messages import codec, events
from streamrank.messages.events import EVERY_BOARD, Event
from streamrank.tables.writer import Prepared, append_prepared, prepare

if TYPE_CHECKING:
    from streamrank.engine.fold import Fold

Progress = Callable[[int], None]

# A source that is imported anew has +2, +3 and so on after its fingerprint. A row's last event has no part.
_MADE_ID = re.compile(r"(([0-9a-f]{20})(?:\+\d{1,9})?)-(\d{1,12})(?:\.(\d{1,6}))?")
_FINGERPRINT_BYTES = 10
# These say how things stand. Each holds until the next on the same subject.
_STATEMENTS = (events.SettingsChange, events.Entity, events.Task, events.Response)


class Import:
    """Checks a whole source before anything is appended."""

    def __init__(self, name: str, source: Source, progress: Progress) -> None:
        self._source, self._records = source, Spool()
        self._boards: list[list[str]] = []
        self._subjects: set[tuple[str, ...]] = set()
        self._only_statements = True
        # Those that another log was given.
        self._expiries: list[events.Expiry] = []
        positions, hashes = list[Ints](), list[Ints]()
        for chunk in source.chunks():
            if chunk.boards is None:
                decoded, causes = codec.decode_all(chunk.records, new=True)
                if causes:
                    place = source.where(sum(map(len, self._boards)) + min(causes))
                    raise BadFile(f"{name}: {place}: {causes[min(causes)]}")
                boards = [event.board for event in decoded]
                # An event that needs an id has no identity.
                hashes.append(0 * chunk.positions if chunk.positions.all() else _hashes(decoded))
                self._expiries += [e for e in decoded if type(e) is events.Expiry and e.first_appended]
                self._only_statements &= all(isinstance(event, _STATEMENTS) for event in decoded)
                self._subjects.update(map(_subject, decoded if self._only_statements else ()))
            else:
                boards, self._only_statements = chunk.boards, False
                hashes.append(0 * chunk.positions)
            is_one = boards.count(boards[0]) == len(boards)
            self._boards.append(boards[:1] * len(boards) if is_one else list(map(sys.intern, boards)))
            self._records.add(chunk.text)
            positions.append(chunk.positions)
            progress(len(boards))
        self._positions, self._hashes = np.concatenate(positions), np.concatenate(hashes)
        self._sorted = np.sort(self._hashes[self._hashes != 0])
        # Only the fold can tell a repeat from a conflict.
        has_repeats = (self._sorted[1:] == self._sorted[:-1]).any()
        self.repeats = fold_source(_fold(new=True), name, source) if has_repeats else 0
        self.all_boards = sorted({board for boards in self._boards for board in set(boards)})
        # The new events that are in the log by now, by board.
        self.written = Counter[str]()
        self.new = source.count
        self.already_there = self.differing = 0
        self._is_new = np.ones(source.count, bool)
        self._series = ""

    async def compare_with(self, log: Log, as_new: bool) -> None:
        """Finds out which events the log has already."""
        logged = _Logged(set(self.all_boards), self._subjects, self._sorted)
        endangered = 0
        homes = {home(log, board) for board in self.all_boards}
        for partition in range(log.partitions) if EVERY_BOARD in self.all_boards else homes:
            _, end = await log.bounds(Topic.EVENTS, partition)
            async with aclosing(log.read(Topic.EVENTS, partition, 0, end)) as batches:
                async for batch in batches:
                    logged.learn(partition, batch.values)
                    if self._expiries:
                        endangered += self._endangered(batch)
        if endangered and not np.isin(_hashes(self._expiries), np.concatenate([[0], *logged.hashes])).all():
            raise BadFile(
                f"the export holds an `expiry`, which would also end {endangered:,} of this log's own votes "
                "for good. Import it into a new log, or take its `expiry` lines out first"
            )
        self._compare_identities(logged)
        if self._positions.any():
            self._compare_positions(logged, log.partitions, as_new)
        self.new = int(self._is_new.sum())
        self.already_there = self._source.count - self.new

    async def append_to(self, log: Log, progress: Progress) -> None:
        async def write(prepared: Prepared, boards: list[str]) -> None:
            await append_prepared(log, prepared)
            self.written.update({boards[0]: len(boards)} if len(self.all_boards) == 1 else boards)
            progress(len(boards))

        writing: asyncio.Task[None] | None = None
        try:
            for chunk, boards in self._chunks(self._is_new):
                # Each chunk is prepared while the one before is written.
                prepared = prepare(log, self._with_ids(chunk), boards)
                if writing:
                    await asyncio.shield(writing)
                writing = asyncio.create_task(write(prepared, boards))
                await asyncio.sleep(0)
            if writing:
                await asyncio.shield(writing)
        finally:
            # An import that is stopped ends the write under way, so that it can say how far it came.
            if writing and not writing.done():
                await asyncio.wait([writing])

    def _endangered(self, batch: Batch) -> int:
        """How many of the log's votes an expiry of the source would drop, other than the source's."""
        decoded, causes = codec.decode_all(batch.values)
        times = codec.of_valid(batch.times, causes)
        hashes = _hashes(decoded)
        is_ours = (self._sorted.take(self._sorted.searchsorted(hashes), mode="clip") == hashes).tolist()
        return sum(
            not ours and any(expiry.covers(event, time) for expiry in self._expiries)
            for event, time, ours in zip(decoded, times, is_ours, strict=True)
        )

    def _compare_identities(self, logged: "_Logged") -> None:
        if not logged.hashes:
            return
        known = np.isin(self._hashes, np.concatenate(logged.hashes))
        repeats = differing = 0
        for chunk, _ in self._chunks(known):
            result = logged.fold.apply(chunk.records)
            repeats, differing = repeats + result.repeats, differing + len(result.rejects)
        # If a hash only happened to match, all are sent, and the log counts each once.
        if repeats + differing == known.sum():
            self._is_new &= ~known
            self.differing = differing

    def _compare_positions(self, logged: "_Logged", partitions: int, as_new: bool) -> None:
        earlier = {series[: 2 * _FINGERPRINT_BYTES] for series in logged.reached}
        own, begun_with = _fingerprints(self._source, set() if as_new else earlier)
        matching = [series for series in logged.reached if series[: 2 * _FINGERPRINT_BYTES] in begun_with]
        if self._only_statements and logged.has_moved_on(matching):
            matching = []
        self._series, times = own, 1
        while not matching and self._series in logged.reached:
            self._series = f"{own}+{(times := times + 1)}"
        furthest = defaultdict[tuple[str, int], int](int)
        for series in matching:
            if not series.startswith(own):
                self._source.check_resumes(max(logged.reached[series].values()))
            for place, reached in logged.reached[series].items():
                furthest[place] = max(furthest[place], reached)
        by_board = {board: reached for (board, _), reached in furthest.items()}
        by_board[EVERY_BOARD] = min(furthest[EVERY_BOARD, partition] for partition in range(partitions))
        if matching:
            limits = np.array([by_board.get(board, 0) for boards in self._boards for board in boards])
            self._is_new &= (self._positions == 0) | (self._positions > limits)

    def _chunks(self, wanted: Mask) -> Iterator[tuple[Chunk, list[str]]]:
        start = 0
        for text, boards in zip(self._records, self._boards, strict=True):
            span = slice(start, start := start + len(boards))
            if (kept := wanted[span]).all():
                yield Chunk(text, self._positions[span]), boards
            elif kept.any():
                text = b"\n".join(compress(text.split(b"\n"), kept))
                yield Chunk(text, self._positions[span][kept]), list(compress(boards, kept))

    def _with_ids(self, chunk: Chunk) -> list[bytes]:
        whole, part = (b',"id":"%b-%b"}' % (self._series.encode(), end) for end in (b"%d", b"%d.%d"))
        rows, parts = np.divmod(chunk.positions, position(1, 0))
        if not rows.any():
            return chunk.records
        if (parts == WHOLE_ROW).all():
            return [
                record[:-1] + whole % row for record, row in zip(chunk.records, rows.tolist(), strict=True)
            ]
        return [
            record[:-1] + (whole % row if n == WHOLE_ROW else part % (row, n)) if row else record
            for record, row, n in zip(chunk.records, rows.tolist(), parts.tolist(), strict=True)
        ]


class _Logged:
    """What a log holds that bears on an import."""

    def __init__(self, boards: set[str], subjects: set[tuple[str, ...]], hashes: Ints) -> None:
        self._boards, self._subjects, self._wanted = boards, subjects, hashes
        # For each series of ids, the last position on each board and partition.
        self.reached = defaultdict[str, dict[tuple[str, int], int]](dict)
        # The events that have an identity which the source has too.
        self.hashes = list[Ints]()
        self._last_ids: dict[tuple[str, ...], str] = {}
        self._retracted: set[str | None] = set()

    @cached_property
    def fold(self) -> "Fold":
        return _fold(new=False)

    def learn(self, partition: int, records: Sequence[bytes]) -> None:
        decoded, causes = codec.decode_all(records)
        # An import appends in order, so a series has come as far as its latest id.
        latest = {}
        for event in decoded:
            if event.id and event.board in self._boards:
                latest[event.id[: event.id.rfind("-")], event.board] = event.id
        for (_, board), event_id in latest.items():
            if made := _MADE_ID.fullmatch(event_id):
                known, at = self.reached[made[1]], position(int(made[3]), int(made[4] or WHOLE_ROW))
                known[board, partition] = max(at, known.get((board, partition), 0))
        for event in decoded if self._subjects else ():
            if isinstance(event, _STATEMENTS) and _subject(event) in self._subjects:
                self._last_ids[_subject(event)] = event.id or ""
            elif isinstance(event, events.Retraction):
                self._retracted.add(event.event)
        if len(self._wanted):
            hashes = _hashes(decoded)
            shared = self._wanted.take(self._wanted.searchsorted(hashes), mode="clip") == hashes
            if shared.any():
                valid = codec.of_valid(records, causes)
                self.fold.apply(list(compress(valid, shared)))
                self.hashes.append(hashes[shared])

    def has_moved_on(self, series: list[str]) -> bool:
        """Whether something else has had the last word on one of the subjects."""
        return any(
            event_id.rpartition("-")[0] not in series or event_id in self._retracted
            for event_id in self._last_ids.values()
        )


def _fold(*, new: bool) -> "Fold":
    """The engine loads scipy, which most imports can do without."""
    from streamrank.engine.fold import Fold

    return Fold(new=new)


def _fingerprints(source: Source, earlier: set[str]) -> tuple[str, set[str]]:
    """The source's own, and those of the earlier ones that it begins with."""
    wanted, own, found = set(map(bytes.fromhex, earlier)), "", set()
    for content in source.contents(by_row=bool(wanted)):
        digest = xxhash.xxh3_128()
        for piece in content:
            digest.update(piece)
            if wanted and (so_far := digest.digest()[:_FINGERPRINT_BYTES]) in wanted:
                found.add(so_far.hex())
        own = own or digest.digest()[:_FINGERPRINT_BYTES].hex()
        if len(found) == len(wanted):
            break
    return own, found


def _hashes(decoded: Sequence[Event]) -> Ints:
    """Of the events' identities; 0 for none."""
    return np.array([hash(identity) if identity else 0 for identity in events.identities(decoded)], np.int64)


def _subject(event: Event) -> tuple[str, ...]:
    return event.board, type(event).__name__, getattr(event, "entity", ""), getattr(event, "task", "")
