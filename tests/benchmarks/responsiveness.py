"""How long people wait: for a ranking, for the next request, and for another worker to take over."""

import asyncio
import time
import uuid
from bisect import bisect_right
from contextlib import aclosing

import numpy as np

from streamrank.log.port import Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Request
from streamrank.simulation.judges import Logistic
from tests.benchmarks import live
from tests.benchmarks.tools import Stopwatch, scratch, vote_records
from tests.support.broker import Broker
from tests.support.commands import Worker


async def quiet(url, entities, votes=200):
    records = list(vote_records(20 * entities + votes, entities))
    async with live.running(url) as (log, _), aclosing(live.headings(log)) as headings:
        await live.append(log, records[:-votes])
        waits = []
        for record in records[-votes:]:
            with Stopwatch() as watch:
                offset = await log.append(Topic.EVENTS, 0, [record])
                while (await anext(headings)).offset < offset:
                    pass
            waits.append(watch.seconds)
            await asyncio.sleep(0.02)
    # The first wait includes the votes that fill the board.
    return f"{np.percentile(waits[1:], 99) * 1000:.0f} ms"


async def loaded(url, rate=100_000, seconds=20, ticks=50):
    records, size, sent, waits = list(vote_records(rate * seconds, 1000)), rate // ticks, [], []
    async with live.running(url) as (log, _), aclosing(live.headings(log)) as headings:

        async def send():
            for tick in range(seconds * ticks):
                sent.append(started + tick / ticks)
                await asyncio.sleep(sent[-1] - time.perf_counter())
                await log.append(Topic.EVENTS, 0, records[tick * size : (tick + 1) * size])

        started, sending, ends = (
            time.perf_counter(),
            asyncio.create_task(send()),
            range(size, len(records) + 1, size),
        )
        while len(waits) < len(ends):
            counted = bisect_right(ends, (await anext(headings)).events)
            waits += [time.perf_counter() - due for due in sent[len(waits) : counted]]
        await sending
    return f"{np.percentile(waits, 99):.2f} s"


async def judge(url, answers=6000):
    """One judge that reads the requests topic, answers at once, and waits for each write."""
    judges = Logistic(
        {f"e{n}": strength for n, strength in enumerate(np.random.default_rng().normal(0, 2, 100))}
    )
    async with live.running(url) as (log, _):

        async def answer(partition):
            async for batch in log.read(Topic.REQUESTS, partition):
                for value in batch.values:
                    async with one_at_a_time:
                        event = judges.answer(codec.decode_output(value, Request))
                        await log.append(Topic.EVENTS, 0, [(b"b", codec.encode(event))])

        one_at_a_time = asyncio.Lock()
        tasks = [
            asyncio.create_task(answer(partition)) for partition in await log.partitions_of(Topic.REQUESTS)
        ]
        with Stopwatch() as watch:
            await live.append(log, [(b"b", codec.encode(event)) for event in judges.entities("b")])
            await live.published(log, 100 + answers)
        for task in tasks:
            task.cancel()
    return f"{answers / watch.seconds:,.0f}/s"


async def takeover(url):
    records = list(vote_records(100_001, 100))
    async with live.running(url) as (log, first):
        await live.append(log, records[:-1])
        with Worker(url) as second:
            await asyncio.sleep(8)
            owner = second if "caught up" in second.output else first
            with Stopwatch() as watch:
                owner.kill()
                await live.append(log, records[-1:])
                await live.published(log, len(records))
    return f"{watch.seconds:.1f} s"


def run():
    with Broker() as broker, scratch() as folder:
        for back_end, prefix in (("Kafka", f"kafka://{broker.address}/"), ("embedded", f"{folder}/")):
            for work, measure, target in (
                ("Vote to ranking, p99, quiet, 100 entities", lambda url: quiet(url, 100), "50 ms"),
                ("Vote to ranking, p99, quiet, 1,000 entities", lambda url: quiet(url, 1000), "300 ms"),
                ("Vote to ranking, p99, at 100,000 events/s", loaded, "2 s"),
                ("One judge answering requests", judge, "500/s"),
            ):
                yield f"{work}, {back_end}", asyncio.run(measure(prefix + uuid.uuid4().hex)), target
        yield (
            "Kill -9 to the next owner's ranking",
            asyncio.run(takeover(f"kafka://{broker.address}/takeover")),
            "10 s",
        )
