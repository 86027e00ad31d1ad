"""The log as JSON Lines, and such a file as a log that can be replayed."""

import gzip
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Iterator
from io import BufferedIOBase
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from streamrank.engine.fold import MISROUTED
from streamrank.engine.replay import NoSuchBoard, Progress, batches, concerning, new_fold
from streamrank.engine.strays import UNCOPIED, Census
from streamrank.files.envelope import Unwrapped, unwrap, wrap
from streamrank.files.records import BadFile, batched
from streamrank.log.port import Batch, Log, Readable, Topic, home
from streamrank.messages import codec


async def export(log: Log, out: BinaryIO, board: str | None = None, progress: Progress | None = None) -> int:
    """Writes every record, rejected ones marked as such, and returns how many.

    A stray's copy stands for it. The strays without one come last, as their copies will.
    """
    count, census = 0, Census(log)
    for partition in await log.partitions_of(Topic.EVENTS) if board is None else [home(log, board)]:
        fold = new_fold(log, partition)
        async for batch in batches(log, partition, progress=progress):
            refused = fold.apply(batch.values, batch.offsets, batch.times).rejects
            rejects, strays = census.add(partition, batch, refused)
            left_out = {stray.offset for stray in strays}
            reasons = {reject.offset: reject.reason for reject in rejects}
            records = list(zip(batch.offsets, batch.times, batch.values, strict=True))
            if board is not None:
                records = [records[index] for index in concerning(board, batch.values)]
            lines = [
                wrap(partition, offset, time, value, reasons.get(offset))
                for offset, time, value in records
                if offset not in left_out
            ]
            out.write(b"\n".join([*lines, b""]))
            count += len(lines)
        if board is not None and not fold.has(board):
            raise NoSuchBoard(f"the log has no board {board!r}")
    if board is None:
        async for record in census.read_uncopied():
            out.write(wrap(*record, UNCOPIED) + b"\n")
            count += 1
    return count


class ExportedLog(Readable):
    """Keeps the partitions, offsets and append times of the original. The file may be gzipped."""

    checks_routing = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ends: dict[int, int] = {}
        self._homes: dict[bytes, int] = {}
        for some in batched(self._records()):
            for partition, records in groupby(some, itemgetter(0)):
                self._survey(partition, list(records))

    @property
    def partitions(self) -> int:
        return max(self._ends, default=0) + 1

    def partition_for(self, topic: Topic, key: bytes) -> int:
        return self._homes.get(key, 0)

    async def bounds(self, topic: Topic, partition: int) -> tuple[int, int]:
        return 0, self._ends.get(partition, 0)

    async def pruned_to(self, partition: int) -> int:
        return 0

    async def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        wanted = range(start, self._ends.get(partition, 0) if end is None else end)
        for some in batched(each for each in self._records() if each[0] == partition and each[1] in wanted):
            _, offsets, times, values, _ = zip(*some, strict=True)
            yield Batch(offsets, times, (), values)

    def _survey(self, partition: int, records: list[Unwrapped]) -> None:
        for _, offset, *_ in records:
            if offset < self._ends.get(partition, 0):
                raise BadFile(f"{self._path}: offset {offset:,} of partition {partition} is out of order")
            self._ends[partition] = offset + 1
        events, _ = codec.decode_all([value for *_, value, _ in records])
        self._homes.update((board.encode(), partition) for board in {event.board for event in events})

    def _records(self) -> Iterator[Unwrapped]:
        """Without the misrouted ones, which only their log could recognise. The fold judges the rest."""
        with _lines(self._path) as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                record = unwrap(line.removeprefix(BOM_UTF8))
                if record is None:
                    raise BadFile(f"{self._path}: line {number:,} is not a line of `streamrank export`")
                if not (record[4] or "").startswith(MISROUTED):
                    yield record


def is_export(path: Path) -> bool:
    """Whether a file given as a log looks like JSON Lines."""
    if not path.is_file():
        return False
    with _lines(path) as lines:
        return lines.read(4).removeprefix(BOM_UTF8).startswith(b"{")


def _lines(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")
