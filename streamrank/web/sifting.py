"""One board's share of a busy log, found without decoding the rest."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from streamrank.log.port import Batch, Log, Topic


class Sifted:
    """Reads every event of the board and of `*`, and the few others that look alike."""

    def __init__(self, log: Log, board: str) -> None:
        self._log, self._name = log, board.encode()
        self.partitions, self.partition_for, self.bounds = log.partitions, log.partition_for, log.bounds
        self.pruned_to = log.pruned_to
        self.checks_routing, self.forwarding = log.checks_routing, log.forwarding

    async def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        name = self._name
        async with aclosing(self._log.read(topic, partition, start, end)) as batches:
            async for batch in batches:
                # JSON can spell any name with escapes.
                kept = [at for at, v in enumerate(batch.values) if name in v or b"\\" in v or b'"*"' in v]
                if kept:
                    offsets, times = [batch.offsets[at] for at in kept], [batch.times[at] for at in kept]
                    yield Batch(offsets, times, (), [batch.values[at] for at in kept])
