"""Answers that need a replay. They run singly in another process, so no reader can stall the service."""

import asyncio
import logging
import os
import sys
import time
from asyncio.subprocess import PIPE
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
from cachetools import LRUCache
from starlette.exceptions import HTTPException

from streamrank.insight.explain import Explanation
from streamrank.insight.history import Sample

logger = logging.getLogger(__name__)

_MOST_WAITING, _ANSWERS_KEPT = 8, 256
_LONGEST_S = 120
# An answer that the board has outrun is still served for this many times the CPU time that it took.
_REST = 5


class Job(msgspec.Struct, frozen=True):
    log_url: str
    kind: Literal["history", "record", "surplus"]
    board: str
    view: str | None = None
    # Whose record.
    entity: str = ""


class NamedSample(Sample, kw_only=True):
    """A leader at one point of the log, under the display name that it has now."""

    name: str | None


class EntityRecord(Explanation, kw_only=True):
    """Why an entity stands where it does, as of `offset`. Only an admin gets the `judges`."""

    events: int
    as_of: datetime
    # The display names of the other entities that it mentions.
    names: dict[str, str]


class BoardSurplus(msgspec.Struct):
    """The ids of the answers that the budget does not pay for."""

    offset: int
    by_judge: dict[str, list[str]]


class _Answer(NamedTuple):
    offset: int
    good_until: float
    body: bytes


class Replays:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._answers: LRUCache[Job, _Answer] = LRUCache(_ANSWERS_KEPT)
        self._running: dict[Job, asyncio.Task[bytes | None]] = {}
        self._is_closed = False

    async def answer(self, job: Job, offset: int) -> bytes:
        """`offset` is how far the board has got."""
        kept = self._answers.get(job)
        if kept and (kept.offset == offset or time.monotonic() < kept.good_until):
            return kept.body
        if job not in self._running:
            if len(self._running) >= _MOST_WAITING or self._is_closed:
                raise HTTPException(503, "too many replays are waiting", {"Retry-After": "2"})
            self._running[job] = asyncio.create_task(self._run(job, offset))
        # Others may be waiting for it too, so a caller that leaves does not cancel it.
        await asyncio.wait([replay := self._running[job]])
        body = None if replay.cancelled() else replay.result()
        if body is None:
            raise HTTPException(503, "the replay did not finish: use `streamrank history` or `explain`")
        if not body:
            raise HTTPException(404, "the log has no such board or entity")
        return body

    async def close(self) -> None:
        running, self._is_closed = list(self._running.values()), True
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _run(self, job: Job, offset: int) -> bytes | None:
        try:
            async with self._turn:
                began = os.times().children_user
                body = await _in_another_process(job)
            if body:
                rest = _REST * (os.times().children_user - began)
                self._answers[job] = _Answer(offset, time.monotonic() + rest, body)
            return body
        finally:
            del self._running[job]


async def _in_another_process(job: Job) -> bytes | None:
    # -P keeps the working folder, which may be anybody's, off the import path.
    command = (sys.executable, "-P", "-m", "streamrank.web.replay_job")
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, stderr=PIPE)
    try:
        async with asyncio.timeout(_LONGEST_S):
            body, errors = await process.communicate(msgspec.json.encode(job))
    except TimeoutError:
        logger.warning("A replay of board %r took over %d s", job.board, _LONGEST_S)
        return None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        logger.warning("A replay of board %r failed: %s", job.board, errors.decode(errors="replace"))
        return None
    return body
