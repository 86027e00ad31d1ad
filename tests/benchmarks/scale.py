"""Many boards, long logs, restarts and growth."""

import asyncio
import gc
import tracemalloc
from contextlib import ExitStack

import orjson
import psutil

from streamrank import Board
from streamrank.engine.fold import Fold
from streamrank.engine.state import standings_of
from streamrank.files.records import batched
from streamrank.log import opened
from streamrank.log.port import Topic
from tests.benchmarks import live
from tests.benchmarks.throughput import held_back
from tests.benchmarks.tools import Stopwatch, scratch, vote_records
from tests.support.broker import Broker
from tests.support.commands import Worker

MILLION, BOARDS = 1_000_000, 100_000


def folded(records):
    fold = Fold()
    for some in batched(records):
        fold.apply(some)
    return fold


def cost(count, entities, boards=1):
    """Seconds to fold, seconds to rank, and megabytes kept."""
    records = [value for _, value in vote_records(count, entities, boards, skewed=boards > 1)]
    with Stopwatch() as folding:
        fold = folded(records)
    with Stopwatch() as ranking:
        for standings in standings_of([fold.board(name) for name in fold.names()]):
            standings.published()
    tracemalloc.start()
    fold = folded(records)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return folding.seconds, ranking.seconds, kept / 1e6


def growth():
    for count, entities, boards in [
        (MILLION // 10, 1000, 1),
        (MILLION, 1000, 1),
        (MILLION, 10_000, 1),
        (10 * MILLION, 100_000, 1),
        (MILLION // 10, 10, BOARDS // 10),
        (MILLION, 10, BOARDS),
    ]:
        fold, rank, kept = cost(count, entities, boards)
        measured = (
            f"fold {fold:.2f} s, rank {rank:.2f} s, {kept:,.1f} MB kept ({kept * 1e6 / count:.0f} B a vote)"
        )
        yield f"Core: {count:,} votes, {entities:,} entities, {boards:,} board(s)", measured, ""
    events = [orjson.loads(value) for _, value in vote_records(MILLION, 1000)]
    with Stopwatch() as watch:
        board = Board("b0")
        board.apply(events)
        board.ranking()
    yield "`Board.apply` of 1M dicts, then `ranking`", f"{MILLION / watch.seconds:,.0f}/s", ""


def recovery_seconds(worker):
    return float(worker.output.partition(" after ")[2].split()[0])


async def fold_rate(url, entities, boards, count=3 * MILLION):
    """Of a worker that catches up with a log, before it publishes."""
    async with opened(url, create=True) as log:
        await live.append(log, vote_records(count, entities, boards, skewed=boards > 1))
    with Worker(url) as worker:
        await live.caught_up(worker)
        return count / recovery_seconds(worker)


async def restart(url, count=10 * MILLION):
    """From the start of the process until a new vote is published, without and with a checkpoint."""
    seconds, recovery = [], []
    async with opened(url, create=True) as log:
        await live.append(log, vote_records(count, 1000))
        for extra in (1, 2):
            await live.append(log, vote_records(1, 1000, first=count + extra))
            _, start = await log.bounds(Topic.RANKINGS, 0)
            with Worker(url) as worker:
                with Stopwatch() as watch:
                    await live.published(log, count + extra, start=start)
                worker.terminate()
                recovery.append(recovery_seconds(worker))
            seconds.append(watch.seconds)
    both = (("process start to a new ranking", seconds), ("recovery alone", recovery))
    return "; ".join(
        f"{what}: {warm:.1f} s against {cold:.1f} s, {cold / warm:.1f}x" for what, (cold, warm) in both
    )


async def shared_work(broker, workers, count=4 * MILLION):
    prefix = f"shared{workers}"
    async with opened(url := f"kafka://{broker}/{prefix}", create=True, partitions=2) as log:
        records = list(vote_records(count, 300, boards=8))
        counts = [
            sum(log.partition_for(Topic.EVENTS, b"b%d" % b) == n for b in range(8)) * count // 8
            for n in (0, 1)
        ]
        with ExitStack() as stack:
            started = [stack.enter_context(Worker(url)) for _ in range(workers)]
            await asyncio.gather(*map(live.caught_up, started))
            producer, processes = (
                held_back(broker, f"{prefix}.events", records),
                [psutil.Process(w.process.pid) for w in started],
            )
            before = [process.cpu_times().user for process in processes]
            with Stopwatch() as watch:
                producer.commit_transaction()
                await asyncio.gather(*(live.published(log, counts[n], n) for n in (0, 1)))
            used = " + ".join(
                f"{p.cpu_times().user - earlier:.1f}" for p, earlier in zip(processes, before, strict=True)
            )
    return f"{count / watch.seconds:,.0f}/s, {used} s of CPU; partitions hold {counts[0]:,} and {counts[1]:,}"


def run():
    gc.set_threshold(200_000)
    yield from growth()
    with Broker(heap="2g") as broker, scratch() as folder:
        for back_end, url in (("Kafka", f"kafka://{broker.address}/long"), ("embedded", f"{folder}/long.db")):
            yield f"Restart on 10M votes, {back_end}", asyncio.run(restart(url)), "10x"
        for workers in (1, 2):
            yield (
                f"Two partitions, {workers} worker(s)",
                asyncio.run(shared_work(broker.address, workers)),
                "",
            )
        one = asyncio.run(fold_rate(f"kafka://{broker.address}/one", 1000, 1))
        many = asyncio.run(fold_rate(f"kafka://{broker.address}/many", 10, BOARDS))
        measured = f"{many:,.0f}/s, {many / one:.2f}x one board ({one:,.0f}/s)"
        yield "Folding 3M votes on 100,000 skewed boards", measured, "a third of the one-board rate"
