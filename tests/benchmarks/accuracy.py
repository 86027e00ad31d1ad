"""How well the models recover a known truth, and how they do on public data."""

import csv
import math
from datetime import UTC, datetime

import numpy as np
from scipy.stats import kendalltau

from streamrank import Board
from streamrank.models.base import POINTS_PER_LOGIT
from tests.benchmarks.tools import SHARED
from tests.support import worlds
from tests.support.events import ranked, ratings, vote

SEEDS = range(100, 108)


def clicks(seed, cascade=False, count=100_000, items=200, spread=1):
    """Kendall's tau of the ranking and of click-through rate, and the intervals' coverage."""
    rng = np.random.default_rng(seed)
    strengths = spread * rng.normal(size=items)
    lists = worlds.displayed_lists(rng, items, count, 8, shuffle=0.5)
    clicked = (worlds.cascade_clicks if cascade else worlds.luce_clicks)(rng, strengths, lists)
    ranking = ranked(worlds.click_events(lists, clicked))
    hits = np.bincount(lists[clicked >= 0, clicked[clicked >= 0]], minlength=items)
    rate = hits / np.bincount(lists.ravel(), minlength=items).clip(1)
    return (
        worlds.tau(ranking, strengths),
        kendalltau(rate, strengths).statistic,
        worlds.coverage(ranking, strengths),
    )


def judges(seed, bad):
    """The share of pairs in the wrong order: with `weigh_judges`, from honest votes alone, and unweighted."""
    rng = np.random.default_rng(seed)
    strengths, honest, others = rng.normal(0, 1.5, 100), [], []
    for judge in range(50):
        factor = bad[judge % len(bad)] if bad and judge < 15 else 1
        votes = worlds.random_votes(rng, factor * strengths, 100, judge=f"j{judge}")
        (honest if factor == 1 else others).extend(votes)
    rankings = ranked(honest + others, weigh_judges=True), ranked(honest), ranked(honest + others)
    return [(1 - worlds.tau(ranking, strengths)) / 2 for ranking in rankings]


def llmfao(path):
    with path.open(encoding="utf-8") as lines:
        outcomes = {"left": "a", "right": "b", "tie": "tie"}
        return [
            vote(
                r["left"],
                r["right"],
                outcomes[r["winner"]],
                judge=r.get("worker"),
                tags={"prompt": r["prompt"]},
            )
            for r in csv.DictReader(lines)
        ]


def against_the_reference(folder):
    """Elo's largest difference from evalica's scores, and Kendall's tau of Bradley-Terry with evalica's."""
    votes = llmfao(folder / "llmfao" / "crowd-comparisons.csv")
    with (folder / "llmfao" / "llmfao-golden.csv").open(encoding="utf-8") as lines:
        golden = {(row["algorithm"], row["item"]): float(row["score"]) for row in csv.DictReader(lines)}
    fitted, elo = ratings(ranked(votes)), ratings(ranked(votes, model="elo", elo_k=4, initial_rating=1000))
    tau = kendalltau([golden["bradley_terry", name] for name in fitted], list(fitted.values())).statistic
    return max(abs(rating - golden["elo", name]) for name, rating in elo.items()), tau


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


def run():
    for count, items in ((4_000, 200), (40_000, 10_000)):
        covered = [
            np.mean([clicks(seed, False, count, items, spread)[2] for seed in SEEDS])
            for spread in (0.5, 1, 2, 4)
        ]
        work = f"95% intervals, {count:,} clicks on {items:,} items, spreads 0.5, 1, 2, 4"
        yield work, ", ".join(f"{share:.0%}" for share in covered), "90% to 98%"
    for kind, bad, target in (
        ("random", [0], "1.2x"),
        ("contrary", [-1], "1.2x"),
        ("honest too", [], "about 1x"),
    ):
        weighed, honest, unweighed = np.mean([judges(seed, bad) for seed in SEEDS], axis=0)
        measured = (
            f"error {weighed / honest:.3f}x that of the honest votes; unweighted {unweighed / honest:.2f}x"
        )
        yield f"`weigh_judges`, 15 of 50 judges {kind}", measured, target
    for entities, votes in ((100, 1_000), (1_000, 10_000), (10_000, 100_000)):
        shares = []
        for spread in (0.5, 1, 2, 4):
            rngs = [np.random.default_rng(seed) for seed in SEEDS]
            truths = [(rng, rng.normal(0, spread, entities)) for rng in rngs]
            shares.append(
                np.mean([worlds.coverage(ranked(worlds.random_votes(r, s, votes)), s) for r, s in truths])
            )
        work = f"95% intervals, {votes:,} random votes on {entities:,} entities, spreads 0.5, 1, 2, 4"
        yield work, ", ".join(f"{share:.0%}" for share in shares), "90% to 98%"
    if (SHARED / "data").is_dir():
        yield from public_data(SHARED / "data")


def public_data(folder):
    gap, tau = against_the_reference(folder)
    yield "LLMFAO crowd: Elo against evalica's scores", f"largest gap {gap:.6f}", "0.01"
    yield "LLMFAO crowd: Bradley-Terry against evalica's", f"tau {tau:.3f}", "0.97"
    matches = list(football(folder))
    sources = {
        name: llmfao(folder / "llmfao" / f"{name}-comparisons.csv") for name in ("gpt3-crowd", "crowd")
    }
    for name, votes in (sources | {"football": [match for _, match in matches]}).items():
        yield f"`side_bias`, {name}", f"{ranked(votes, side_bias=True).side_bias:+.0f} points", ""
    loss, k = min((yearly_log_loss(matches, model="elo", elo_k=k), k) for k in range(16, 65, 4))
    losses = ", ".join(f"{yearly_log_loss(matches, half_life_days=365 * years):.4f}" for years in (2, 4, 8))
    yield (
        "Football since 2000, log loss, half-lives of 2, 4, 8 years",
        losses,
        f"under {loss:.4f} (Elo, K {k})",
    )
    yield (
        "The same at 4 years, with `side_bias`",
        f"{yearly_log_loss(matches, half_life_days=1460, side_bias=True):.4f}",
        "",
    )
