"""The other process of `replays`: a job on standard input, and its JSON, if any, on standard output."""

import asyncio
import sys
from collections import defaultdict
from contextlib import suppress

import msgspec
from msgspec.structs import asdict

from streamrank.engine.replay import NoSuchBoard, Point, batches, replay
from streamrank.engine.state import BoardState
from streamrank.errors import NotInSettings
from streamrank.insight.explain import NoSuchEntity, explain
from streamrank.insight.history import history, samples
from streamrank.log import opened
from streamrank.log.port import Log, home
from streamrank.messages import codec
from streamrank.store.controls import Query
from streamrank.web.replays import BoardSurplus, EntityRecord, Job, NamedSample

_POINTS, _LEADERS = 30, 8
# Where a leader stood lower than this, its course has a gap.
_ENTRIES = 1_000


async def _board(log: Log, job: Job) -> BoardState:
    state = (await replay(log, job.board)).board(job.board)
    return state.view(job.view) if job.view else state


async def _history(log: Log, job: Job) -> list[NamedSample]:
    query = Query(where=(await _board(log, job)).standings().heading.where or {}) if job.view else Query()
    rankings = await history(log, job.board, _POINTS, query, entries=_ENTRIES)
    names = {entry.entity: entry.name for entry in rankings[-1].entries}
    return [NamedSample(**asdict(each), name=names[each.entity]) for each in samples(rankings, _LEADERS)]


async def _record(log: Log, job: Job) -> EntityRecord:
    state = await _board(log, job)
    explanation, ranking = explain(state, job.entity), state.standings().ranking()
    a = explanation.a
    mentioned = {*(each.opponent for each in a.opponents), *a.proven_over, *a.proven_under}
    names = {
        entry.entity: entry.name for entry in ranking.entries if entry.name and entry.entity in mentioned
    }
    return EntityRecord(**asdict(explanation), events=ranking.events, as_of=ranking.as_of, names=names)


async def _surplus(log: Log, job: Job) -> BoardSurplus:
    state = await _board(log, job)
    ids: defaultdict[str, dict[str, None]] = defaultdict(dict)
    async for batch in batches(log, home(log, job.board), Point(state.offset), board=job.board):
        for event in codec.decode_all([value for value in batch.values if b'"request"' in value])[0]:
            if event.board == job.board and event.id and state.is_surplus(event.id):
                ids[event.judge or ""][event.id] = None
    return BoardSurplus(state.offset, {judge: list(some) for judge, some in ids.items()})


async def _answer(job: Job) -> object:
    async with opened(job.log_url) as log:
        jobs = {"history": _history, "record": _record, "surplus": _surplus}
        return await jobs[job.kind](log, job)


if __name__ == "__main__":
    with suppress(NoSuchBoard, NotInSettings, NoSuchEntity):
        found = asyncio.run(_answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Job)))
        sys.stdout.buffer.write(msgspec.json.encode(found))
