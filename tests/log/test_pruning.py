"""The port's side of pruning, on both back ends. Which records go is not the log's business."""

import asyncio
import os
import sqlite3
from contextlib import closing

import pytest

from streamrank.log import opened
from streamrank.log.kafka import topics
from streamrank.log.kafka.producer import PartitionProducer
from streamrank.log.port import EventsGone, LogError, Pruning, Topic
from tests.support.topics import administering, read_all

EVENTS = Topic.EVENTS


async def whole(log):
    """By offset, each event's append time and value."""
    batches = log.read(EVENTS, 0, 0, (await log.bounds(EVENTS, 0))[1])
    return {
        offset: (time, value)
        async for batch in batches
        for offset, time, value in zip(batch.offsets, batch.times, batch.values, strict=True)
    }


async def filled(log, count=12, size=8):
    for _ in range(count):
        await log.append(EVENTS, 0, [(None, os.urandom(size))])
    return await whole(log)


def without(records, *offsets):
    return {offset: record for offset, record in records.items() if offset not in offsets}


async def test_survivors_keep_their_offsets_and_times_through_several_prunes(log, log_url):
    expected = without(await filled(log, size=700_000), 0, 1, 4, 7)
    expected[2] = expected[2][0], b"redacted"
    await log.prune(0, Pruning(0, 10, [0, 1, 4, 7], {2: b"redacted"}))
    assert await whole(log) == expected
    await log.prune(0, Pruning(10, 12, [3], {}, erases=True))
    expected = without(expected, 3)
    async with opened(log_url) as reopened:
        assert (await reopened.bounds(EVENTS, 0), await reopened.pruned_to(0)) == ((0, 12), 12)
        assert await whole(reopened) == expected
        for start, end in [(0, 2), (1, 6), (3, 5), (6, 12), (11, 12)]:
            within = [(offset, value) for offset, (_, value) in expected.items() if start <= offset < end]
            assert await read_all(reopened, EVENTS, 0, start, end) == within
    assert await log.append(EVENTS, 0, [(None, b"next")]) == 12


async def test_a_reader_goes_on_through_prunes(log, log_url):
    records = await filled(log, size=900_000)
    await log.prune(0, Pruning(0, 10, [0, 8], {}))
    async with opened(log_url) as other:
        reading = other.read(EVENTS, 0, 0, 12)
        seen = list((await anext(reading)).offsets)
        await log.prune(0, Pruning(10, 12, [7, 10], {}))
        seen += [offset async for batch in reading for offset in batch.offsets]
    assert seen == list(without(records, 0, 7, 8, 10))


async def test_of_two_prunes_at_once_no_more_than_one_counts(log, log_url):
    records = await filled(log)
    await log.prune(0, Pruning(0, 2, [0], {}))
    async with opened(log_url) as other:
        attempts = [each.prune(0, Pruning(2, 12, [offset], {})) for each, offset in [(log, 3), (other, 9)]]
        outcomes = await asyncio.gather(*attempts, return_exceptions=True)
    done = [offset for offset, outcome in zip([3, 9], outcomes, strict=True) if outcome is None]
    assert len(done) <= 1
    assert all("another `streamrank prune`" in str(outcome) for outcome in outcomes if outcome)
    assert await whole(log) == without(records, 0, *done)


async def test_a_prune_on_kafka_killed_at_any_write_is_all_or_nothing(kafka_url, kafka_log, monkeypatch):
    records, since, steps_left = await filled(kafka_log, 40), 0, [0]

    def fatal(step):
        async def dying(*arguments):
            steps_left[0] -= 1
            if steps_left[0] == -1:
                raise LogError("killed")
            return await step(*arguments)

        return dying

    monkeypatch.setattr(PartitionProducer, "_write", fatal(PartitionProducer._write))
    monkeypatch.setattr(topics, "delete_before", fatal(topics.delete_before))
    for steps in range(100):
        steps_left[0], victim, until = steps, 2 * steps + 1, 2 * steps + 4
        async with opened(kafka_url) as doomed:
            [outcome] = await asyncio.gather(
                doomed.prune(0, Pruning(since, until, [victim], {})), return_exceptions=True
            )
        steps_left[0] = -1
        async with opened(kafka_url) as next_one:
            assert await whole(next_one) in (records, without(records, victim))
            await next_one.finish_pruning(0)
            if (since := await next_one.pruned_to(0)) == until:
                records = without(records, victim)
            assert await whole(next_one) == records
        if outcome is None:
            break
        assert str(outcome) == "killed"
    assert steps >= 5


async def test_records_deleted_by_hand_after_a_prune_are_still_an_error(log, log_url):
    await filled(log)
    await log.prune(0, Pruning(0, 10, [0, 3], {}))
    if log_url.startswith("kafka"):
        async with administering(log_url) as admin:
            await admin.delete_before("events", 0, 6)
    else:
        with closing(sqlite3.connect(log_url)) as db:
            db.executescript("DELETE FROM events_0 WHERE offset = 5")
    async with opened(log_url) as reopened:
        with pytest.raises(EventsGone):
            await whole(reopened)


async def test_the_copies_of_another_log_never_stand_in_for_a_missing_start(kafka_url, kafka_log):
    await filled(kafka_log)
    await kafka_log.prune(0, Pruning(0, 10, [0, 3], {}))
    async with administering(kafka_url) as admin:
        await admin.delete("events")
        async with opened(kafka_url, create=True) as new:
            records = await filled(new)
            await new.finish_pruning(0)
            assert await whole(new) == records
            await admin.delete_before("events", 0, 4)
            with pytest.raises(EventsGone):
                await whole(new)


async def test_removing_rejects_keeps_the_others(log):
    await log.append(Topic.REJECTS, 0, [(b"key", value) for value in (b"a", b"b", b"c", b"d")])
    await log.remove_rejects(0, {0, 2})
    assert sorted(value for _, value in await read_all(log, Topic.REJECTS)) == [b"b", b"d"]
