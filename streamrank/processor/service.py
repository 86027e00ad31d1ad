"""Decides when each partition's steps run. Both hosts, Faust and the plain loop, drive this."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import count

from streamrank.log.port import Batch, Log, LogError, LogUnavailable
from streamrank.processor import metrics
from streamrank.processor.lanes import LANES, LIGHT, Threads
from streamrank.processor.partition import Partition
from streamrank.processor.supervision import ending, supervise
from streamrank.processor.tuning import Tuning
from streamrank.tables.rejects import RejectCounts

_INSPECT_EVERY_S = 1.0
_THOROUGH_EVERY = 5
_REPORT_EVERY_S = 10.0
# After this long without an inspection the partition may be someone else's, and after that it is not ready.
_STALE_S, _OUT_OF_TOUCH_S = 3.0, 30.0
# So many inspections in a row that had to fetch for the host's consumer mean that it is dead.
_MOST_STAND_INS = 30
_RETRY_AFTER_S, _UNREADY_AFTER_FAILURE_S = 0.5, 2.0
# With more lag than the first, folding comes first. With more than the second, the worker is not ready.
_CATCHING_UP, _BEHIND = 100, 30_000
# After a round, rest for this many times its length: while events come in, and while catching up.
_REST, _REST_CATCHING_UP = 0.5, 12.0
# While catching up, small boards are published this far apart, and large ones at least this far.
_LIGHT_REST_S, _LEAST_REST_S = 0.5, 3.0
# While many boards wait for their rankings, rounds of proposals are this much smaller, and rest this long.
_FLOODED_SHARE, _REST_FLOODED = 0.4, 15.0
_logger = logging.getLogger(__name__)


class _Owned:
    """A partition, and the state of the tasks that look after it."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition
        self.task: asyncio.Task[None] | None = None
        self.due = [asyncio.Event() for _ in LANES]
        self.reassigned = asyncio.Event()
        self.inspected_at = self.reported_at = -math.inf
        self.stand_ins = 0


