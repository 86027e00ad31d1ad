"""A real worker process beside a benchmark."""

import asyncio
from contextlib import aclosing, asynccontextmanager

import msgspec

from streamrank.files.records import batched
from streamrank.log import opened
from streamrank.log.port import Topic
from tests.support.commands import Worker
from tests.support.topics import until


class Heading(msgspec.Struct):
    board: str
    offset: int
    events: int


async def caught_up(worker, partitions=1):
    async def said():
        assert worker.process.poll() is None, worker.output
        return worker.output.count("caught up") >= partitions

    await until(said, seconds=600)


@asynccontextmanager
async def running(url, **variables):
    """The log, and a worker that is ready."""
    async with opened(url, create=True) as log:
        with Worker(url, **variables) as worker:
            await caught_up(worker)
            yield log, worker


async def headings(log, partition=0, start=0):
    async with aclosing(log.read(Topic.RANKINGS, partition, start)) as batches:
        async for batch in batches:
            for value in filter(None, batch.values):
                yield msgspec.json.decode(value, type=Heading)


async def published(log, events, partition=0, start=0):
    """Waits until the rankings of a partition count this many events between them."""
    counts, total = {}, 0
    async with asyncio.timeout(900), aclosing(headings(log, partition, start)) as found:
        async for heading in found:
            total += heading.events - counts.get(heading.board, 0)
            counts[heading.board] = heading.events
            if total >= events:
                return


async def append(log, records):
    for some in batched(records, 50_000):
        by_partition = {}
        for key, value in some:
            by_partition.setdefault(log.partition_for(Topic.EVENTS, key), []).append((key, value))
        await log.append_all(Topic.EVENTS, by_partition)
