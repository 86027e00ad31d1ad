"""Whole processes of the command line."""

import asyncio
import sys
from pathlib import Path

import numpy as np

from streamrank.messages.jsonbytes import dumps
from tests.benchmarks import live
from tests.benchmarks.tools import PEERS, ours, scratch, usage, vote_records, write_csv
from tests.support import worlds
from tests.support.broker import Broker

MILLION = 1_000_000
JSON = ("--format", "json")


def ranking_files(folder):
    ours("--help")
    yield "`--help`", str(ours("--help", runs=5)), "0.2 s"
    yield "`rank`, 200 votes", str(ours("rank", write_csv(folder / "small.csv", 200, 20), runs=5)), "1 s"
    targets = {1_000: "time 1x", 5_000: "time and memory 0.5x", 10_000: "time and memory 0.2x"}
    for entities, target in targets.items():
        path = write_csv(folder / "votes.csv", MILLION, entities)
        found = ours("rank", path, "--format", "csv", runs=3)
        peer = usage(sys.executable, PEERS / "evalica_rank.py", path, runs=3 if entities == 1000 else 1)
        ratios = f"time {found.seconds / peer.seconds:.2f}x, memory {found.megabytes / peer.megabytes:.2f}x"
        yield f"`rank`, 1M votes, {entities:,} entities", f"{found}; evalica {peer}; {ratios}", target
    path = write_csv(folder / "boards.csv", 500_000, 10, boards=50_000)
    yield "`rank`, 50,000 boards of ten votes", str(ours("rank", path, *JSON)), "15 s"
    path = write_csv(folder / "large.csv", 10 * MILLION, 100_000)
    yield "`rank`, 10M votes, 100,000 entities", str(ours("rank", path, *JSON)), "30 s, 2 GB"


def ranking_clicks(folder):
    rng, path = np.random.default_rng(), folder / "clicks.jsonl"
    for items, form, as_events, runs in (
        (200, "choices", _picks, 3),
        (200, "impressions and clicks", worlds.click_events, 3),
        (1_000, "impressions and clicks", worlds.click_events, 3),
        (10_000, "choices", _picks, 3),
        (10_000, "impressions and clicks", worlds.click_events, 3),
        (200_000, "impressions and clicks", worlds.click_events, 1),
    ):
        lists = worlds.displayed_lists(rng, items, MILLION, 10)
        events = as_events(lists, worlds.luce_clicks(rng, rng.normal(size=items), lists))
        path.write_bytes(b"\n".join(map(dumps, events)))
        work = f"`rank`, 1M clicks on lists of ten from {items:,} items, as {form}"
        yield work, str(ours("rank", path, *JSON, runs=runs)), "10 s"
    path.write_bytes(
        b"\n".join(dumps(event) for query in range(MILLION // 40) for event in _query(rng, query))
    )
    yield "`rank`, 1M clicks on 25,000 boards of 15 items", str(ours("rank", path, *JSON)), "10 s"


def _query(rng, number):
    lists = (rng.normal(size=15) + rng.normal(size=(40, 15))).argsort(1)[:, :10]
    return worlds.click_events(lists, worlds.luce_clicks(rng, rng.normal(size=15), lists), f"q{number}")


def _picks(lists, clicked):
    for items, position in zip(lists.tolist(), clicked.tolist(), strict=True):
        shown = [f"e{item}" for item in items]
        yield {"type": "choice", "board": "b", "shown": shown, "chosen": [shown[position]]}


def moving_logs(folder, count=3 * MILLION):
    table, lines = write_csv(folder / "votes.csv", count, 1000), folder / "votes.jsonl"
    lines.write_bytes(b"\n".join(value for _, value in vote_records(count, 1000)))

    async def publish(url):
        async with live.running(url) as (log, _):
            await live.published(log, count)

    def rate(*arguments):
        return f"{count / ours(*arguments).seconds:,.0f}/s"

    with Broker() as broker:
        for back_end, prefix in (("Kafka", f"kafka://{broker.address}/"), ("embedded", f"{folder}/")):
            url = f"{prefix}lines"
            yield (
                f"`import` of CSV, {back_end}",
                rate("import", table, "--log", f"{prefix}table"),
                "300,000/s",
            )
            yield f"`import` of JSON Lines, {back_end}", rate("import", lines, "--log", url), "300,000/s"
            asyncio.run(publish(url))
            for command, target in (("replay", "300,000/s"), ("audit", "300,000/s"), ("export", "")):
                yield f"`{command}`, {back_end}", rate(command, "--log", url), target


def run():
    with scratch() as folder:
        yield from ranking_files(Path(folder))
        yield from ranking_clicks(Path(folder))
        yield from moving_logs(Path(folder))
