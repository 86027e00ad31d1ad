"""Everything that the owner of one partition does, as steps over the log port.

Any step may raise LogUnavailable and simply be run again, and a crash between any two writes is repaired
by the next owner's `synchronise`.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing

from streamrank.engine.replay import new_fold
from streamrank.engine.state import BoardState
from streamrank.log.base import events_gone
from streamrank.log.port import Batch, Log, LogError, Topic
from streamrank.messages.events import EVERY_BOARD
from streamrank.processor import metrics
from streamrank.processor.checkpoints import Checkpoints
from streamrank.processor.identity import Identity, Landmark
from streamrank.processor.outbox import Outbox
from streamrank.processor.proposer import Proposer
from streamrank.processor.publisher import Publisher
from streamrank.processor.rejects import Rejects
from streamrank.processor.tuning import Tuning

# Far fewer than a round of publishing takes, so that rankings come first when many boards wait.
_PROPOSED_AT_ONCE = 25
# Past these, work on a board could hold up the event loop, and goes to a thread.
_HEAVY_EVENTS, _HEAVY_ENTITIES = 200_000, 350


class Partition:
    def __init__(self, log: Log, number: int, tuning: Tuning) -> None:
        self.number, self._log, self._tuning = number, log, tuning
        self.fold = new_fold(log, number)
        self._outbox = Outbox(log, number)
        self.publisher = Publisher(self.fold, self._outbox)
        self.proposer = Proposer(self.fold, self._outbox, tuning.request_seconds)
        self._checkpoints = Checkpoints(log, self.fold, self._outbox)
        self._rejects = Rejects(log, number)
        self._identity: Identity | None = None
        # A partition added after the log's creation holds no boards, and so has no tables.
        self._has_tables = number < log.partitions
        self._restored = False
        # Whether we know what the tables hold. Nothing is published until we do.
        self.synchronised = False
        # The end of the log, as last heard.
        self.end = 0
        self.position_at_inspection = -1
        # The first guards the fold. The second keeps the writes in order, and is always taken first.
        self._folding, self._writing = asyncio.Lock(), asyncio.Lock()

    @property
    def lag(self) -> int:
        return max(0, self.end - self.fold.position)

    @property
    def has_news(self) -> bool:
        return bool(self.publisher.backlog or self._rejects.waiting or self._outbox)

    @property
    def _unsaved(self) -> int:
        return self.fold.position - self._checkpoints.position

    async def synchronise(self) -> None:
        """Restores, catches up with the log, and queues whatever the tables lack."""
        async with self._writing, self._folding:
            self.synchronised = False
            self._outbox.add(Topic.OPEN, self.proposer.tombstones())
            await self._outbox.flush()
            await self._read_bounds()
            if not self._restored:
                await self._rejects.load()
                if self._has_tables:
                    self._identity = await self._checkpoints.restore()
                self._restored = True
            if self._has_tables:
                self.proposer.adopt(await self._outbox.read(Topic.OPEN))
                ratings = await self._outbox.read(Topic.RATINGS)
                rankings = await self._outbox.read(Topic.RANKINGS)
            # The bounds are read after the tables, so that nothing published lies ahead of us.
            await self._read_bounds()
            await self._read_up_to(self.end, after_each=self._keep_progress)
            if self._has_tables:
                self.publisher.adopt(ratings, rankings)
                self.proposer.recheck()
            self.synchronised = True

    async def accept(self, batch: Batch) -> None:
        """Takes a batch from anywhere in the log: what is folded already is skipped, and a hole is read."""
        async with self._folding:
            await self._read_up_to(batch.offsets[0])
            if batch.offsets[-1] >= self.fold.position:
                seen = batch.index_of(self.fold.position)
                self._fold(batch.part(seen) if seen else batch)

    async def catch_up(self) -> None:
        async with self._folding:
            await self._read_up_to(self.end)

    async def publish(self) -> None:
        """One bounded round."""
        async with self._writing:
            await self._outbox.flush()
            async with self._folding:
                self._outbox.add(Topic.REJECTS, self._rejects.take())
                await _compute(self.publisher.publish, self.publisher.backlog.take_round())
            await self._outbox.flush()

    async def propose(self, now: float) -> None:
        """One bounded round."""
        async with self._writing:
            await self._outbox.flush()
            async with self._folding:
                boards = self.proposer.backlog.take_round(_PROPOSED_AT_ONCE)
                await _compute(lambda some: self.proposer.propose(some, now), boards)
            await self._outbox.flush()

    async def checkpoint(self, *, final: bool = False) -> None:
        if self._unsaved >= (1 if final else self._tuning.checkpoint_records):
            async with self._writing, self._folding:
                await self._save()

    async def inspect(self, *, thoroughly: bool) -> None:
        """Checks that the log is whole and is the one folded, and that nobody else wrote to the tables."""
        async with self._writing:
            await self._read_bounds()
            if thoroughly:
                await self._check_identity()
            await self._outbox.flush()
            if await self._outbox.disturbed():
                metrics.REPAIRS.inc()
                self.synchronised = False

    async def _read_bounds(self) -> None:
        position = self.fold.position
        start, end = await self._log.bounds(Topic.EVENTS, self.number)
        if start > 0:
            raise events_gone("the log", self.number, 0)
        if end < position:
            raise self._replaced()
        self.end = end

    async def _check_identity(self) -> None:
        if self._identity and not await self._identity.holds_in(self._log, self.number):
            raise self._replaced()

    def _replaced(self) -> LogError:
        return LogError(
            f"partition {self.number} of the log no longer holds the records that were folded: it was "
            "deleted and created again, or cut short. Start the worker again to rebuild from the log as it is"
        )

    async def _read_up_to(self, end: int, after_each: Callable[[], Awaitable[None]] | None = None) -> None:
        if self.fold.position < end:
            async with aclosing(
                self._log.read(Topic.EVENTS, self.number, self.fold.position, end)
            ) as reading:
                async for batch in reading:
                    self._fold(batch)
                    if after_each:
                        await after_each()
            # What lay between the last record and `end` was transaction markers and aborted records.
            self.fold.position = end

    async def _keep_progress(self) -> None:
        """A long replay saves as it goes, so that a crash does not waste it."""
        self._outbox.add(Topic.REJECTS, self._rejects.take())
        await self._outbox.flush()
        if self._unsaved >= 10 * self._tuning.checkpoint_records:
            await self._save()

    def _fold(self, batch: Batch) -> None:
        folded = self.fold.apply(batch.values, batch.offsets, batch.times)
        first = self._identity.first if self._identity else Landmark.of(batch, 0)
        self._identity = Identity(first, Landmark.of(batch, -1))
        self._checkpoints.changed |= folded.boards
        self._rejects.add(folded.rejects, self._identity)
        self.proposer.close(folded.closed)
        changed = self.fold.names() if EVERY_BOARD in folded.boards else folded.boards
        self.publisher.backlog.add(changed)
        self.proposer.backlog.add(changed)
        metrics.RECORDS.inc(len(batch.offsets))
        metrics.REPEATS.inc(folded.repeats)

    async def _save(self) -> None:
        """Rejects and closed requests go first: unlike rankings, a restart cannot find that they are due."""
        if self._identity and self._has_tables:
            await self._check_identity()
            self._outbox.add(Topic.REJECTS, self._rejects.take())
            self._outbox.add(Topic.OPEN, self.proposer.tombstones())
            self._checkpoints.save(self._identity)
            await self._outbox.flush()


async def _compute(work: Callable[[Sequence[BoardState]], None], boards: Sequence[BoardState]) -> None:
    if not any(board.events > _HEAVY_EVENTS or board.entities > _HEAVY_ENTITIES for board in boards):
        return work(boards)
    computing = asyncio.create_task(asyncio.to_thread(work, boards))
    try:
        return await asyncio.shield(computing)
    finally:
        # A thread cannot be cancelled, and the caller's lock must outlast it.
        await asyncio.wait([computing])
