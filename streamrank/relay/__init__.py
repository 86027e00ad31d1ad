"""Copies someone else's Kafka topic into the log.

Every event has an identity that comes from its source record, so a record that is relayed twice counts once.
Bookmarks only save the work.
"""

import asyncio
import math
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, closing
from functools import partial

from streamrank.errors import StreamrankError
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.log.kafka.cluster import PATIENCE_S
from streamrank.log.port import Log, LogUnavailable, Topic
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD
from streamrank.relay.bookmarks import Bookmark, Bookmarks, fingerprint
from streamrank.relay.click_store import ClickStore, Placed
from streamrank.relay.converter import Converter, Progress
from streamrank.relay.registry import Registry, RegistryUnavailable
from streamrank.relay.topic import ForeignTopic
from streamrank.tables.writer import InvalidEventAt, Prepared, append_prepared, prepare

__all__ = ["Progress", "relay"]

_NEW_PARTITIONS_S = 10.0
_RETRY_S = 1.0
# Nothing marks the end of a list that comes item by item, so a follower waits this long for more.
_QUIET_S = 10.0


async def relay(
    source_url: str,
    log: Log,
    options: ReadOptions,
    *,
    follow: bool,
    on_progress: Callable[[Progress], None],
    schema_registry: str | None = None,
) -> Progress:
    """Relays what the topic holds now or, with `follow`, goes on until cancelled.

    `on_progress` is called after each batch is durable, and sees each of the `problems` once.
    """
    if options.rejected:
        raise StreamrankError(NOT_AN_EXPORT)
    registry = Registry(schema_registry) if schema_registry else None
    with closing(ForeignTopic(source_url)) as topic, closing(ClickStore()) as clicks:
        converter = Converter(await topic.identity(log), topic.name, options, clicks, registry)
        try:
            await _Relay(topic, log, converter, follow, on_progress).run()
        except sqlite3.OperationalError as error:
            raise StreamrankError(f"the temporary file of lists and clicks failed: {error}") from None
        return converter.progress