class Processor:
    def __init__(self, log: Log, tuning: Tuning) -> None:
        self._log, self._tuning = log, tuning
        self._owned: dict[int, _Owned] = {}
        self._threads = Threads()
        self._assigned = asyncio.Event()
        # Set when `propose` has work. The host clears it, and calls `propose`.
        self.proposals_due = asyncio.Event()
        self._proposing = _Pace(self, LIGHT, gives_way=True)
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_stopping = False
        self._failed_at = -math.inf
        self.batches = 0

    @property
    def ready(self) -> bool:
        """Whether it runs, owns its partitions, can read and write the log, and has caught up with it."""
        now = time.monotonic()
        return (
            not (self._failure.done() or self._is_stopping)
            and self._assigned.is_set()
            and now - self._failed_at >= _UNREADY_AFTER_FAILURE_S
            and all(
                each.partition.synchronised and now - each.inspected_at < _OUT_OF_TOUCH_S
                for each in self._owned.values()
            )
            and self.lag <= _BEHIND
        )

    @property
    def is_assigned(self) -> bool:
        return self._assigned.is_set()

    @property
    def lag(self) -> int:
        """Of the partitions that are being published."""
        return max((each.partition.lag for each in self._owned.values() if self._may_write(each)), default=0)

    @property
    def is_flooded(self) -> bool:
        return any(each.partition.publisher.backlog.is_flooded for each in self._owned.values())

    def position(self, number: int) -> int | None:
        """None until the partition is ours and recovered."""
        owned = self._owned.get(number)
        return owned.partition.fold.position if owned and owned.partition.synchronised else None

    def revoke(self) -> None:
        """Stops writing, but keeps the folds: a rebalance gives most partitions back."""
        self._assigned.clear()

    def abandon(self) -> None:
        """Forgets every fold, so that nothing more is published or saved from one."""
        self.assign([])
        self.revoke()

    def assign(self, numbers: Iterable[int]) -> None:
        before = self._owned
        self._owned = {n: before.pop(n) if n in before else self._start(n) for n in sorted(numbers)}
        for lost in before.values():
            self._end(lost)
        for each in self._owned.values():
            each.inspected_at = min(each.inspected_at, time.monotonic() - _STALE_S)
            each.reassigned.set()
        for gauge in metrics.PER_PARTITION:
            gauge.clear()
        self._assigned.set()

    async def accept(self, number: int, batch: Batch, end: int) -> None:
        """A batch may be dropped: whatever is missed is read again from the log."""
        owned = self._owned.get(number)
        if owned and owned.partition.synchronised:
            owned.partition.end, owned.stand_ins = end, 0
            async with self._patiently():
                await owned.partition.accept(batch)
            self.batches += 1
            self._wake(owned)

    async def propose(self) -> None:
        """A round for the small boards of each partition."""
        await self._proposing.rest()
        due = [each for each in self._owned.values() if each.partition.proposer.has_work(LIGHT, time.time())]
        share = _FLOODED_SHARE if self.is_flooded else 1
        for each in due:
            if self._may_write(each):
                async with self._patiently():
                    self._proposing.took += await each.partition.propose(time.time(), share=share / len(due))
                self._wake(each)
        self._proposing.ended = time.monotonic()

    async def run(self) -> None:
        """Until it is cancelled, or a partition's task ends."""
        try:
            await self._failure
        finally:
            await self._end_all()

    async def stop(self) -> None:
        """A last checkpoint. It is only a cache, so a log that does not answer is no error."""
        self._is_stopping = True
        await self._end_all()
        with suppress(LogUnavailable, TimeoutError):
            async with asyncio.timeout(10):
                for number, each in list(self._owned.items()):
                    _report(each.partition)
                    if self._assigned.is_set() and number in self._owned and each.partition.synchronised:
                        await each.partition.checkpoint(final=True)

    def _start(self, number: int) -> _Owned:
        owned = _Owned(Partition(self._log, number, self._tuning, self._threads))

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if task is owned.task and not self._failure.done():
                self._failure.set_exception(ending(task))

        if not (self._failure.done() or self._is_stopping):
            owned.task = asyncio.create_task(self._tend(owned), name=f"partition {number}")
            owned.task.add_done_callback(ended)
            self._tasks.add(owned.task)
        return owned

    def _end(self, owned: _Owned) -> None:
        task, owned.task = owned.task, None
        if task:
            task.cancel()

    async def _end_all(self) -> None:
        for each in self._owned.values():
            self._end(each)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _tend(self, owned: _Owned) -> None:
        """Each partition has its own tasks, so that a long replay or an absent leader holds up no other."""
        lanes = {f"lane {lane}": self._serve(owned, lane) for lane in LANES}
        await supervise(
            {"inspections": self._inspect(owned), "checkpoints": self._checkpoint(owned), **lanes}
        )

    def _may_write(self, owned: _Owned) -> bool:
        """Checked before each step, because a rebalance or a pause can come at any await."""
        is_ours = self._assigned.is_set() and owned.task is not None
        return is_ours and owned.partition.synchronised and time.monotonic() - owned.inspected_at < _STALE_S

    def _wake(self, owned: _Owned) -> None:
        if self._may_write(owned):
            partition, now = owned.partition, time.time()
            for lane, due in enumerate(owned.due):
                if partition.has_news(lane):
                    due.set()
                if partition.proposer.has_work(lane, now):
                    (self.proposals_due if lane == LIGHT else due).set()

    async def _serve(self, owned: _Owned, lane: int) -> None:
        """Publishes a lane's boards, and proposes for the large ones. The host calls for the small ones."""
        partition, due, pace = owned.partition, owned.due[lane], _Pace(self, lane)
        while await due.wait():
            await pace.rest()
            due.clear()
            async with self._patiently():
                if self._may_write(owned) and partition.has_news(lane):
                    rivals = sum(each.partition.has_news(lane) for each in self._owned.values())
                    pace.took += rivals * await partition.publish(lane, share=1 / rivals)
                    self._wake(owned)
                if (
                    lane != LIGHT
                    and self._may_write(owned)
                    and partition.proposer.has_work(lane, time.time())
                ):
                    pace.took += await partition.propose(time.time(), lane)
            pace.ended = time.monotonic()
            self._wake(owned)

    async def _checkpoint(self, owned: _Owned) -> None:
        while True:
            await asyncio.sleep(_INSPECT_EVERY_S)
            if self._may_write(owned):
                async with self._patiently():
                    await owned.partition.checkpoint()

    async def _inspect(self, owned: _Owned) -> None:
        partition, position = owned.partition, -1
        for turn in count():
            await self._assigned.wait()
            owned.reassigned.clear()
            async with self._patiently():
                if partition.synchronised:
                    if partition.lag and partition.fold.position == position:
                        await self._stand_in(owned)
                    await partition.inspect(thoroughly=turn % _THOROUGH_EVERY == 0)
                if not partition.synchronised:
                    await self._recover(partition)
                owned.inspected_at, position = time.monotonic(), partition.fold.position
            self._wake(owned)
            _measure(partition)
            if time.monotonic() - owned.reported_at >= _REPORT_EVERY_S and _report(partition):
                owned.reported_at = time.monotonic()
            with suppress(TimeoutError):
                async with asyncio.timeout(_INSPECT_EVERY_S):
                    await owned.reassigned.wait()

    async def _stand_in(self, owned: _Owned) -> None:
        """Nothing came for a whole interval although the log had more: the host's consumer has gone quiet."""
        batches = owned.partition.batches
        await owned.partition.catch_up()
        # There is no batch if only transaction markers were left, which no consumer delivers.
        owned.stand_ins += owned.partition.batches > batches
        if owned.stand_ins >= _MOST_STAND_INS:
            raise LogError(
                f"the consumer stopped delivering partition {owned.partition.number}; start the worker again"
            )

    async def _recover(self, partition: Partition) -> None:
        started = time.monotonic()
        await partition.synchronise()
        took = time.monotonic() - started
        _logger.info(
            "partition %d: caught up at offset %d after %.2f s", partition.number, partition.end, took
        )

    @asynccontextmanager
    async def _patiently(self) -> AsyncIterator[None]:
        """An outage ends the step, which runs again later. Any other error ends the process."""
        try:
            yield
        except LogUnavailable as error:
            self._failed_at = time.monotonic()
            _logger.warning("%s; trying again", error)
            await asyncio.sleep(_RETRY_AFTER_S)


