"""Leagues and search clicks, from files through Kafka and a running worker to an audit."""

import csv
import gzip

import numpy as np
import orjson
import pytest
from scipy.stats import spearmanr

from streamrank.log import opened
from streamrank.tables import published
from tests.support import worlds
from tests.support.commands import Worker, streamrank
from tests.support.events import event
from tests.support.topics import until


@pytest.fixture(params=["public", "made up"])
def files(request, tmp_path):
    """A table of matches with their tier, and a file of result pages."""
    if request.param == "public":
        folder = request.getfixturevalue("shared_data")
        return folder / "england" / "four-tiers-2010-2012.csv", folder / "clara2" / "train.jsonl.gz"
    rng, matches, pages = np.random.default_rng(0), tmp_path / "matches.csv", tmp_path / "pages.jsonl.gz"
    games = worlds.leagues(rng, 4, 24, 4_000, 100)[1]
    rows = (f"{4 - int(each['a'][1:]) // 24},{each['a']},{each['b']},{each['outcome']}\n" for each in games)
    matches.write_text("tier,a,b,winner\n" + "".join(rows))
    shown = (
        event("choice", f"q{n % 100}", shown=list("JIHGFEDCBA"), chosen=["J"] * (n % 3 == 0))
        for n in range(150)
    )
    pages.write_bytes(gzip.compress(b"\n".join(map(orjson.dumps, shown))))
    return matches, pages


async def test_leagues_follow_their_tiers_and_queries_without_clicks_keep_their_order(kafka_url, files):
    matches, pages = files
    streamrank("import", matches, "--board", "clubs", "--log", kafka_url)
    streamrank("import", pages, "--log", kafka_url)
    queries = {}
    for page in map(orjson.loads, gzip.decompress(pages.read_bytes()).splitlines()):
        queries.setdefault(page["board"], set()).add(None if page["chosen"] else tuple(page["shown"]))
    with Worker(kafka_url):
        async with opened(kafka_url) as log:

            async def all_published():
                return len(await published.rankings(log)) > len(queries)

            await until(all_published)
            rankings = {ranking.board: ranking for ranking in await published.rankings(log)}
        assert "Audit passed" in streamrank("audit", "--log", kafka_url).stdout
    tiers = {row["a"]: int(row["tier"]) for row in csv.DictReader(matches.read_text("utf-8").splitlines())}
    assert (
        spearmanr([(entry.rank, tiers[entry.entity]) for entry in rankings["clubs"].entries]).statistic > 0.85
    )
    unclicked = {query: order for query, (order, *others) in queries.items() if order and not others}
    assert len(unclicked) > 20
    assert {query: tuple(e.entity for e in rankings[query].entries) for query in unclicked} == unclicked
