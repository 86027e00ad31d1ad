"""Decides when each partition's steps run. Both hosts, Faust and the plain loop, drive this."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from streamrank.log.port import Batch, Log, LogUnavailable
from streamrank.processor import metrics
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning

_INSPECT_EVERY_S = 1.0
_THOROUGH_EVERY = 5
_STALE_INSPECTION_S = 3.0
_RETRY_AFTER_S = 0.5
# With more lag than the first, folding comes first. With more than the second, the worker is not ready.
_CATCHING_UP, _BEHIND = 100, 30_000
# After a round, rest for this many times its length: while events come in, and while catching up.
_REST, _REST_CATCHING_UP = 0.5, 12.0
# A burst that is folded within this time is published once, at its end.
_LEAST_REST_CATCHING_UP_S = 3.0
_logger = logging.getLogger(__name__)


class Processor:
    def __init__(self, log: Log, tuning: Tuning) -> None:
        self._log, self._tuning = log, tuning
        self._partitions: dict[int, Partition] = {}
        self._recovering: dict[Partition, asyncio.Task[None]] = {}
        self._assigned = asyncio.Event()
        # Set when `propose` has work. The host clears it, and calls `propose`.
        self.proposals_due = asyncio.Event()
        self._news = asyncio.Event()
        self._publishing, self._proposing = _Pace(self), _Pace(self)
        self._inspected_at, self._inspections = 0.0, 0
        self.batches = 0

    @property
    def ready(self) -> bool:
        """Whether it owns its partitions, can reach the log, and has caught up with it."""
        is_in_touch = time.monotonic() - self._inspected_at < 30 * _INSPECT_EVERY_S
        synchronised = all(partition.synchronised for partition in self._partitions.values())
        return self._assigned.is_set() and synchronised and is_in_touch and self.lag <= _BEHIND

    @property
    def lag(self) -> int:
        """Of the partitions that are being published."""
        return max((partition.lag for partition in self._working()), default=0)

    def position(self, number: int) -> int | None:
        """None until the partition is ours and recovered."""
        partition = self._partitions.get(number)
        return partition.fold.position if partition and partition.synchronised else None

    def revoke(self) -> None:
        """Stops writing, but keeps the folds: a rebalance gives most partitions back."""
        self._assigned.clear()

    def abandon(self) -> None:
        """Forgets every fold, so that nothing more is published or saved from one."""
        self.revoke()
        self._partitions = {}

    def assign(self, numbers: Iterable[int]) -> None:
        kept = self._partitions
        self._partitions = {n: kept.get(n) or Partition(self._log, n, self._tuning) for n in sorted(numbers)}
        for partition in [each for each in self._recovering if each.number not in self._partitions]:
            self._recovering.pop(partition).cancel()
        for gauge in metrics.PER_PARTITION:
            gauge.clear()
        self._inspected_at = 0.0
        self._assigned.set()
        self._news.set()

    async def accept(self, number: int, batch: Batch, end: int) -> None:
        """A batch may be dropped: whatever is missed is read again from the log."""
        partition = self._partitions.get(number)
        if partition and partition.synchronised:
            partition.end = end
            async with _patiently():
                await partition.accept(batch)
            self.batches += 1
            self._wake()

    async def propose(self) -> None:
        async with self._proposing.round(), _patiently():
            # After a pause the partitions may be someone else's, and `publish_forever` finds out first.
            if time.monotonic() - self._inspected_at < _STALE_INSPECTION_S:
                for partition in self._working():
                    if partition.proposer.has_work(time.time()):
                        await partition.propose(time.time())
                self._wake()

    async def publish_forever(self) -> None:
        async with asyncio.TaskGroup() as recoveries:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_INSPECT_EVERY_S):
                        await self._news.wait()
                await self._assigned.wait()
                self._news.clear()
                async with _patiently():
                    await self._inspect_if_due()
                    await self._publish()
                    await self._checkpoint()
                # Each in its own task, so that a long replay holds up no other partition.
                for partition in self._owned():
                    if not partition.synchronised and partition not in self._recovering:
                        self._recovering[partition] = recoveries.create_task(self._recover(partition))
                self._wake()

    async def stop(self) -> None:
        """A last checkpoint. It is only a cache, so a log that does not answer is no error."""
        with suppress(LogUnavailable, TimeoutError):
            async with asyncio.timeout(10):
                for partition in self._working():
                    await partition.checkpoint(final=True)

    def _owned(self) -> Iterable[Partition]:
        """Checked afresh for each partition, because a rebalance can come at any await."""
        for number, partition in self._partitions.items():
            if self._assigned.is_set() and self._partitions.get(number) is partition:
                yield partition

    def _working(self) -> Iterable[Partition]:
        return (partition for partition in self._owned() if partition.synchronised)

    def _wake(self) -> None:
        for partition in self._working():
            if partition.has_news:
                self._news.set()
            if partition.proposer.has_work(time.time()):
                self.proposals_due.set()

    async def _recover(self, partition: Partition) -> None:
        started = time.monotonic()
        while not partition.synchronised:
            async with _patiently():
                await partition.synchronise()
        del self._recovering[partition]
        took = time.monotonic() - started
        _logger.info(
            "partition %d: caught up at offset %d after %.2f s", partition.number, partition.end, took
        )
        self._wake()

    async def _publish(self) -> None:
        if any(partition.has_news for partition in self._working()):
            async with self._publishing.round():
                for partition in self._working():
                    if partition.has_news:
                        await partition.publish()

    async def _checkpoint(self) -> None:
        for partition in self._working():
            await partition.checkpoint()

    async def _inspect_if_due(self) -> None:
        if time.monotonic() - self._inspected_at >= _INSPECT_EVERY_S:
            for partition in self._working():
                await self._inspect(partition)
            self._inspected_at = time.monotonic()
            self._inspections += 1

    async def _inspect(self, partition: Partition) -> None:
        # Nothing came for a whole interval although the log had more: the host's consumer has gone quiet.
        if partition.lag and partition.fold.position == partition.position_at_inspection:
            await partition.catch_up()
        await partition.inspect(thoroughly=self._inspections % _THOROUGH_EVERY == 0)
        partition.position_at_inspection = partition.fold.position
        metrics.LAG.labels(partition.number).set(partition.lag)
        metrics.WAITING_BOARDS.labels(partition.number).set(len(partition.publisher.backlog))
        metrics.OPEN_REQUESTS.labels(partition.number).set(partition.proposer.open_count)
        metrics.UNJOINED_CLICKS.labels(partition.number).set(
            sum(partition.publisher.unjoined_clicks.values())
        )


class _Pace:
    """Bounds the share of time that a kind of round takes, but only while there are events to fold."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._ended = self._took = 0.0
        self._batches = 0

    @asynccontextmanager
    async def round(self) -> AsyncIterator[None]:
        asked = time.monotonic()
        await asyncio.sleep(0)
        while (left := self._rested_at(asked) - time.monotonic()) > 0.001:  # noqa: ASYNC110
            await asyncio.sleep(min(left, 0.01))
        self._batches, started = self._processor.batches, time.process_time()
        yield
        self._ended, self._took = time.monotonic(), time.process_time() - started

    def _rested_at(self, asked: float) -> float:
        if self._processor.lag > _CATCHING_UP:
            return max(self._ended + _REST_CATCHING_UP * self._took, asked + _LEAST_REST_CATCHING_UP_S)
        return self._ended + (_REST * self._took if self._processor.batches > self._batches + 1 else 0)


@asynccontextmanager
async def _patiently() -> AsyncIterator[None]:
    """An outage ends the step, which runs again later. Any other error ends the process."""
    try:
        yield
    except LogUnavailable as error:
        _logger.warning("%s; trying again", error)
        await asyncio.sleep(_RETRY_AFTER_S)
