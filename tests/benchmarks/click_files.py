"""Whole processes of `streamrank rank` on a million clicks."""

from pathlib import Path

import numpy as np

from streamrank.messages.jsonbytes import dumps
from tests.benchmarks.tools import ours, scratch
from tests.support import worlds

MILLION = 1_000_000
JSON = ("--format", "json")


def ranking_clicks(folder):
    rng, path = np.random.default_rng(), folder / "clicks.jsonl"
    for items, form, as_events in (
        (200, "impressions and clicks", worlds.click_events),
        (10_000, "choices", _picks),
        (10_000, "impressions and clicks", worlds.click_events),
        (200_000, "impressions and clicks", worlds.click_events),
    ):
        lists = worlds.displayed_lists(rng, items, MILLION, 10)
        events = as_events(lists, worlds.luce_clicks(rng, rng.normal(size=items), lists))
        path.write_bytes(b"\n".join(map(dumps, events)))
        work = f"`rank`, 1M clicks on lists of ten from {items:,} items, as {form}"
        yield work, str(ours("rank", path, *JSON)), "10 s"
    path.write_bytes(
        b"\n".join(dumps(event) for query in range(MILLION // 40) for event in _query(rng, query))
    )
    yield (
        "`rank`, 1M clicks on 25,000 boards of 15 items",
        str(ours("rank", path, *JSON)),
        "12 s, and twice one board",
    )


def _query(rng, number):
    lists = (rng.normal(size=15) + rng.normal(size=(40, 15))).argsort(1)[:, :10]
    return worlds.click_events(lists, worlds.luce_clicks(rng, rng.normal(size=15), lists), f"q{number}")


def _picks(lists, clicked):
    for items, position in zip(lists.tolist(), clicked.tolist(), strict=True):
        shown = [f"e{item}" for item in items]
        yield {"type": "choice", "board": "b", "shown": shown, "chosen": [shown[position]]}


def run():
    with scratch() as folder:
        yield from ranking_clicks(Path(folder))
