"""The embedded log: one SQLite file that several processes append to and follow."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Self

from streamrank.log.base import BaseLog, past_the_end, pruned_meanwhile
from streamrank.log.group_commit import GroupCommit
from streamrank.log.port import Batch, EventsGone, LogError, LogUnavailable, Pruning, Record, Topic
from streamrank.log.sqlite import rows
from streamrank.log.sqlite.changes import Changes
from streamrank.log.sqlite.file import LogFile

_Job = tuple[Topic, Mapping[int, Sequence[Record]]]
_Offsets = dict[int, Sequence[int]]
# A record that is deleted at once. It is larger than a vote and its outputs together.
_TRIAL_WRITE: list[Record] = [(b"probe", bytes(256 * 1024)), (b"probe", None)]


class SqliteLog(BaseLog):
    """Writes wait for locks and for the disk, so they have a thread. Reads of a WAL file wait for neither."""

    def __init__(self, file: LogFile) -> None:
        super().__init__(file.partitions, rows.REQUEST_PARTITIONS)
        self.path = file.path
        self._file = file
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="streamrank-log")
        self._commits = GroupCommit(self._commit)
        self._changes = Changes(file.reader)
        self._intact: dict[tuple[int, int], int] = {}
        self._lock: sqlite3.Connection | None = None
        self._write_has_failed = False

    @classmethod
    async def open(cls, path: Path, *, create: bool, partitions: int | None) -> Self:
        return cls(await asyncio.to_thread(LogFile, path, create, partitions))

    def lock_for_processing(self) -> None:
        """Makes this the file's only processor, until `close` or the end of the process."""
        self._lock = self._lock or self._file.lock()

    async def partitions_of(self, topic: Topic) -> range:
        return range(self._counts[topic])

    async def bounds(self, topic: Topic, partition: int) -> tuple[int, int]:
        self._check_partition(topic, partition)
        with self._file.clear_errors():
            self._file.check_still_there()
            first, end = rows.bounds(self._file.reader, topic, partition)
            is_pruned = (
                first and topic is Topic.EVENTS and first < rows.pruned_to(self._file.reader, partition)
            )
            return 0 if is_pruned else first, end

    async def pruned_to(self, partition: int) -> int:
        with self._file.clear_errors():
            return rows.pruned_to(self._file.reader, partition)

    async def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        while end is None or start < end:
            change = self._changes.upcoming()
            _, written = await self.bounds(topic, partition)
            if start > written:
                raise past_the_end(self.path, partition, start, written)
            if start == written:
                await self._changes.wait(change)
                continue
            stop = written if end is None else min(end, written)
            with self._file.clear_errors():
                batch = rows.select(self._file.reader, topic, partition, start, stop)
                if topic is Topic.EVENTS:
                    self._check_unbroken(partition, start, stop, batch)
            start = batch.offsets[-1] + 1 if batch else stop
            if batch:
                yield batch
            # Nothing above suspends, and a long replay must not starve other tasks.
            await asyncio.sleep(0)

    async def probe(self) -> None:
        """A full disk still reads. Once a write has failed, only another can show that there is room."""
        await super().probe()
        if self._write_has_failed:
            await self.append(Topic.CHECKPOINTS, 0, _TRIAL_WRITE)
            self._write_has_failed = False

    async def prune(self, partition: int, pruning: Pruning) -> None:
        def work(db: sqlite3.Connection) -> None:
            if rows.pruned_to(db, partition) != pruning.since:
                raise pruned_meanwhile(self.path)
            rows.prune(db, partition, pruning)

        await self._in_transaction(work)

    async def finish_pruning(self, partition: int) -> None:
        """A prune is one transaction here."""

    async def remove_rejects(self, partition: int, offsets: Collection[int]) -> None:
        await self._in_transaction(lambda db: rows.delete(db, Topic.REJECTS, partition, sorted(offsets)))

    async def scrub(self) -> None:
        def work(db: sqlite3.Connection) -> None:
            for partition in range(self.partitions):
                rows.drop_replaced(db, Topic.CHECKPOINTS, partition)

        await self._in_transaction(work)
        await asyncio.get_running_loop().run_in_executor(self._thread, self._file.rewrite)

    async def close(self) -> None:
        self._file.closing = True
        await self._commits.idle()
        self._changes.close()
        self._thread.shutdown()
        # Closing the last connection moves the write-ahead log into the file, which can take a while.
        await asyncio.to_thread(self._file.close)
        if self._lock is not None:
            self._lock.close()

    async def _write(self, topic: Topic, records: Mapping[int, Sequence[Record]]) -> _Offsets:
        for partition in records:
            self._check_partition(topic, partition)
        try:
            return await self._commits.submit((topic, records))
        except LogUnavailable:
            self._write_has_failed = True
            raise

    async def _commit(self, jobs: list[_Job]) -> list[_Offsets]:
        offsets = await asyncio.get_running_loop().run_in_executor(self._thread, self._insert, jobs)
        self._changes.announce()
        return offsets

    def _insert(self, jobs: list[_Job]) -> list[_Offsets]:
        # Outputs can be rebuilt from the events, so only events wait for the disk.
        with self._file.transaction(sync=any(topic is Topic.EVENTS for topic, _ in jobs)) as db:
            return [
                {partition: rows.insert(db, topic, partition, some) for partition, some in records.items()}
                for topic, records in jobs
            ]

    async def _in_transaction(self, work: Callable[[sqlite3.Connection], None]) -> None:
        def run() -> None:
            with self._file.transaction(sync=True) as db:
                work(db)

        await asyncio.get_running_loop().run_in_executor(self._thread, run)

    def _check_partition(self, topic: Topic, partition: int) -> None:
        if self._file.closing:
            raise LogError("the log is closed")
        if not 0 <= partition < self._counts[topic]:
            raise LogError(f"{topic} in {self.path} has no partition {partition}")

    def _check_unbroken(self, partition: int, start: int, stop: int, batch: Batch | None) -> None:
        """Only a prune may leave holes."""
        offsets = batch.offsets if batch else [stop]
        if batch and offsets[-1] - start < len(offsets):
            return
        excused = self._pruned_and_intact(partition)
        for before, offset in pairwise([start - 1, *offsets]):
            if offset > (missing := max(before + 1, excused)):
                raise EventsGone(self.path, partition, missing, offset)

    def _pruned_and_intact(self, partition: int) -> int:
        """`pruned_to`, or 0 if rows that the prune left have gone since. They are counted once."""
        known = partition, rows.pruned_to(self._file.reader, partition)
        if known not in self._intact:
            self._intact[known] = known[1] and rows.intact_to(self._file.reader, partition)
        return self._intact[known]
