"""Whole processes that move events into and out of a log."""

import asyncio
from pathlib import Path

from tests.benchmarks import live
from tests.benchmarks.tools import ours, scratch, vote_records, write_csv
from tests.support.broker import Broker

MILLION = 1_000_000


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
                "400,000/s",
            )
            yield f"`import` of JSON Lines, {back_end}", rate("import", lines, "--log", url), "400,000/s"
            asyncio.run(publish(url))
            for command, target in (("replay", "300,000/s"), ("audit", "300,000/s"), ("export", "")):
                yield f"`{command}`, {back_end}", rate(command, "--log", url), target


def run():
    with scratch() as folder:
        yield from moving_logs(Path(folder))
