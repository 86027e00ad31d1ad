"""How well the models recover a known truth, and how they do on public data."""

import csv
import math
from datetime import UTC, datetime

import numpy as np
from scipy.stats import kendalltau

from streamrank import Board
from streamrank.models.problem import POINTS_PER_LOGIT
from tests.support import worlds
from tests.support.events import ranked, ratings, vote

SEEDS = range(100, 108)


def clicks(seed, cascade=False, count=100_000):
    """Kendall's tau of the ranking and of click-through rate, and the intervals' coverage."""
    rng = np.random.default_rng(seed)
    strengths = rng.normal(size=200)
    lists = worlds.displayed_lists(rng, 200, count, 8, shuffle=0.5)
    clicked = (worlds.cascade_clicks if cascade else worlds.luce_clicks)(rng, strengths, lists)
    ranking = ranked(worlds.click_events(lists, clicked))
    hits = np.bincount(lists[clicked >= 0, clicked[clicked >= 0]], minlength=200)
    rate = hits / np.bincount(lists.ravel())
    return (
        worlds.tau(ranking, strengths),
        kendalltau(rate, strengths).statistic,
        worlds.coverage(ranking, strengths),
    )


def judges(seed, bad):
    """The share of pairs in the wrong order with `weigh_judges`, from the honest votes alone, and unweighted."""
    rng = np.random.default_rng(seed)
    strengths, honest, others = rng.normal(0, 1.5, 100), [], []
    for judge in range(50):
        factor = bad[judge % len(bad)] if bad and judge < 15 else 1
        votes = worlds.random_votes(rng, factor * strengths, 100, judge=f"j{judge}")
        (honest if factor == 1 else others).extend(votes)
    rankings = ranked(honest + others, weigh_judges=True), ranked(honest), ranked(honest + others)
    return [(1 - worlds.tau(ranking, strengths)) / 2 for ranking in rankings]


def football(folder):
    """Each match as (year, event)."""
    with (folder / "football" / "results.csv").open(encoding="utf-8") as lines:
        rows = [row for row in csv.DictReader(lines) if row["home_score"].isdigit()]
    for row in rows:
        margin = int(row["home_score"]) - int(row["away_score"])
        outcome = "a" if margin > 0 else "b" if margin < 0 else "tie"
        more = {"time": f"{row['date']}T00:00:00Z", "tags": {"neutral": row["neutral"]}}
        yield int(row["date"][:4]), vote(row["home_team"], row["away_team"], outcome, **more)


def yearly_log_loss(matches, **settings):
    """Each year from 2000 on is predicted from all the years before. A draw is half a win."""
    board, losses = Board("b", **settings), []
    for year in sorted({year for year, _ in matches}):
        played = [match for each, match in matches if each == year]
        if year >= 2000:
            ranking = board.ranking()
            found = ratings(ranking)
            for match in played:
                gap = found.get(match["a"], 1500) - found.get(match["b"], 1500)
                gap += (ranking.side_bias or 0) * (match["tags"]["neutral"] != "TRUE")
                chance, score = (
                    1 / (1 + math.exp(-gap / POINTS_PER_LOGIT)),
                    {"a": 1, "b": 0, "tie": 0.5}[match["outcome"]],
                )
                losses.append(-score * math.log(chance) - (1 - score) * math.log(1 - chance))
        board.apply(played, append_time=datetime(year + 1, 1, 1, tzinfo=UTC))
    return np.mean(losses)
