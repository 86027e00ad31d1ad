"""What history costs, and whether a worker that is pruned every day stays the same size."""

import asyncio
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from streamrank import pruning
from streamrank.engine.fold import Fold
from streamrank.files.records import batched
from streamrank.log import opened
from streamrank.log.port import TABLES, Topic
from streamrank.memory import release_freed_memory
from streamrank.messages.jsonbytes import dumps
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from streamrank.pruning.criteria import Criteria
from streamrank.tables.published import read_table
from tests.benchmarks import live
from tests.benchmarks.tools import ours, scratch, zipf
from tests.support.topics import until

DAY_MS, DAYS, KEPT_DAYS = 86_400_000, 60, 7
A_DAY, IMPRESSIONS, ROUNDS = 2_000, 300_000, 5


def click_traffic(count, queries, users, click_rate=0.0, first=0, drift=0, **more):
    """Impressions of ten out of a query's thirty results. Queries and users follow Zipf's law.

    All but the hundred commonest of each move on by `drift`.
    """
    rng = np.random.default_rng()
    query, user = (rng.choice(size, count, p=zipf(size)) for size in (queries, users))
    query, user = (np.where(each < 100, each, each + drift).tolist() for each in (query, user))
    for number, (board, judge) in enumerate(zip(query, user, strict=True), first):
        results = (rng.random(30) * np.arange(1, 31)).argsort()[:10].tolist()
        shown = [f"sku-{(board * 7919 + result * 104_729) % 500_000:07}" for result in results]
        event = {"board": f"query {board}", **more}
        impression = {"type": "impression", "id": f"i{number}", "judge": f"user-{judge:08}", "shown": shown}
        yield event["board"].encode(), dumps(event | impression)
        if rng.random() < click_rate:
            click = {"type": "click", "impression": f"i{number}", "entity": shown[rng.integers(3)]}
            yield event["board"].encode(), dumps(event | click)


async def at_rest(worker):
    """The worker's resident bytes, once it has nothing left to do."""
    process, used = psutil.Process(worker.process.pid), [-1.0]

    async def is_idle():
        await asyncio.sleep(0.3)
        used.append(sum(process.cpu_times()[:2]))
        return used[-1] - used[-2] < 0.03 and process.status() != psutil.STATUS_RUNNING

    await until(is_idle, 600)
    return process.memory_info().rss


def folded_bytes():
    release_freed_memory()
    fold, before = Fold(), psutil.Process().memory_info().rss
    for some in batched((value for _, value in click_traffic(1_000_000, 20_000, 200_000)), 4_000):
        fold.apply(some, times=[0] * len(some))
    release_freed_memory()
    return (psutil.Process().memory_info().rss - before) / fold.position


async def cost_of_history(path):
    """The slope over several rounds of traffic, so that what a worker needs anyway does not count."""
    resident = []
    async with live.running(str(path)) as (log, worker):
        small = dumps({"type": "comparison", "board": "small", "a": "A", "b": "B", "outcome": "a"})
        await live.append(log, [(b"small", small)] * 8)
        alone = ours("replay", "small", "--log", path)
        for done in range(ROUNDS):
            await live.append(log, click_traffic(IMPRESSIONS, 20_000, 200_000, first=done * IMPRESSIONS))
            await live.published(log, 8 + (done + 1) * IMPRESSIONS)
            # The worker gives freed memory back at its next inspection.
            await at_rest(worker)
            await asyncio.sleep(2)
            resident.append(await at_rest(worker))
        beside = ours("replay", "small", "--log", path)
    work = "A worker's memory for each further one, with its copy of the tables"
    return [
        (
            "Resident memory of a fold for each of 1M impressions of ten with a user, 20,000 skewed boards",
            f"{folded_bytes():.0f} B",
            "120 B",
        ),
        (work, f"{np.polyfit(range(ROUNDS), resident, 1)[0] / IMPRESSIONS:.0f} B", "120 B"),
        (
            f"`replay` of a board of 8 events, beside {ROUNDS * IMPRESSIONS:,} impressions",
            f"{beside}; alone, {alone}",
            "",
        ),
    ]


def compacted_copy(path, day):
    """Its tables are compacted, as they would be if the days were real."""
    copy = path.with_name(f"day-{day}.db")
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as db:
        source.backup(db)
        for table in (f"{topic}_0" for topic in TABLES):
            last = f"SELECT max(offset) FROM {table} GROUP BY key"
            db.executescript(
                f"DELETE FROM {table} WHERE offset NOT IN ({last}); DELETE FROM {table} WHERE value IS NULL"
            )
    return copy


async def restart_seconds(copies):
    """The least of several for each. They take turns, because the machine's speed drifts."""
    times = []
    for copy in copies * 25:
        async with opened(str(copy)) as log:
            started = time.process_time()
            await Partition(log, 0, Tuning()).synchronise()
            times.append(time.process_time() - started)
    return np.reshape(times, (-1, len(copies))).min(0)


async def sizes(log, worker):
    found = {"memory, MB": await at_rest(worker) / 1e6}
    for name, topics in (
        ("checkpoint, MB", [Topic.CHECKPOINTS]),
        ("tables, MB", TABLES - {Topic.CHECKPOINTS}),
    ):
        tables = [await read_table(log, topic, 0) for topic in topics]
        found[name] = sum(len(value) for table in tables for value in table.values()) / 1e6
    return found


async def soak(path):
    start, samples = time.time_ns() // 10**6 - DAYS * DAY_MS, []
    copies = []
    async with live.running(str(path)) as (log, worker):
        for day in range(DAYS):
            today = start + day * DAY_MS
            traffic = click_traffic(A_DAY, 500, 5_000, 0.3, day * A_DAY, 100 * day, first_appended=today)
            await live.append(log, traffic)
            await pruning.prune(log, await pruning.survey(log, Criteria(today - (KEPT_DAYS - 1) * DAY_MS)))
            if day >= KEPT_DAYS and (DAYS - 1 - day) % 13 == 0:
                samples.append(await sizes(log, worker))
                copies.append(compacted_copy(path, day))
    for sample, seconds in zip(samples, await restart_seconds(copies), strict=True):
        sample["restart, s of CPU"] = seconds
    rows = []
    for name, first in samples[0].items():
        values = [sample[name] for sample in samples]
        measured = f"{', '.join(f'{value:.3g}' for value in values)}: at most {max(values) / first - 1:+.0%}"
        rows.append(
            (f"{DAYS} days pruned to {KEPT_DAYS}, every 13 from day 8: {name}", measured, "within 15%")
        )
    return rows


def run():
    with scratch() as folder:
        yield from asyncio.run(cost_of_history(Path(folder, "history.db")))
        yield from asyncio.run(soak(Path(folder, "soak.db")))
