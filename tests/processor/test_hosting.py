"""The processor in this process, on both back ends."""

import asyncio
from contextlib import aclosing
from random import Random

import msgspec
import orjson
import pytest

from streamrank import Board, InvalidEvent
from streamrank.audit.check import audit_published
from streamrank.errors import StreamrankError
from streamrank.log import opened
from streamrank.log.port import LogUnavailable, Topic
from streamrank.messages import codec
from streamrank.processor.hosting import processing
from streamrank.simulation.judges import Logistic
from streamrank.strategies import STRATEGIES
from streamrank.tables import published
from streamrank.tables.writer import append_events
from tests.support.broker import Broker
from tests.support.events import settings, vote
from tests.support.topics import until
from tests.support.traffic import mixed_records, pieces


async def ranking_at(log, board, offset):
    async with asyncio.timeout(60), aclosing(published.follow_rankings(log, board)) as rankings:
        while (ranking := await anext(rankings)).offset < offset:
            pass
    return ranking


def through_a_board(name, batches):
    board = Board(name)
    for batch in batches:
        try:
            board.apply(orjson.loads(record) for record in batch)
        except InvalidEvent as error:
            assert "already" in str(error)
    return board.ranking()


async def test_any_batching_through_board_or_log_gives_one_ranking(log_url):
    async with opened(log_url, create=True) as log, processing(log):
        for seed in range(12):
            random, name = Random(seed), f"board {seed}"
            records = [r for r in mixed_records(random, 150, [name]) if name.encode() in r]
            for batch in pieces(random, records):
                last = await log.append(Topic.EVENTS, 0, [(None, record) for record in batch])
                await asyncio.sleep(random.choice([0, 0.01]))
            live, expected = await ranking_at(log, name, last), through_a_board(name, pieces(random, records))
            entries = expected.entries[: expected.settings.published_entries]
            # The seal covers append times, which only a log has.
            of_the_log = {"offset": last, "as_of": live.as_of, "seal": live.seal}
            expected = msgspec.structs.replace(expected, entries=entries, **of_the_log)
            assert msgspec.to_builtins(live) == msgspec.to_builtins(expected)


async def test_every_strategy_runs_to_its_end_across_a_restart(log_url):
    judges = Logistic({name: 3.0 * place for place, name in enumerate("ABCDE")})
    boards, answered = [name for name in STRATEGIES if name != "none"], set()

    async def answer(enough):
        requests = [each for each in await published.open_requests(log) if each.id not in answered]
        answered.update(request.id for request in requests)
        await append_events(log, [codec.encode(judges.answer(request)) for request in requests])
        return len(answered) >= enough or [r.settled for r in await published.rankings(log)] == [True] * len(
            boards
        )

    async with opened(log_url, create=True, partitions=2) as log:
        opening = [[settings(name, strategy=name, budget=25), *judges.entities(name)] for name in boards]
        await append_events(log, [codec.encode(event) for events in opening for event in events])
        for enough in (50, 1000):
            async with processing(log):
                await until(lambda enough=enough: answer(enough))
        assert all(6 + 4 <= ranking.events <= 6 + 25 for ranking in await published.rankings(log))
        assert [finding.differences for finding in await audit_published(log, None)] == [[]] * len(boards)


async def test_a_bug_in_the_fold_ends_the_worker_without_a_checkpoint(log_url, monkeypatch):
    async with opened(log_url, create=True) as log:
        with pytest.raises(ZeroDivisionError):
            async with processing(log):
                receipt = await append_events(log, [orjson.dumps(vote("A", "B"))])
                await ranking_at(log, "b", receipt["b"])
                monkeypatch.setattr("streamrank.store.intake.append", lambda *_: 1 / 0)
                await append_events(log, [orjson.dumps(vote("A", "B"))])
                await asyncio.sleep(60)
        assert await published.read_table(log, Topic.CHECKPOINTS, 0) == {}


async def test_an_audit_under_live_traffic_raises_no_false_alarm(log_url):
    records = mixed_records(Random(1), 1000, boards=("b", "c"), entities=8)

    async def traffic():
        for start in range(0, len(records), 40):
            await log.append(Topic.EVENTS, 0, [(None, record) for record in records[start : start + 40]])
            await asyncio.sleep(0.005)

    async with opened(log_url, create=True) as log, processing(log):
        await ranking_at(
            log, "b", await log.append(Topic.EVENTS, 0, [(None, orjson.dumps(vote("e0", "e1")))])
        )
        sending, lags = asyncio.create_task(traffic()), []
        while not sending.done():
            findings = await audit_published(log, None)
            assert [difference for finding in findings for difference in finding.differences] == []
            lags += [finding.lag for finding in findings]
            await asyncio.sleep(0)
        assert max(lags) > 0


@pytest.mark.parametrize("name", ["reading", "proposing", "partition 0", "inspections", "lane 2"])
async def test_any_task_that_ends_takes_the_worker_with_it(log_url, name):
    async with opened(log_url, create=True) as log:
        with pytest.raises(StreamrankError, match=f"task for {name} ended"):
            async with processing(log) as processor:
                await until(lambda: asyncio.sleep(0, processor.ready))
                [task] = [task for task in asyncio.all_tasks() if task.get_name() == name]
                task.cancel()
                await asyncio.sleep(60)
        assert not processor.ready


async def test_a_consumer_that_stops_delivering_ends_the_worker(kafka_url, monkeypatch):
    monkeypatch.setattr("streamrank.processor.service._MOST_STAND_INS", 2)
    monkeypatch.setattr("streamrank.processor.service._INSPECT_EVERY_S", 0.05)
    monkeypatch.setattr("streamrank.processor.service.Processor.accept", lambda *_: asyncio.sleep(0))
    async with opened(kafka_url, create=True) as log:
        with pytest.raises(StreamrankError, match="stopped delivering"):
            async with processing(log), asyncio.timeout(60):
                while True:
                    receipt = await append_events(log, [orjson.dumps(vote("A", "B"))])
                    await ranking_at(log, "b", receipt["b"])


async def test_a_worker_whose_writes_fail_is_not_ready_until_they_land(tmp_path, monkeypatch):
    async def full(*_):
        raise LogUnavailable("the disk is full")

    async with opened(str(tmp_path / "log.db"), create=True) as log, processing(log) as processor:
        await until(lambda: asyncio.sleep(0, processor.ready))
        with monkeypatch.context() as patch:
            patch.setattr("streamrank.processor.outbox.Outputs.write", full)
            receipt = await append_events(log, [orjson.dumps(vote("A", "B"))])
            await until(lambda: asyncio.sleep(0, not processor.ready))
        await ranking_at(log, "b", receipt["b"])
        await until(lambda: asyncio.sleep(0, processor.ready))


async def test_a_group_that_never_gets_a_coordinator_ends_the_worker(kafka_jars, monkeypatch):
    monkeypatch.setattr("streamrank.processor.faust_app._LONGEST_JOIN_S", 2)
    with Broker({"offsets.topic.replication.factor": 3}) as broker:
        async with opened(f"kafka://{broker.address}", create=True) as log:
            with pytest.raises(StreamrankError, match="could not join consumer group"):
                async with processing(log):
                    await asyncio.sleep(60)
