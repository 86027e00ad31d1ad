"""Everything that the owner of one partition does, as steps over the log port.

Any step may raise LogUnavailable and simply be run again, and a crash between any two writes is repaired
by the next owner's `synchronise`. Different steps, and one step in different lanes, may run side by side.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from streamrank.engine.replay import new_fold
from streamrank.engine.state import BoardState
from streamrank.engine.strays import sort_out
from streamrank.log.port import Batch, EventsGone, Log, LogError, Topic
from streamrank.memory import release_freed_memory
from streamrank.messages.events import EVERY_BOARD
from streamrank.processor import metrics
from streamrank.processor.backlog import Backlog
from streamrank.processor.checkpoints import Checkpoints
from streamrank.processor.forwarder import COPIED_KEY, Forwarder
from streamrank.processor.identity import Identity, RecordFingerprint
from streamrank.processor.lanes import LIGHT, Lanes, Threads, Work
from streamrank.processor.outbox import Outbox, Outputs
from streamrank.processor.proposer import Proposer
from streamrank.processor.publisher import Publisher
from streamrank.processor.rejects import Rejects
from streamrank.processor.tuning import Tuning
from streamrank.tables.published import read_table

# Publishing one vote takes a dozen turns of the event loop, so each turn must be short.
_FOLDED_AT_ONCE = 5_000
# Between the steps of a compaction, many such turns can pass.
_COMPACTION_REST_S = 0.005
_RELEASE_EVERY = 50_000
# While records or rankings wait, checkpoints are this many times as far apart.
_FEWER_WHILE_BUSY = 10


class Partition:
    def __init__(self, log: Log, number: int, tuning: Tuning, threads: Threads | None = None) -> None:
        self.number, self._log, self._tuning = number, log, tuning
        self.fold = new_fold(log, number, compacts=False)
        self._outputs, self._lanes = Outputs(log, number), Lanes(threads or Threads())
        self.publisher = Publisher(self.fold, self._outputs, self._lanes)
        self.proposer = Proposer(self.fold, Outbox(self._outputs), self._lanes, tuning.request_seconds)
        self._checkpoints = Checkpoints(log, self.fold, Outbox(self._outputs))
        self.rejects = Rejects(log, number, Outbox(self._outputs))
        self.forwarder = Forwarder(log, number)
        self._identity: Identity | None = None
        # A partition added after the log's creation holds no boards, and so has no tables.
        self._has_tables = number < log.partitions
        self._restored, self._release_at = False, _RELEASE_EVERY
        # Whether we know what the tables hold. Nothing is published until we do.
        self.synchronised = False
        # The end of the log, as last heard, and how many batches were taken from it.
        self.end = self.batches = 0
        self._folding, self._saving = asyncio.Lock(), asyncio.Lock()

    @property
    def lag(self) -> int:
        return max(0, self.end - self.fold.position)

    def has_news(self, lane: int = LIGHT) -> bool:
        return self.publisher.has_work(lane) or (lane == LIGHT and bool(self.rejects.outbox))

    async def synchronise(self) -> None:
        """Restores, catches up with the log, and queues whatever the tables lack."""
        async with self._folding:
            self.synchronised = False
            # A thread may still be fitting for the last publisher. What it finds goes nowhere.
            self.publisher.abandon()
            self.publisher = Publisher(self.fold, self._outputs, self._lanes)
            await self._read_bounds()
            if not self._restored:
                await self._restore()
            if self._has_tables:
                await self._adopt_requests()
                ratings = await self._outputs.read(Topic.RATINGS)
                rankings = await self._outputs.read(Topic.RANKINGS)
                views = await self._outputs.read(Topic.VIEWS)
                texts = await self._outputs.read(Topic.TEXTS)
            # The bounds are read after the tables, so that nothing published lies ahead of us.
            await self._read_bounds()
            await self._read_up_to(self.end, after_each=self._keep_progress)
            if self._has_tables:
                self.publisher.adopt(ratings, rankings, views)
                await self.publisher.outboxes[LIGHT].flush()
                self.proposer.adopt_texts(texts)
                self.proposer.recheck()
            self.synchronised = True

    async def accept(self, batch: Batch) -> None:
        """Takes a batch from anywhere in the log: what is folded already is skipped, and a hole is read."""
        async with self._folding:
            await self._read_up_to(batch.offsets[0])
            await self._fold(batch, batch.index_of(self.fold.position))
            await self.forwarder.flush()

    async def catch_up(self) -> None:
        async with self._folding:
            await self._read_up_to(self.end)

    async def publish(self, lane: int = LIGHT, share: float = 1.0) -> float:
        """One bounded round. Gives the seconds of processor time that it took."""
        publisher, took = self.publisher, 0.0
        outbox = publisher.outboxes[lane]
        if not outbox:
            if lane == LIGHT and publisher.ended:
                publisher.withdraw_ended()
            work = partial(publisher.publish, outbox)
            _, took = await self._round(publisher.backlog, lane, share, "publish", work)
            self._offer_held()
        # Whoever sees a ranking can then tell whether a record up to its offset was rejected.
        await self.rejects.outbox.flush()
        await outbox.flush()
        publisher.backlog.done(lane)
        return took

    async def propose(self, now: float, lane: int = LIGHT, share: float = 1.0) -> float:
        """As `publish`."""
        proposer = self.proposer
        await proposer.outbox.flush()
        if not self.synchronised:
            return 0.0
        boards, took = await self._round(proposer.backlog, lane, share, "propose", proposer.fill)
        proposer.send(boards, now)
        proposer.backlog.done(lane)
        self._offer_held()
        await proposer.outbox.flush()
        return took

    async def checkpoint(self, *, final: bool = False) -> None:
        await self._compact()
        is_busy = self.lag or self._lanes.in_thread or len(self.publisher.backlog)
        worth_it = self._tuning.checkpoint_records * (_FEWER_WHILE_BUSY if is_busy else 1)
        await self._save(1 if final or self._checkpoints.is_outdated else worth_it)

    async def inspect(self, *, thoroughly: bool) -> None:
        """Checks that the log is whole and is the one folded, and that nobody else wrote to the tables."""
        await self._read_bounds()
        if thoroughly:
            await self._check_identity()
        if await self._outputs.disturbed():
            metrics.REPAIRS.inc()
            self.synchronised = False
        if self.fold.position > self._release_at and not (self.lag or len(self.publisher.backlog)):
            # A burst is over, and what its fits needed is free.
            self._release_at = self.fold.position + _RELEASE_EVERY
            release_freed_memory()

    async def _round(
        self, backlog: Backlog, lane: int, share: float, kind: str, work: Work
    ) -> tuple[list[BoardState], float]:
        boards = backlog.take_round(lane, share)
        seconds, is_finished = await self._lanes.run(lane, kind, work, boards)
        if not is_finished:
            backlog.retry(boards)
        return boards, seconds

    async def _restore(self) -> None:
        await self.rejects.load()
        prefix = b"" if self._has_tables else COPIED_KEY
        table = await read_table(self._log, Topic.CHECKPOINTS, self._outputs.partition, prefix)
        self.forwarder.load(table)
        if self._has_tables:
            table = {key: value for key, value in table.items() if not key.startswith(COPIED_KEY)}
            self._identity = await self._checkpoints.restore(table)
        self._restored = True

    async def _adopt_requests(self) -> None:
        """A thread's requests may be queued during the read, and the table would then lack them."""
        while True:
            await self.proposer.outbox.flush()
            table = await self._outputs.read(Topic.OPEN)
            if not self.proposer.outbox:
                return self.proposer.adopt(table)

    def _offer_held(self) -> None:
        self.publisher.backlog.offer_held()
        self.proposer.backlog.offer_held()

    async def _read_bounds(self) -> None:
        position = self.fold.position
        start, end = await self._log.bounds(Topic.EVENTS, self.number)
        if start > 0:
            raise EventsGone("the log", self.number, 0, start)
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
                    await self._fold(batch)
                    await (after_each or self.forwarder.flush)()
            # What lay between the last record and `end` was transaction markers and aborted records.
            self.fold.position = end

    async def _keep_progress(self) -> None:
        """A long replay saves as it goes, so that a crash does not waste it."""
        await self._compact()
        await self._save(_FEWER_WHILE_BUSY * self._tuning.checkpoint_records)

    async def _compact(self) -> None:
        while self.fold.needs_compaction:
            self.fold.compact()
            await asyncio.sleep(_COMPACTION_REST_S)

    async def _fold(self, batch: Batch, start: int = 0) -> None:
        for first in range(start, len(batch.offsets), _FOLDED_AT_ONCE):
            if first > start:
                await asyncio.sleep(0)
            self._fold_part(batch.part(first, first + _FOLDED_AT_ONCE))
        self.batches += 1

    def _fold_part(self, batch: Batch) -> None:
        folded = self.fold.apply(batch.values, batch.offsets, batch.times)
        first = self._identity.first if self._identity else RecordFingerprint.of(batch, 0)
        self._identity = Identity(first, RecordFingerprint.of(batch, -1))
        if folded.rejects:
            rejects, strays = sort_out(self._log, batch, folded.rejects)
            self.rejects.add(rejects, self._identity)
            self.forwarder.add(strays)
        if folded.closed:
            self.proposer.delete_closed(folded.boards)
        if folded.ended:
            self.publisher.ended.update(folded.ended)
            self.proposer.drop(folded.ended)
            self._lanes.drop(folded.ended)
        for backlog in (self.publisher.backlog, self.proposer.backlog):
            backlog.add(folded.boards)
            if EVERY_BOARD in folded.boards:
                backlog.recheck_all()
        metrics.RECORDS.inc(len(batch.offsets))
        metrics.REPEATS.inc(folded.repeats)

    async def _save(self, worth_it: int) -> None:
        """Takes a checkpoint if that many records are new, and sends what failed writes left behind."""
        checkpoints = self._checkpoints
        async with self._saving:
            if self._identity and self._has_tables and self.fold.position - checkpoints.position >= worth_it:
                await self._check_identity()
                # No checkpoint may hold what an expiry has dropped, and one may have come meanwhile.
                await self._compact()
                checkpoints.save(self._identity)
            # These go first: unlike rankings, a start from the checkpoint cannot find that they are due.
            await self.forwarder.flush()
            await self.rejects.outbox.flush()
            await self.proposer.outbox.flush()
            checkpoints.outbox.add(Topic.CHECKPOINTS, self.forwarder.note())
            if checkpoints.outbox:
                await checkpoints.outbox.flush()
                release_freed_memory()
