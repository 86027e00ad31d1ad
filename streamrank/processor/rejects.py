"""Sends each rejected record once, though every replay meets it again."""

from collections.abc import Sequence

from streamrank.log.port import Log, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Reject
from streamrank.processor import metrics
from streamrank.processor.identity import Identity
from streamrank.processor.outbox import Outbox
from streamrank.tables.rejects import RejectCounts, latest_rejects

# Where a start looks for the last reject that was sent.
_TAIL = 100


class Rejects:
    """A reject's key names the log and the partition, so that another log's are not taken for ours."""

    def __init__(self, log: Log, partition: int, outbox: Outbox) -> None:
        self._log, self._partition, self.outbox = log, partition, outbox
        self._last_sent: dict[bytes | None, int] = {}
        # Since the worker's log last mentioned them.
        self.unreported = RejectCounts()

    async def load(self) -> None:
        async for key, reject in latest_rejects(self._log, self._partition % self._log.partitions, _TAIL):
            self._last_sent[key] = max(reject.offset, self._last_sent.get(key, -1))

    def add(self, rejects: Sequence[Reject], identity: Identity) -> None:
        key = f"{identity.first.hash}/{self._partition}".encode()
        last_sent = self._last_sent.get(key, -1)
        new = [reject for reject in rejects if reject.offset > last_sent]
        metrics.REJECTS.inc(len(new))
        self.unreported.add(new)
        self.outbox.add(Topic.REJECTS, [(key, codec.encode(reject)) for reject in new])
