"""Appends that arrive during a write share the next one, and so its round trip or its fsync."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


class GroupCommit(Generic[Job, Result]):
    """Runs `write` on the waiting jobs in order, one call at a time. No cancelled caller interrupts it."""

    def __init__(self, write: Callable[[list[Job]], Awaitable[Sequence[Result]]]) -> None:
        self._write = write
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._draining: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return future

    async def idle(self) -> None:
        if self._draining is not None:
            await asyncio.wait([self._draining])

    async def _drain(self) -> None:
        while group := [(job, future) for job, future in self._waiting if not future.cancelled()]:
            self._waiting = []
            try:
                results = await self._write([job for job, _ in group])
            except Exception as error:
                for _, future in group:
                    if not future.cancelled():
                        future.set_exception(error)
            else:
                for (_, future), result in zip(group, results, strict=True):
                    if not future.cancelled():
                        future.set_result(result)
