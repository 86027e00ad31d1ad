"""An export as a log that can be replayed."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from streamrank.engine.fold import MISROUTED
from streamrank.engine.replay import (
    has_pruned_mark,
)
from streamrank.files.exports.lines import Unwrapped, unwrap
from streamrank.files.opening import naming_faults, opened
from streamrank.files.records import BadFile, batched
from streamrank.log.port import Batch, Readable, Topic
from streamrank.messages import codec


class ExportedLog(Readable):
    """Keeps the partitions, offsets and append times of the original. The file may be gzipped."""

    checks_routing = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._ends: dict[int, int] = {}
        self._pruned_to: dict[int, int] = {}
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
        return self._pruned_to.get(partition, 0)

    async def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        wanted = range(start, self._ends.get(partition, 0) if end is None else end)
        for some in batched(each for each in self._records() if each[0] == partition and each[1] in wanted):
            _, offsets, times, values, _ = zip(*some, strict=True)
            yield Batch(offsets, times, (), values)

    def _survey(self, partition: int, records: list[Unwrapped]) -> None:
        for _, offset, _, value, _ in records:
            if has_pruned_mark(value):
                self._pruned_to[partition] = offset + 1
            if offset < self._ends.get(partition, 0):
                raise BadFile(f"{self._path}: offset {offset:,} of partition {partition} is out of order")
            self._ends[partition] = offset + 1
        events, causes = codec.decode_all([value for *_, value, _ in records])
        for index, cause in causes.items():
            if records[index][4] is None:
                place = f"offset {records[index][1]:,} of partition {partition}"
                raise BadFile(f"{self._path}: the event at {place} is damaged: {cause}")
        self._homes.update((board.encode(), partition) for board in {event.board for event in events})

    def _records(self) -> Iterator[Unwrapped]:
        """Without the misrouted ones, which only their log could recognise. The fold judges the rest."""
        with naming_faults(str(self._path)), opened(self._path) as lines:
            for number, line in enumerate(lines, 1):
                if not line.strip():
                    continue
                if (record := unwrap(line.removeprefix(BOM_UTF8))) is None:
                    raise BadFile(f"line {number:,} is not a line of `streamrank export`")
                if not (record[4] or "").startswith(MISROUTED):
                    yield record


def is_export(path: Path) -> bool:
    """Whether a file given as a log looks like JSON Lines."""
    if not path.is_file():
        return False
    with naming_faults(str(path)), opened(path) as stream:
        return stream.peek().removeprefix(BOM_UTF8).startswith(b"{")