class _Pace:
    """Bounds the share of time that a kind of round takes, while events or rankings wait for it."""

    def __init__(self, processor: Processor, lane: int, *, gives_way: bool = False) -> None:
        self._processor, self._lane, self._gives_way = processor, lane, gives_way
        # Of the last round.
        self.ended = self.took = 0.0
        self._batches = 0

    async def rest(self) -> None:
        asked = time.monotonic()
        await asyncio.sleep(0)
        while (left := self._rested_at(asked) - time.monotonic()) > 0.001:  # noqa: ASYNC110
            await asyncio.sleep(min(left, 0.01))
        self._batches, self.took = self._processor.batches, 0.0

    def _rested_at(self, asked: float) -> float:
        if self._processor.lag <= _CATCHING_UP:
            if self._gives_way and self._processor.is_flooded:
                return self.ended + _REST_FLOODED * self.took
            return self.ended + (_REST * self.took if self._processor.batches > self._batches + 1 else 0)
        if self._lane == LIGHT:
            return self.ended + _LIGHT_REST_S
        return max(self.ended + _REST_CATCHING_UP * self.took, asked + _LEAST_REST_S)


def _measure(partition: Partition) -> None:
    number = partition.number
    metrics.LAG.labels(number).set(partition.lag)
    metrics.WAITING_BOARDS.labels(number).set(len(partition.publisher.backlog))
    metrics.OPEN_REQUESTS.labels(number).set(partition.proposer.open_count)
    metrics.UNJOINED_CLICKS.labels(number).set(sum(list(partition.publisher.unjoined_clicks.values())))


def _report(partition: Partition) -> bool:
    """Logs the records that were rejected or forwarded since the last time, if there are any."""
    rejected, partition.rejects.unreported = partition.rejects.unreported, RejectCounts()
    forwarded, partition.forwarder.unreported = partition.forwarder.unreported, 0
    if rejected.total:
        reasons = "; ".join(rejected.reasons())
        _logger.warning("partition %d: rejected %d record(s): %s", partition.number, rejected.total, reasons)
    if forwarded:
        _logger.info(
            "partition %d: forwarded %d record(s) to the partitions of their boards",
            partition.number,
            forwarded,
        )
    return bool(rejected.total or forwarded)
