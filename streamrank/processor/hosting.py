"""Runs the processor on either back end, beside the caller's own code."""

import asyncio
import gc
import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager

from streamrank.log.port import Log, Topic
from streamrank.log.sqlite import SqliteLog
from streamrank.memory import tune_allocator
from streamrank.processor.service import Processor
from streamrank.processor.supervision import supervise
from streamrank.processor.tuning import Tuning

# A thread that is fitting keeps the event loop waiting this long, each time that the loop needs Python.
_SWITCH_INTERVAL_S = 0.0005


@asynccontextmanager
async def processing(log: Log) -> AsyncIterator[Processor]:
    """The end of any of the processor's tasks cancels the body and is raised here, with no checkpoint."""
    tuning = Tuning.from_environment()
    processor = Processor(log, tuning)
    if isinstance(log, SqliteLog):
        log.lock_for_processing()
        host = _embedded(log, processor)
    else:
        with _hiding_fausts_variables():
            from streamrank.processor.faust_app import hosted

        host = hosted(log, processor, tuning)
    # What start-up made lives for ever, and the collector need not walk it again.
    gc.freeze()
    tune_allocator()
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        async with asyncio.TaskGroup() as group:
            running = group.create_task(supervise({"processing": processor.run(), "reading": host}))
            yield processor
            await processor.stop()
            running.cancel()
    except BaseExceptionGroup as errors:
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


@contextmanager
def _hiding_fausts_variables() -> Iterator[None]:
    """Faust reads these as it is imported. They are meant for someone else's Faust app, if for any."""
    hidden = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith(("FAUST_", "F_"))}
    try:
        yield
    finally:
        os.environ.update(hidden)


async def _embedded(log: Log, processor: Processor) -> None:
    processor.assign(range(log.partitions))
    following = {f"following partition {n}": _follow(log, processor, n) for n in range(log.partitions)}
    await supervise({"proposing": _propose(processor), **following})


async def _propose(processor: Processor) -> None:
    while await processor.proposals_due.wait():
        processor.proposals_due.clear()
        await processor.propose()


async def _follow(log: Log, processor: Processor, partition: int) -> None:
    while (start := processor.position(partition)) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    async with aclosing(log.read(Topic.EVENTS, partition, start)) as reading:
        async for batch in reading:
            await processor.accept(partition, batch, (await log.bounds(Topic.EVENTS, partition))[1])
