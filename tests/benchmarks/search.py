"""Thousands of queries: what they cost, and whether the order that is served earns more clicks."""

import asyncio
import time
from functools import partial
from itertools import product

import numpy as np

from streamrank import Client
from streamrank.log.port import Topic
from streamrank.messages.jsonbytes import dumps
from tests.benchmarks import live
from tests.benchmarks.scale import folded
from tests.benchmarks.throughput import held_back
from tests.benchmarks.tools import Stopwatch, ours, scratch, vote_records, zipf
from tests.support import searchers, worlds
from tests.support.broker import Broker
from tests.support.events import event
from tests.web.site import serving

QUERIES, MILLION = 25_000, 1_000_000


def click_records(rng, lists, boards, first=0):
    """(key, value) of an impression and of its click, for each list of a query's 20 documents."""
    clicked = worlds.luce_clicks(rng, rng.normal(size=lists.max() + 1), lists)
    for number, (items, place, board) in enumerate(
        zip(lists.tolist(), clicked.tolist(), boards.tolist(), strict=True), first
    ):
        query, shown = (
            f"query {board}",
            [f"doc-{(board * 7919 + item * 104_729) % MILLION}" for item in items],
        )
        yield query.encode(), dumps(event("impression", query, id=f"p{number}", shown=shown))
        yield query.encode(), dumps(event("click", query, impression=f"p{number}", entity=shown[place]))


def long_tail(rng, searches, queries):
    """Every query comes once, and the other searches follow Zipf's law."""
    boards = np.append(np.arange(queries), rng.choice(queries, searches - queries, p=zipf(queries)))
    return click_records(rng, worlds.displayed_lists(rng, 20, searches, 10), rng.permutation(boards))


def file_to_rankings(rng):
    seconds = []
    for queries in (QUERIES, 1):
        with scratch() as folder, open(path := f"{folder}/clicks.jsonl", "wb") as file:  # noqa: PTH123
            file.writelines(value + b"\n" for _, value in long_tail(rng, MILLION, queries))
            file.flush()
            seconds.append(ours("rank", path, "--format", "json").seconds)
    return f"{seconds[0]:.1f} s, {seconds[0] / seconds[1]:.1f} times one board"


async def all_published(broker, prefix, records):
    async with live.running(f"kafka://{broker.address}/{prefix}") as (log, _):
        producer = held_back(broker.address, f"{prefix}.events", records)
        with Stopwatch() as watch:
            producer.commit_transaction()
            await live.published(log, len(records))
    return watch.seconds


def output(rng, broker):
    """What the broker keeps on disk, once all the traffic is published."""
    records = list(long_tail(rng, 36_500, QUERIES))
    asyncio.run(all_published(broker, "tail", records))
    kept = sum(
        segment.stat().st_size
        for topic in set(Topic) - {Topic.EVENTS}
        for segment in (broker.folder / "data").glob(f"tail.{topic}-*/*.log")
    )
    return f"{kept / 1e6:.1f} MB for {sum(len(value) for _, value in records) / 1e6:.1f} MB"


def one_more_click(rng, clicks=1_600_000, more=9):
    pages = worlds.displayed_lists(rng, 20, 300, 10)
    lists = pages[rng.integers(len(pages), size=clicks + more)]
    records = [value for _, value in click_records(rng, lists, np.zeros(len(lists), int))]
    fold, seconds = folded(records[: 2 * clicks]), []
    fold.board("query 0").standings()
    for start in range(2 * clicks, len(records), 2):
        with Stopwatch() as watch:
            fold.apply(records[start : start + 2])
            fold.board("query 0").standings().published()
        seconds.append(watch.seconds)
    return f"{np.median(seconds) * 1000:.0f} ms"


def rerank_times(rng):
    """Through the blocking client, with 80 candidates that the board knows and 20 that it does not."""
    lists, candidates = worlds.displayed_lists(rng, 200, 5_000, 10), [f"e{n}" for n in range(120, 220)]
    with scratch() as folder, serving("run", "--log", f"{folder}/log.db") as site:
        for name, url in (("a log", f"{folder}/log.db"), ("a gateway", site.url)):
            with Client(url) as client:
                client.send(worlds.click_events(lists, lists.argmin(1)), wait=True)
                micros = []
                for explore in (0, 1):
                    client.rerank("b", candidates, explore=explore)
                    started = time.perf_counter()
                    for _ in range(20_000):
                        client.rerank("b", candidates, explore=explore)
                    micros.append((time.perf_counter() - started) * 50)
            measured = "{:.0f} µs; {:.0f} µs with `explore`".format(*micros)
            yield f"`rerank` of 100 candidates, by a client of {name}", measured, "100 µs"


def closed_loop(users, engine, seed, queries=200, items=20):
    """Clicks a search under each policy; then how a perfect newcomer fares under ours."""
    policies = {
        "engine": searchers.Engine,
        "Beta-Thompson": searchers.BetaThompson,
        "position-aware Beta-Thompson": partial(searchers.BetaThompson, users=users),
        "`explore=0`": partial(searchers.Streamrank, explore=0),
        "`explore=1`": searchers.Streamrank,
    }
    rng, found = np.random.default_rng(seed), []
    appeal = searchers.appeals(rng, queries, items, engine)
    for name, kind in policies.items():
        policy = kind(rng, queries, items + 1)
        found.append(f"{name} {searchers.searched(rng, policy, users, appeal, items, 1_000)[0]:.3f}")
    arrived = searchers.leads(searchers.searched(rng, policy, users, appeal, items + 1, 400)[1][-1], items)
    return f"{', '.join(found)}; newcomer in the top three of {arrived.sum()} of {queries} queries"


def closed_loops():
    kinds = {"position-biased": searchers.PositionBiased(), "cascade": searchers.Cascade()}
    for seed, (kind, engine) in enumerate(product(kinds, searchers.ENGINES), 900):
        work = f"Clicks a search over the first 1,000 of each query: {kind} users, a {engine} engine"
        yield work, closed_loop(kinds[kind], engine, seed), "more than the engine and Beta-Thompson"


def run():
    rng = np.random.default_rng()
    yield from closed_loops()
    yield from rerank_times(rng)
    yield (
        "A million clicks on 25,000 boards, file to rankings",
        file_to_rankings(rng),
        "12 s; twice one board",
    )
    yield "One more click on a board with 1.6 million on 300 distinct lists", one_more_click(rng), "50 ms"
    with Broker(heap="2g") as broker:
        yield "Output on Kafka for 10 MB of long-tail traffic", output(rng, broker), "24 MB"
        votes = list(vote_records(3 * MILLION, 10, 100_000, skewed=True))
        seconds = asyncio.run(all_published(broker, "boards", votes))
        yield (
            "3 million votes on 100,000 boards, until all are published on Kafka",
            f"{seconds:.0f} s",
            "25 s",
        )