class _Relay:
    def __init__(
        self,
        topic: ForeignTopic,
        log: Log,
        converter: Converter,
        follow: bool,
        report: Callable[[Progress], None],
    ) -> None:
        self._topic, self._log, self._follow, self._on_progress = topic, log, follow, report
        self._converter, self._clicks, self._progress = converter, converter.clicks, converter.progress
        options = converter.options
        # Another way of reading the topic starts from its beginning.
        reading = filter(
            None, (options.map, options.names, options.winner_is, converter.registry and "registry")
        )
        self._bookmarks = Bookmarks(
            repr((converter.source_id, options.board, options.board_column, *reading))
        )
        # The partitions that have not yet been read as far as they reached at the start.
        self._behind: set[int] = set()
        # How far each partition has been read, waiting clicks aside.
        self._reached: dict[int, Bookmark] = {}
        self._lock = asyncio.Lock()

    async def run(self) -> None:
        ends = [await self._recall(partition) for partition in range(self._log.partitions)]
        tasks = [asyncio.create_task(self._watch_log(*at)) for at in enumerate(ends) if self._follow]
        tasks += [asyncio.create_task(self._assemble_as_they_end())] if self._follow else []
        self._progress.resumed, started = bool(self._bookmarks.saved), 0
        try:
            while True:
                partitions = await self._topic.partitions(math.inf if self._follow else PATIENCE_S)
                self._behind.update(partitions[started:])
                tasks += [asyncio.create_task(self._copy(partition)) for partition in partitions[started:]]
                started = len(partitions)
                timeout = _NEW_PARTITIONS_S if self._follow else None
                done, _ = await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_EXCEPTION)
                for task in done:
                    task.result()
                if not self._follow:
                    return await self._assemble(0)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Lasts until a batch is durable. A failed turn never ends, or the next would bookmark its events."""
        await self._lock.acquire()
        yield
        self._lock.release()

    async def _recall(self, partition: int) -> int:
        """Finds the bookmarks, lists and clicks that the log already has, and gives its end."""
        start, end = await self._log.bounds(Topic.EVENTS, partition)
        async for batch in self._log.read(Topic.EVENTS, partition, start, end):
            self._bookmarks.learn(batch)
            self._clicks.learn(batch.values, clicks_too=True)
        return end

    async def _watch_log(self, partition: int, start: int) -> None:
        """Lists may come through another relay: UBI often keeps queries and clicks in two topics."""
        async with aclosing(self._log.read(Topic.EVENTS, partition, start)) as batches:
            async for batch in batches:
                async with self._turn():
                    if released := self._clicks.learn(batch.values):
                        await self._append(released)

    async def _assemble_as_they_end(self) -> None:
        while True:
            await asyncio.sleep(_QUIET_S / 4)
            if not self._behind:
                await self._assemble(_QUIET_S)

    async def _assemble(self, quiet_s: float) -> None:
        while self._clicks.has_pieces(quiet_s):
            async with self._turn():
                await self._append(self._converter.assemble(quiet_s))

    async def _copy(self, partition: int) -> None:
        start, end = await self._topic.bounds(partition)
        known = self._bookmarks.saved.get(partition)
        if known and known.last + 1 < start:
            self._progress.problems.append(
                f"partition {partition}: offsets {known.last + 1} to {start - 1} were deleted from the topic "
                "since the last run; any events among them were not relayed"
            )
            self._report()
        if known and await self._topic.holds(partition, known):
            start = max(start, known.resume)
        else:
            known = None
        if start >= end:
            self._behind.discard(partition)
        async with aclosing(self._topic.read(partition, start, None if self._follow else end)) as batches:
            async for batch in batches:
                if registry := self._converter.registry:
                    await self._patiently(partial(registry.fetch_schemas, batch.values))
                async with self._turn():
                    old = batch.index_of(known.last + 1) if known else 0
                    events = self._converter.recover(partition, batch.part(0, old))
                    events += self._converter.convert(partition, batch.part(old))
                    last = batch.offsets[-1]
                    if known and last < known.last:
                        self._reached[partition] = Bookmark(known.last, known.fingerprint, last + 1)
                    else:
                        mark = fingerprint(batch.values[-1], batch.times[-1])
                        self._reached[partition] = Bookmark(last, mark, last + 1)
                    await self._append(events)
                if last + 1 >= end:
                    self._behind.discard(partition)

    async def _append(self, placed: list[Placed]) -> None:
        if records := self._valid(placed):
            await self._write(prepare(self._log, records[:-1]))
            await self._write(prepare(self._log, [self._bookmarks.mark(records[-1], self._positions())]))
            self._progress.appended += len(records)
        self._report()

    def _valid(self, placed: list[Placed]) -> list[bytes]:
        records = [record for _, _, record in placed]
        events, causes = codec.decode_all(records, new=True)
        indexes = codec.of_valid(range(len(records)), causes)
        for index, event in zip(indexes, events, strict=True):
            if event.board == EVERY_BOARD:
                try:
                    prepare(self._log, [records[index]])
                except InvalidEventAt as error:
                    causes[index] = error.cause
        for index, cause in causes.items():
            self._progress.reject(*placed[index][:2], cause)
        return codec.of_valid(records, causes)

    def _positions(self) -> dict[int, Bookmark]:
        return {
            partition: at
            if (waiting := self._clicks.first_waiting(partition)) is None
            else Bookmark(at.last, at.fingerprint, waiting)
            for partition, at in self._reached.items()
        }

    async def _write(self, prepared: Prepared) -> None:
        await self._patiently(partial(append_prepared, self._log, prepared))

    async def _patiently(self, attempt: Callable[[], Awaitable[object]]) -> None:
        while True:
            try:
                await attempt()
                return
            except (LogUnavailable, RegistryUnavailable) as error:
                if not self._follow:
                    raise
                self._progress.problems.append(f"{error}; trying again")
                self._report()
                await asyncio.sleep(_RETRY_S)

    def _report(self) -> None:
        self._progress.waiting = self._clicks.waiting
        self._on_progress(self._progress)
        self._progress.problems = []
