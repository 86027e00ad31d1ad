"""Seeded schedules of steps, faults, crashes and stale owners over the log port."""

import pickle
from functools import cache
from random import Random

import orjson
import pytest

from streamrank import pruning
from streamrank.engine.fold import Fold
from streamrank.engine.replay import replay_partition
from streamrank.log.port import Batch, LogUnavailable, Topic
from streamrank.models import bradley_terry
from streamrank.processor.lanes import LANES, Lanes
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from streamrank.pruning.criteria import Criteria, Fate
from tests.support.events import event, settings, vote
from tests.support.faulty_log import Crash, FaultyLog
from tests.support.outcome import assert_tables_match, drain
from tests.support.traffic import mixed_records, pieces, rankings_of

STREAMS, SCHEDULES_EACH = 20, 100
STEPS = ("accept", "publish", "propose", "checkpoint", "inspect")
TUNING = Tuning(checkpoint_records=3)


@pytest.fixture(autouse=True)
def remember_solutions(monkeypatch):
    """The solver is pure and takes most of the time, and the schedules of a stream meet the same problems."""
    fit = bradley_terry.fit
    fitted = cache(lambda arguments: fit(*pickle.loads(arguments)))
    monkeypatch.setattr(bradley_terry, "fit", lambda *arguments: fitted(pickle.dumps(arguments)))


async def step(log, owner, name):
    events = log.records[Topic.EVENTS, owner.number]
    if not owner.synchronised:
        await owner.synchronise()
    elif name == "accept" and events:
        # From anywhere: a consumer skips and repeats at a rebalance.
        offsets, times, _, values = zip(*events[log.random.randrange(len(events)) :], strict=True)
        await owner.accept(Batch(offsets, times, (), values))
    elif name == "publish":
        for lane in LANES[: log.random.randint(1, 2)]:
            await owner.publish(lane)
    elif name == "propose":
        for lane in LANES[: log.random.randint(1, 2)]:
            await owner.propose(log.random.uniform(0, 400), lane)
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
                await step(log, actor, random.choice(STEPS))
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
    await drain(owner)
    return log, owner


@pytest.mark.parametrize("stream", range(STREAMS))
async def test_the_outputs_end_equal_to_a_replay_whatever_fails(stream, monkeypatch):
    # Boards move between the event loop and a thread as they grow.
    monkeypatch.setattr(Lanes, "cost", lambda _, board: 0.2 * (board.events % 4 == stream % 8))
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


async def run_strays(records, random):
    """Records land on any of three partitions, of which the last was added later."""
    log = FaultyLog(random, fault_rate=0.2, partitions=2, added_partitions=1)
    owners, sent_to = [Partition(log, n, TUNING) for n in range(3)], [[], [], []]
    for record in records:
        log.put(Topic.EVENTS, partition := random.randrange(3), [(None, orjson.dumps(record))])
        sent_to[partition].append(record)
        for _ in range(random.randrange(8)):
            actor = random.choice(owners)
            try:
                await step(log, actor, random.choice(STEPS))
            except LogUnavailable:
                pass
            except Crash:
                owners[owners.index(actor)] = Partition(log, actor.number, TUNING)
        if (mishap := random.randrange(8)) < 3:
            # The last owner lives on beside the new one.
            owners.append(owners[mishap])
            owners[mishap] = Partition(log, mishap, TUNING)
        elif mishap < 6:
            (log.compact, log.deliver_late_writes, lambda: damage_a_checkpoint(log))[mishap - 3]()
    log.deliver_late_writes()
    log.fault_rate = 0
    for owner in owners[:3] * 3:
        await step(log, owner, "inspect")
        if owner.synchronised:
            await owner.catch_up()
            await owner.checkpoint()
            await drain(owner)
    return log, sent_to


@pytest.mark.parametrize("stream", range(4))
async def test_each_stray_counts_once_and_in_order_whatever_fails(stream):
    boards = ["a", "b", "c", "d"]
    records = [settings("*", strategy="random")]
    records += [vote("A", "B", board=board, judge=str(n)) for n, board in enumerate(boards * 2)]
    records += [vote("A", "B", board="a", id="twice"), event("click", "d", impression="i", entity="A")] * 2
    for seed in range(stream * 40, stream * 40 + 40):
        log, sent_to = await run_strays(records, Random(seed))
        counts = {}
        for partition in (0, 1):
            replayed = rankings_of(await replay_partition(log, partition))
            tables = (log.table(topic, partition) for topic in (Topic.RANKINGS, Topic.RATINGS))
            assert_tables_match(*tables, replayed)
            counts |= {board: ranking.events for board, ranking in replayed.items()}
            assert replayed and not log.records[Topic.REJECTS, partition], seed
            at_home = [orjson.loads(value) for *_, value in log.records[Topic.EVENTS, partition]]
            arrived = list(dict.fromkeys(e.get("judge") for e in at_home if e["board"] in replayed))
            for sent in sent_to:
                judges = [each["judge"] for each in sent if "judge" in each and each["board"] in replayed]
                assert [judge for judge in arrived if judge in judges] == judges, seed
        assert counts == {"a": 4, "b": 3, "c": 3, "d": 4}, seed


