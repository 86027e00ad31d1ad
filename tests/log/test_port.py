"""What every back end must do."""

import asyncio
import subprocess
import sys
import time
from contextlib import aclosing

import pytest

from streamrank.log import open_log, opened
from streamrank.log.port import MAX_RECORD_BYTES, LogError, Topic
from tests.support.topics import read_all

EVENTS = Topic.EVENTS


def numbered(count, label=b""):
    return [(b"key", b"%s%d" % (label, number)) for number in range(count)]


async def test_a_missing_log_is_an_error_and_stays_missing(log_url):
    for _ in range(2):
        with pytest.raises(LogError, match="there is no log at"):
            await open_log(log_url)


async def test_records_come_back_in_order_with_offsets_and_append_times(log):
    assert await log.bounds(EVENTS, 0) == (0, 0)
    before = time.time() * 1000
    assert await log.append(EVENTS, 0, [(b"k", b"one"), (None, b"\0\xff")]) == 1
    assert await log.append(EVENTS, 0, [(b"k", None), (b"k", b"")]) == 3
    assert await log.append(EVENTS, 0, []) == 3
    assert await log.bounds(EVENTS, 0) == (0, 4)
    assert await read_all(log, EVENTS) == [(0, b"one"), (1, b"\0\xff"), (2, b""), (3, b"")]
    [batch] = [batch async for batch in log.read(EVENTS, 0, 0, 4)]
    assert not batch.keys
    assert len(batch.times) == 4
    assert list(batch.times) == sorted(batch.times)
    assert all(abs(stamp - before) < 600_000 for stamp in batch.times)


async def test_a_range_is_exact(log):
    await log.append(EVENTS, 0, numbered(10))
    await log.append(EVENTS, 0, numbered(10))
    for start, end in [(0, 1), (3, 7), (9, 11), (19, 20), (5, 5), (20, 20), (7, 3)]:
        assert await read_all(log, EVENTS, 0, start, end) == [
            (n, b"%d" % (n % 10)) for n in range(start, end)
        ]


@pytest.mark.parametrize(("count", "size"), [(150_000, 60), (40, MAX_RECORD_BYTES - 20)])
async def test_a_large_append_keeps_its_order_and_is_read_in_bounded_batches(log, count, size):
    records = numbered(count, b"x" * size)
    assert await log.append(EVENTS, 0, records) == count - 1
    batches = [batch async for batch in log.read(EVENTS, 0, 0, count)]
    assert [value for batch in batches for value in batch.values] == [value for _, value in records]
    assert [offset for batch in batches for offset in batch.offsets] == list(range(count))
    assert max(sum(map(len, batch.values)) for batch in batches) < 4_000_000


async def test_the_size_limit_is_exact_and_a_refused_append_writes_nothing(log):
    largest = (b"key", b"x" * (MAX_RECORD_BYTES - 3))
    with pytest.raises(LogError, match="1,000,001 bytes"):
        await log.append(Topic.CHECKPOINTS, 0, [(b"a", b"1"), (b"keys", largest[1])])
    with pytest.raises(LogError, match="no key"):
        await log.append(Topic.CHECKPOINTS, 0, [(b"a", b"1"), (None, b"2")])
    assert await log.append(Topic.CHECKPOINTS, 0, [(b"a", b"1"), largest]) == 1
    assert await read_all(log, Topic.CHECKPOINTS) == [(0, b"1"), (1, largest[1])]


@pytest.mark.parametrize("topic", [Topic.OPEN, Topic.REQUESTS])
async def test_outputs_keep_keys_and_tombstones_and_count_every_record(log, topic):
    assert await log.append(topic, 0, [(b"a", b"1"), (b"b", b"2"), (b"a", b"3"), (b"b", None)]) == 3
    assert await log.bounds(topic, 0) == (0, 4)
    [batch] = [batch async for batch in log.read(topic, 0, 1, 4)]
    assert (list(batch.keys), list(batch.values)) == ([b"b", b"a", b"b"], [b"2", b"3", b""])
    assert len(batch.times) == 3


async def test_followers_see_another_writer_and_do_not_hold_up_other_calls(log, log_url):
    async with (
        opened(log_url) as other,
        aclosing(log.read(EVENTS, 0)) as one,
        aclosing(log.read(EVENTS, 0)) as two,
    ):
        for number in range(5):
            waiting = asyncio.gather(anext(one), anext(two))
            assert await log.bounds(EVENTS, 0) == (0, number)
            assert len(await read_all(log, EVENTS)) == number
            assert not waiting.done()
            await other.append(EVENTS, 0, [(None, b"new")])
            assert [list(batch.offsets) for batch in await waiting] == [[number], [number]]


