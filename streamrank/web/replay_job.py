"""The other process of `replays`: a job on standard input, and its JSON, if any, on standard output."""

import asyncio
import sys
from contextlib import suppress

import msgspec
from msgspec.structs import asdict

from streamrank.engine.replay import NoSuchBoard, replay
from streamrank.insight.explain import NoSuchEntity, explain
from streamrank.insight.history import history, samples
from streamrank.log import opened
from streamrank.log.port import Log
from streamrank.web.replays import EntityRecord, Job, NamedSample

_POINTS, _LEADERS = 30, 8
# Where a leader stood lower than this, its course has a gap.
_ENTRIES = 1_000


async def _history(log: Log, job: Job) -> list[NamedSample]:
    rankings = await history(log, job.board, _POINTS, entries=_ENTRIES)
    names = {entry.entity: entry.name for entry in rankings[-1].entries}
    return [NamedSample(**asdict(each), name=names[each.entity]) for each in samples(rankings, _LEADERS)]


async def _record(log: Log, job: Job) -> EntityRecord:
    state = (await replay(log, job.board)).board(job.board)
    explanation, ranking = explain(state, job.entity), state.standings().ranking()
    mentioned = {each.opponent for each in explanation.a.opponents}
    names = {
        entry.entity: entry.name for entry in ranking.entries if entry.name and entry.entity in mentioned
    }
    return EntityRecord(**asdict(explanation), events=ranking.events, as_of=ranking.as_of, names=names)


async def _answer(job: Job) -> object:
    async with opened(job.log_url) as log:
        return await {"history": _history, "record": _record}[job.kind](log, job)


if __name__ == "__main__":
    with suppress(NoSuchBoard, NoSuchEntity):
        found = asyncio.run(_answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Job)))
        sys.stdout.buffer.write(msgspec.json.encode(found))
