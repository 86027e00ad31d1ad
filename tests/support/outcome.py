"""Judges what a processor published against a replay, without the product's own audit."""

import orjson
import pytest

from streamrank.messages import codec
from streamrank.processor.lanes import LANES


def assert_tables_match(rankings, ratings, replayed):
    """`rankings` and `ratings` hold each key's last value, and `replayed` each board's whole Ranking."""
    expected, rows = {}, {}
    for board, ranking in replayed.items():
        whole = orjson.loads(codec.encode(ranking))
        expected[board.encode()] = whole | {"entries": whole["entries"][: ranking.settings.published_entries]}
        rows |= {orjson.dumps([board, entry["entity"]]): entry for entry in whole["entries"]}
    assert {key: orjson.loads(value) for key, value in rankings.items()} == expected
    assert ratings.keys() == rows.keys()
    for key, entry in rows.items():
        row = orjson.loads(ratings[key])
        for name in ("rating", "low", "high", "comparisons", "component", "name"):
            if row.get(name) != entry.get(name):
                assert row.get(name) == pytest.approx(entry.get(name), abs=0.05), (key, name)


async def drain(owner, now=0):
    """Lets a partition's owner publish and propose until it has nothing left to do."""
    while lanes := [n for n in LANES if owner.has_news(n) or owner.proposer.has_work(n, now)]:
        await owner.publish(lanes[0])
        await owner.propose(now, lanes[0])