async def test_a_cancelled_follower_leaves_the_log_usable(log):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(log.read(EVENTS, 0)), 0.1)
    await log.append(EVENTS, 0, numbered(1))
    assert await read_all(log, EVENTS) == [(0, b"0")]


async def test_concurrent_appends_each_learn_their_own_offsets(log, log_url):
    async with opened(log_url) as other:
        jobs = [numbered(30_000 if job < 2 else 3, b"%080d-" % job) for job in range(40)]
        results = await asyncio.gather(
            *((log, other)[job % 2].append_all(EVENTS, {0: records}) for job, records in enumerate(jobs))
        )
    stored = dict(await read_all(log, EVENTS))
    assert len(stored) == sum(map(len, jobs))
    for records, result in zip(jobs, results, strict=True):
        assert list(result[0]) == sorted(result[0])
        assert [stored[offset] for offset in result[0]] == [value for _, value in records]


async def test_cancelling_an_append_does_not_disturb_the_next(log):
    cancelled = asyncio.create_task(log.append(EVENTS, 0, numbered(50_000)))
    for _ in range(3):
        await asyncio.sleep(0)
    cancelled.cancel()
    last = await log.append(EVENTS, 0, [(None, b"next")])
    assert last in (0, 50_000)
    assert await read_all(log, EVENTS, 0, last) == [(last, b"next")]


async def test_partitions_are_apart_and_their_count_is_fixed(log_url):
    async with opened(log_url, create=True, partitions=3) as log:
        offsets = await log.append_all(EVENTS, {0: numbered(2), 2: numbered(1, b"z")})
        assert {partition: list(some) for partition, some in offsets.items()} == {0: [0, 1], 2: [0]}
    async with opened(log_url) as log:
        assert log.partitions == 3
        assert [await log.bounds(EVENTS, partition) for partition in range(3)] == [(0, 2), (0, 0), (0, 1)]
        for topic in set(Topic) - {Topic.REQUESTS}:
            assert await log.partitions_of(topic) == range(3)
        homes = {log.partition_for(Topic.REQUESTS, b"%d" % number) for number in range(200)}
        assert homes == set(await log.partitions_of(Topic.REQUESTS))
        with pytest.raises(LogError, match="no partition 3"):
            await log.append(EVENTS, 3, numbered(1))
    with pytest.raises(LogError, match=r"created with 3 partition\(s\), not 2"):
        await open_log(log_url, create=True, partitions=2)


async def test_reading_past_the_end_is_an_error(log):
    with pytest.raises(LogError, match="past the end"):
        await anext(log.read(EVENTS, 0, 5))


async def test_closing_ends_followers_and_later_calls(log_url):
    async with opened(log_url, create=True) as log:
        follower = asyncio.ensure_future(anext(log.read(EVENTS, 0)))
        await log.bounds(EVENTS, 0)
    for call in (follower, log.append(EVENTS, 0, numbered(1)), log.bounds(EVENTS, 0)):
        with pytest.raises(LogError, match="closed"):
            await call


CREATE_AND_APPEND = """
import asyncio, sys
from streamrank.log import opened
from streamrank.log.port import Topic

async def main(url, name):
    async with opened(url, create=True, partitions=2) as log:
        for number in range(50):
            await log.append(Topic.EVENTS, 1, [(None, f"{name}{number}".encode())])

print(flush=True)
input()
asyncio.run(main(*sys.argv[1:]))
"""


async def test_several_processes_create_and_append_at_once(log_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", CREATE_AND_APPEND, log_url, name, **pipes)
        for name in "abcd"
    ]
    for writer in writers:
        await writer.stdout.readline()
    await asyncio.gather(*(writer.communicate(b"\n") for writer in writers))
    assert [writer.returncode for writer in writers] == [0] * 4
    async with opened(log_url) as log:
        values = [value.decode() for _, value in await read_all(log, EVENTS, 1)]
    for name in "abcd":
        assert [value for value in values if value[0] == name] == [f"{name}{number}" for number in range(50)]


@pytest.mark.parametrize("url", ["", "postgres://user:hunter2@127.0.0.1/db", "kafka:/127.0.0.1:9092"])
async def test_other_urls_are_refused_without_being_repeated(url):
    with pytest.raises(LogError, match="a log is a file path or") as refusal:
        await open_log(url, create=True)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("partitions", [0, -1, 1001])
async def test_an_absurd_partition_count_is_refused(path, partitions):
    with pytest.raises(LogError, match="from 1 to 1,000"):
        await open_log(str(path), create=True, partitions=partitions)
    assert not path.exists()


def test_the_embedded_log_does_not_load_aiokafka():
    check = "import sys, streamrank.log.sqlite; sys.exit('aiokafka' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
