"""The other process of `replays`: a job on standard input, and its JSON, if any, on standard output."""

import asyncio
import sys
from contextlib import suppress

import msgspec

from streamrank.engine.replay import NoSuchBoard, replay
from streamrank.insight.explain import Explanation, NoSuchEntity, explain
from streamrank.insight.history import Sample, history, samples
from streamrank.log import opened
from streamrank.web.replays import Job
from streamrank.web.sifting import Sifted

_POINTS, _LEADERS = 30, 8
# Where a leader stood lower than this, its course has a gap.
_ENTRIES = 1_000


async def answer(job: Job) -> list[Sample] | Explanation:
    async with opened(job.log_url) as log:
        sifted = Sifted(log, job.board)
        if job.entity is None:
            return samples(await history(sifted, job.board, _POINTS, entries=_ENTRIES), _LEADERS)
        return explain((await replay(sifted, job.board)).board(job.board), job.entity)


if __name__ == "__main__":
    with suppress(NoSuchBoard, NoSuchEntity):
        found = asyncio.run(answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Job)))
        sys.stdout.buffer.write(msgspec.json.encode(found))
