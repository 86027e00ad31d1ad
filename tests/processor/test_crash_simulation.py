"""Seeded schedules of steps, faults, crashes and stale owners over the log port."""

import pickle
from functools import cache
from random import Random

import orjson
import pytest

from streamrank.engine.fold import Fold
from streamrank.log.port import Batch, LogUnavailable, Topic
from streamrank.models import bradley_terry
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from tests.support.events import settings
from tests.support.faulty_log import Crash, FaultyLog
from tests.support.outcome import assert_tables_match
from tests.support.traffic import mixed_records, pieces, rankings_of

STREAMS, SCHEDULES_EACH = 20, 100
TUNING = Tuning(checkpoint_records=3)


@pytest.fixture(autouse=True)
def remember_solutions(monkeypatch):
    """The solver is pure and takes most of the time, and the schedules of a stream meet the same problems."""
    solve = bradley_terry.solve
    solved = cache(lambda pickled: solve([pickle.loads(pickled)])[0])
    monkeypatch.setattr(bradley_terry, "solve", lambda problems: [solved(pickle.dumps(p)) for p in problems])


async def step(log, owner, name):
    events = log.records[Topic.EVENTS, 0]
    if not owner.synchronised:
        await owner.synchronise()
    elif name == "accept" and events:
        # From anywhere: a consumer skips and repeats at a rebalance.
        offsets, times, _, values = zip(*events[log.random.randrange(len(events)) :], strict=True)
        await owner.accept(Batch(offsets, times, (), values))
    elif name == "publish":
        await owner.publish()
    elif name == "propose":
        await owner.propose(now=log.random.uniform(0, 400))
    elif name == "checkpoint":
        await owner.checkpoint()
    else:
        await owner.inspect(thoroughly=True)


def damage_a_checkpoint(log):
    if table := log.table(Topic.CHECKPOINTS):
        key = log.random.choice(sorted(table))
        log.put(
            Topic.CHECKPOINTS, 0, [(key, log.random.choice([None, table[key][:-1], b"x" + table[key][1:]]))]
        )


async def run_schedule(records, seed):
    random = Random(seed)
    log = FaultyLog(random, fault_rate=0.2)
    owner, stale = Partition(log, 0, TUNING), None
    for piece in pieces(random, records, most=4):
        log.put(Topic.EVENTS, 0, [(None, record) for record in piece])
        for _ in range(random.randrange(7)):
            actor = stale if stale and random.random() < 0.3 else owner
            try:
                await step(
                    log, actor, random.choice(["accept", "publish", "propose", "checkpoint", "inspect"])
                )
            except LogUnavailable:
                pass
            except Crash:
                owner, stale = (Partition(log, 0, TUNING), stale) if actor is owner else (owner, None)
        mishap = random.randrange(8)
        if mishap == 0:
            owner, stale = Partition(log, 0, TUNING), owner
        elif mishap < 4:
            (log.compact, log.deliver_late_writes, lambda: damage_a_checkpoint(log))[mishap - 1]()
    log.deliver_late_writes()
    log.fault_rate = 0
    for _ in range(2):
        await step(log, owner, "inspect")
    await owner.catch_up()
    while owner.has_news:
        await owner.publish()
    while owner.proposer.has_work(now=0):
        await owner.propose(now=0)
    return log, owner


@pytest.mark.parametrize("stream", range(STREAMS))
async def test_the_outputs_end_equal_to_a_replay_whatever_fails(stream):
    records = [orjson.dumps(settings("*", strategy="random")), b"garbage"]
    records += mixed_records(Random(stream), 9, boards=("b", "b", "c"), entities=4)
    replay = Fold()
    rejects = replay.apply(records, times=range(len(records))).rejects
    replayed = rankings_of(replay)
    for seed in range(stream * SCHEDULES_EACH, (stream + 1) * SCHEDULES_EACH):
        log, owner = await run_schedule(records, seed)
        try:
            assert_tables_match(log.table(Topic.RANKINGS), log.table(Topic.RATINGS), replayed)
            sent = {orjson.loads(value)["offset"] for *_, value in log.records[Topic.REJECTS, 0]}
            assert sent == {reject.offset for reject in rejects}
            held = {key.encode() for name in replayed for key in owner.fold.board(name).requests.open}
            assert log.table(Topic.OPEN).keys() == held
            assert owner.proposer.open_count == len(held)
        except AssertionError as error:
            error.add_note(f"schedule {seed}")
            raise
