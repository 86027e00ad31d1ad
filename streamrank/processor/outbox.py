"""The writes of one partition's owner. Those in one outbox land in order, and outboxes take turns."""

import asyncio
from collections import deque
from collections.abc import Iterator

from streamrank.log.port import Log, Record, Topic
from streamrank.tables.published import read_table

# One turn at writing, so that a huge board's rows keep no other outbox waiting.
_RECORDS_A_TURN, _BYTES_A_TURN = 10_000, 2 * 2**20


class Outputs:
    """The partition's share of the output topics."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log = log
        # A partition added after the log's creation has no boards, and no place of its own for the rest.
        self.partition = partition % log.partitions
        self.turn = asyncio.Lock()
        # Where each table should end if nobody else writes to it.
        self._ends: dict[Topic, int] = {}

    async def write(self, topic: Topic, records: list[Record]) -> None:
        """The caller holds the turn."""
        by_partition = {self.partition: records}
        if topic is Topic.REQUESTS:
            by_partition = {}
            for key, value in records:
                by_partition.setdefault(self._log.partition_for(topic, key or b""), []).append((key, value))
        await self._log.append_all(topic, by_partition)
        if topic in self._ends:
            self._ends[topic] += len(records)

    async def read(self, topic: Topic) -> dict[bytes, bytes]:
        """A table as it stands, which `disturbed` then watches."""
        async with self.turn:
            self._ends[topic] = (await self._log.bounds(topic, self.partition))[1]
            return await read_table(self._log, topic, self.partition)

    async def disturbed(self) -> bool:
        """Whether a table that was read has since had a write that is not ours, or one of ours twice."""
        async with self.turn:
            for topic, end in self._ends.items():
                if (await self._log.bounds(topic, self.partition))[1] != end:
                    return True
        return False


class Outbox:
    """A write that fails stays at the front. Outputs are idempotent, so sending one twice does no harm."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = outputs
        self._waiting: deque[tuple[Topic, list[Record]]] = deque()
        self._is_open = True

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, topic: Topic, records: list[Record]) -> None:
        """May be called from another thread."""
        for start in range(0, len(records), _RECORDS_A_TURN):
            self._waiting += [(topic, some) for some in _turns(records[start : start + _RECORDS_A_TURN])]

    async def flush(self) -> None:
        """Returns once all that was added before the call has landed."""
        for _ in range(len(self._waiting)):
            async with self._outputs.turn:
                if self._waiting and self._is_open:
                    await self._outputs.write(*self._waiting[0])
                    self._waiting.popleft()

    def abandon(self) -> None:
        """No further write starts."""
        self._is_open = False


def _turns(records: list[Record]) -> Iterator[list[Record]]:
    if len(records) > 1 and sum([len(value) for _, value in records if value]) > _BYTES_A_TURN:
        yield from _turns(records[: len(records) // 2])
        yield from _turns(records[len(records) // 2 :])
    else:
        yield records
