"""Runs the processor on either back end, beside the caller's own code."""

import asyncio
import gc
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from streamrank.log.port import Log, Topic
from streamrank.log.sqlite import SqliteLog
from streamrank.processor.service import Processor
from streamrank.processor.tuning import Tuning


@asynccontextmanager
async def processing(log: Log) -> AsyncIterator[Processor]:
    """An error in the processor cancels the body and is raised here, with no checkpoint written."""
    tuning = Tuning.from_environment()
    processor = Processor(log, tuning)
    if isinstance(log, SqliteLog):
        log.lock_for_processing()
        host = _embedded(log, processor)
    else:
        from streamrank.processor.faust_app import hosted

        host = hosted(log, processor, tuning)
    # What start-up made lives for ever, and the collector need not walk it again.
    gc.freeze()
    try:
        async with asyncio.TaskGroup() as group:
            publishing, hosting = group.create_task(processor.publish_forever()), group.create_task(host)
            yield processor
            publishing.cancel()
            await asyncio.wait([publishing])
            await processor.stop()
            hosting.cancel()
    except BaseExceptionGroup as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


async def _embedded(log: Log, processor: Processor) -> None:
    processor.assign(range(log.partitions))
    async with asyncio.TaskGroup() as group:
        for partition in range(log.partitions):
            group.create_task(_follow(log, processor, partition))
        while await processor.proposals_due.wait():
            processor.proposals_due.clear()
            await processor.propose()


async def _follow(log: Log, processor: Processor, partition: int) -> None:
    while (start := processor.position(partition)) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    async with aclosing(log.read(Topic.EVENTS, partition, start)) as reading:
        async for batch in reading:
            await processor.accept(partition, batch, (await log.bounds(Topic.EVENTS, partition))[1])