async def run_prunes(records, random):
    """Prunes that die at any step, beside an owner that does too. The last prune is let finish."""
    log = FaultyLog(random, fault_rate=0.2)
    owner = Partition(log, 0, TUNING)
    for piece in pieces(random, records, most=5):
        log.put(Topic.EVENTS, 0, [(None, record) for record in piece])
        forgets = Criteria(judges=frozenset({f"j{random.randrange(3)}"}))
        criteria = random.choice([forgets, Criteria(random.randint(0, log.ends[Topic.EVENTS, 0]))])
        for name in random.choices(["prune", *STEPS], k=random.randrange(10)):
            try:
                if name == "prune":
                    await pruning.prune(log, await pruning.survey(log, criteria))
                else:
                    await step(log, owner, name)
            except LogUnavailable:
                pass
            except Crash:
                owner = owner if name == "prune" else Partition(log, 0, TUNING)
    log.deliver_late_writes()
    log.fault_rate = 0
    await pruning.prune(log, await pruning.survey(log, criteria))
    for _ in range(2):
        await step(log, owner, "inspect")
    await owner.catch_up()
    await drain(owner)
    return log, owner, criteria


@pytest.mark.parametrize("stream", range(6))
async def test_a_pruned_log_ranks_as_the_unpruned_one_whatever_fails(stream, monkeypatch):
    monkeypatch.setattr(Lanes, "cost", lambda _, board: 0.2 * (board.events % 4 == stream))
    for seed in range(stream * 25, stream * 25 + 25):
        records = mixed_records(Random(seed), 40, boards=("b", "b", "c", "d"), entities=4)
        log, owner, criteria = await run_prunes(records, Random(seed))
        pruned, whole = await replay_partition(log, 0), Fold()
        whole.apply(log.unpruned[0], times=range(len(log.unpruned[0])))
        replayed = rankings_of(whole)
        assert rankings_of(pruned) == replayed, seed
        assert_tables_match(log.table(Topic.RANKINGS), log.table(Topic.RATINGS), replayed)
        held = {key.encode() for name in replayed for key in owner.fold.board(name).requests.open}
        assert log.table(Topic.OPEN).keys() == held, seed
        assert (await pruning.survey(log, criteria)).fates.keys() <= {Fate.STAYS}, seed
        await owner.checkpoint(final=True)
        await (successor := Partition(log, 0, TUNING)).synchronise()
        assert successor.fold.seals() == whole.seals(), seed


@pytest.mark.parametrize("are_copied", [True, False])
async def test_forgetting_reaches_strays_and_their_copies_and_spares_the_rest(are_copied, tmp_path):
    log = FaultyLog(Random(0), partitions=2, added_partitions=1)
    owners = [Partition(log, n, TUNING) for n in range(3)]
    for partition in range(3):
        for board in "ad":
            events = [vote("A", "B", board=board, judge=judge) for judge in ("ann", "bob")]
            events.append(event("entity", board, entity=f"described {partition}", judge="ann"))
            log.put(Topic.EVENTS, partition, [(None, orjson.dumps(each)) for each in events])
    # In this log a partition's clock is its offset, and a prune must come after all that it removes.
    for partition in range(3):
        log.put(Topic.EVENTS, partition, [(None, b"garbage")] * 10)

    async def work():
        for owner in owners * 2:
            await owner.synchronise()
            await owner.checkpoint()

    if are_copied:
        await work()
    found = await pruning.survey(log, Criteria(judges=frozenset({"ann"})))
    outcome = await pruning.prune(log, found, tmp_path / "export.jsonl")
    await work()
    assert b'"ann"' in outcome.export.read_bytes()
    assert not [value for n in range(3) for *_, value in log.records[Topic.EVENTS, n] if b'"ann"' in value]
    rankings = [each for n in (0, 1) for each in rankings_of(await replay_partition(log, n)).values()]
    assert [(each.events, len(each.entries)) for each in rankings] == [(7, 5)] * 2
