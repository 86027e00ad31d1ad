"""The writes of one partition's owner, in the order in which they must land."""

from collections import deque

from streamrank.log.port import Log, Record, Topic
from streamrank.tables.published import read_table


class Outbox:
    """A write that fails stays at the front. Outputs are idempotent, so sending one twice does no harm."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log = log
        # A partition added after the log's creation has only rejects, and no place of its own for them.
        self._partition = partition % log.partitions
        self._waiting: deque[tuple[Topic, list[Record]]] = deque()
        # Where each table should end if nobody else writes to it.
        self._ends: dict[Topic, int] = {}

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, topic: Topic, records: list[Record]) -> None:
        if records:
            self._waiting.append((topic, records))

    async def flush(self) -> None:
        while self._waiting:
            topic, records = self._waiting[0]
            by_partition = {self._partition: records}
            if topic is Topic.REQUESTS:
                by_partition = {}
                for key, value in records:
                    by_partition.setdefault(self._log.partition_for(topic, key or b""), []).append(
                        (key, value)
                    )
            await self._log.append_all(topic, by_partition)
            self._waiting.popleft()
            if topic in self._ends:
                self._ends[topic] += len(records)

    async def read(self, topic: Topic) -> dict[bytes, bytes]:
        """A table as it stands, which `disturbed` then watches."""
        self._ends[topic] = (await self._log.bounds(topic, self._partition))[1]
        return await read_table(self._log, topic, self._partition)

    async def disturbed(self) -> bool:
        """Whether a table that was read has since had a write that is not ours, or one of ours twice."""
        for topic, end in self._ends.items():
            if (await self._log.bounds(topic, self._partition))[1] != end:
                return True
        return False
