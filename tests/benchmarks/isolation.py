"""The longest that a vote on a small board waits, while other boards on its partition get hard events."""

import asyncio
import random
import re
import uuid
from collections import Counter
from contextlib import aclosing
from pathlib import Path

import orjson

from streamrank.log.port import Topic
from tests.benchmarks import live
from tests.benchmarks.tools import Stopwatch, vote_records
from tests.support.broker import Broker
from tests.support.events import event, settings, vote

SECONDS = 12
NAMES = [f"e{n}" for n in range(1000)]


def long_orderings():
    return [], [event("ordering", order=[[name] for name in random.sample(NAMES, 1000)]) for _ in range(100)]


def many_long_requests():
    entities = [event("entity", entity=name) for name in NAMES]
    return [], [settings(list_size=50, open_requests=10_000), *entities]


def burst():
    pairs = (random.sample(range(200_000), 2) for _ in range(1_000_000))
    return [], [vote(str(a), str(b), judge=f"j{a % 5000}") for a, b in pairs]


def slow_fit():
    return burst()[1], [settings(weigh_judges=True, side_bias=True)]


def slow_small_board():
    votes = [vote(str(n), str(n + 1), judge=f"j{n % 7}", weight=random.choice([1, 1e9])) for n in range(60)]
    return [], [settings(weigh_judges=True, side_bias=True), *votes]


def many_boards():
    return [], [vote("A", "B", board=f"b{n}", judge="j") for n in range(100_000)]


def retraction_on_every_board():
    return [settings("*", strategy="none"), *many_boards()[1]], [event("retraction", "*", of_judge="j")]


def long_history(boards, count=10_000_000):
    """Half of it is from long ago."""
    records = enumerate(vote_records(count, 10, boards, skewed=True))
    old = b',"first_appended":0,"judge":"j"}'
    votes = [(key, value[:-1] + old if 2 * n < count else value) for n, (key, value) in records]
    return [settings("*", strategy="none"), *votes]


def expiry_on_every_board():
    return long_history(100_000), [event("expiry", "*", before=1)]


def retraction_on_a_long_board():
    return long_history(1), [event("retraction", "b0", of_judge="j")]


def keyed(events):
    return [each if type(each) is tuple else (each["board"].encode(), orjson.dumps(each)) for each in events]


async def longest_wait(url, before, during):
    async with live.running(url) as (log, worker), asyncio.timeout(300):
        if before:
            await live.append(log, before)
            keys = Counter(key for key, _ in before)
            for_all = keys.pop(b"*", 0)
            await live.published(log, keys.total() + for_all * len(keys))
        _, start = await log.bounds(Topic.RANKINGS, 0)
        sending, waits = asyncio.create_task(live.append(log, during)), []
        async with aclosing(live.headings(log, start=start)) as headings:
            while not sending.done() or sum(waits) + 0.1 * len(waits) < SECONDS:
                with Stopwatch() as watch:
                    offset = await log.append(Topic.EVENTS, 0, keyed([vote("A", "B", board="small")]))
                    while (heading := await anext(headings)).board != "small" or heading.offset < offset:
                        pass
                waits.append(watch.seconds)
                await asyncio.sleep(0.1)
        await sending
        return f"{max(waits):.2f} s, {peak_megabytes(worker.process):,.0f} MB"


def peak_megabytes(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


CASES = {
    "100 orderings of 1,000": long_orderings,
    "10,000 open requests for lists of 50": many_long_requests,
    "a fit of 200,000 entities, with judges weighed": slow_fit,
    "a million votes sent at once, which are ahead of it in the log": burst,
    "60 votes that are hard to fit": slow_small_board,
    "100,000 new boards": many_boards,
    "a `*` retraction on 100,000 boards": retraction_on_every_board,
    "a `*` expiry of half of 10 million votes on 100,000 boards": expiry_on_every_board,
    "a retraction of half of 10 million votes on one board": retraction_on_a_long_board,
}


def run():
    with Broker() as broker:
        for work, case in CASES.items():
            url = f"kafka://{broker.address}/{uuid.uuid4().hex}"
            yield f"Longest wait beside {work}", asyncio.run(longest_wait(url, *map(keyed, case()))), "2 s"
