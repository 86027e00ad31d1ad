"""Tasks that must all keep running. A TaskGroup would overlook one that returns, or that is cancelled."""

import asyncio
from collections.abc import Coroutine, Mapping
from typing import Any, NoReturn

from streamrank.errors import StreamrankError


async def supervise(jobs: Mapping[str, Coroutine[Any, Any, object]]) -> NoReturn:
    """Runs the jobs until one ends, in any way. Then it cancels the others, and raises."""
    tasks = [asyncio.create_task(job, name=name) for name, job in jobs.items()]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        raise ending(done.pop())
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def ending(task: asyncio.Task[Any]) -> BaseException:
    """The error to raise for a task that should not have ended."""
    error = None if task.cancelled() else task.exception()
    return error or StreamrankError(f"the worker's task for {task.get_name()} ended; start the worker again")
