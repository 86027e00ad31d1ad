"""Whole processes of `streamrank rank` on a million clicks."""

from pathlib import Path

import numpy as np

from streamrank.messages.jsonbytes import dumps
from tests.benchmarks.tools import ours, scratch, zipf
from tests.support import worlds

MILLION = 1_000_000
JSON = ("--format", "json")


def ranking_clicks(folder):
    rng, path = np.random.default_rng(), folder / "clicks.jsonl"
    for items, form, as_events in (
        (200, "impressions and clicks", worlds.click_events),
        (10_000, "choices", worlds.choice_events),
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


def ranking_skewed_traffic(folder):
    rng, path = np.random.default_rng(), folder / "traffic.jsonl"
    for work, count, boards, as_records, target in (
        ("1M clicks on 25,000 boards", MILLION, 25_000, _own_records, "12 s"),
        ("1M UBI records on 10,000 queries", MILLION // 2, 10_000, _ubi_records, ""),
    ):
        queries = rng.permutation(
            np.append(np.arange(boards), rng.choice(boards, count - boards, p=zipf(boards)))
        )
        lists = (rng.normal(size=(boards, 15))[queries] + rng.normal(size=(count, 15))).argsort(1)[:, :10]
        clicked = worlds.luce_clicks(rng, rng.normal(size=15), lists)
        with path.open("wb") as file:
            for number, (query, items, position) in enumerate(zip(queries, lists, clicked, strict=True)):
                shown = [f"e{item}" for item in items.tolist()]
                file.writelines(
                    dumps(each) + b"\n" for each in as_records(number, f"q{query}", shown, shown[position])
                )
        yield f"`rank`, {work}, skewed and interleaved", str(ours("rank", path, *JSON)), target


def _own_records(number, query, shown, clicked):
    yield {"type": "impression", "board": query, "id": f"i{number}", "shown": shown}
    yield {"type": "click", "board": query, "impression": f"i{number}", "entity": clicked}


def _ubi_records(number, query, shown, clicked):
    common = {
        "query_id": f"{number:036}",
        "client_id": f"u{number % 50_000}",
        "timestamp": "2024-05-01T10:00:00Z",
    }
    yield common | {"user_query": query, "query_response_hit_ids": shown}
    yield common | {"action_name": "click", "event_attributes": {"object": {"object_id": clicked}}}


def _query(rng, number):
    lists = (rng.normal(size=15) + rng.normal(size=(40, 15))).argsort(1)[:, :10]
    return worlds.click_events(lists, worlds.luce_clicks(rng, rng.normal(size=15), lists), f"q{number}")


def run():
    with scratch() as folder:
        yield from ranking_clicks(Path(folder))
        yield from ranking_skewed_traffic(Path(folder))
