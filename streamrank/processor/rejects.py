"""Sends each rejected record once, though every replay meets it again."""

from collections.abc import Sequence

from streamrank.log.port import Log, Record, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Reject
from streamrank.processor import metrics
from streamrank.processor.identity import Identity

# Where a start looks for the last reject that was sent.
_TAIL = 100


class Rejects:
    """A reject's key names the log and the partition, so that another log's are not taken for ours."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log, self._partition = log, partition
        self._last_sent: dict[bytes | None, int] = {}
        self.waiting: list[Record] = []

    async def load(self) -> None:
        partition = self._partition % self._log.partitions
        start, end = await self._log.bounds(Topic.REJECTS, partition)
        async for batch in self._log.read(Topic.REJECTS, partition, max(start, end - _TAIL), end):
            for key, value in zip(batch.keys, batch.values, strict=True):
                if reject := codec.decode_output(value, Reject):
                    self._last_sent[key] = max(reject.offset, self._last_sent.get(key, -1))

    def add(self, rejects: Sequence[Reject], identity: Identity) -> None:
        key = f"{identity.first.hash}/{self._partition}".encode()
        last_sent = self._last_sent.get(key, -1)
        new = [(key, codec.encode(reject)) for reject in rejects if reject.offset > last_sent]
        metrics.REJECTS.inc(len(new))
        self.waiting += new

    def take(self) -> list[Record]:
        waiting, self.waiting = self.waiting, []
        return waiting
