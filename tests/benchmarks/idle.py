"""A worker with 100,000 boards, once it has nothing to do."""

import asyncio

import psutil

from tests.benchmarks import live
from tests.benchmarks.throughput import held_back
from tests.benchmarks.tools import Stopwatch, vote_records
from tests.support.broker import Broker

VOTES, BOARDS, IDLE_SECONDS = 3_000_000, 100_000, 600


async def idle(broker):
    async with live.running(f"kafka://{broker}/boards") as (log, worker):
        process = psutil.Process(worker.process.pid)
        before = process.memory_info().rss
        held_back(broker, "boards.events", vote_records(VOTES, 10, BOARDS, skewed=True)).commit_transaction()
        await live.published(log, VOTES)
        with Stopwatch() as watch:
            while process.cpu_percent(3) > 20:
                pass
        memory, used = process.memory_info().rss, sum(process.cpu_times()[:2])
        await asyncio.sleep(IDLE_SECONDS)
        share, grown = (
            (sum(process.cpu_times()[:2]) - used) / IDLE_SECONDS,
            process.memory_info().rss - memory,
        )
    return [
        ("From the last ranking until each board has its requests", f"{watch.seconds:.0f} s", ""),
        (
            "Memory for each board, with its votes and requests",
            f"{(memory - before) / BOARDS / 1e3:.1f} KB",
            "8 KB",
        ),
        (
            f"Idle for {IDLE_SECONDS} s",
            f"{share:.1%} of a core; {grown / 1e6:+.0f} MB on {memory / 1e6:.0f} MB",
            "2%; flat",
        ),
    ]


def run():
    with Broker(heap="2g") as broker:
        yield from asyncio.run(idle(broker.address))
