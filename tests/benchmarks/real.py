"""Whether the default answers are right: on public data, and where the model's assumptions are broken."""

import csv
import gzip
from collections import defaultdict

import numpy as np
from scipy.stats import spearmanr

from streamrank.files.labels import read_labels
from streamrank.files.options import ReadOptions
from streamrank.insight.evaluation import evaluate
from tests.benchmarks import accuracy
from tests.benchmarks.tools import SHARED
from tests.support import worlds
from tests.support.events import ranked, ratings, vote
from tests.support.traffic import folded

SEEDS = range(200, 208)
DESIGNS = {
    "Ladder of 50, opponents within 5 places": lambda rng: worlds.ladder(rng, 50, 5, 2_500),
    "Ladder of 100, within 10 places": lambda rng: worlds.ladder(rng, 100, 10, 5_000),
    "Ladder of 2,000, within 100 places": lambda rng: worlds.ladder(rng, 2_000, 100, 60_000),
    "The same with 6,000 games between random pairs": lambda rng: worlds.with_random_pairs(
        rng, worlds.ladder(rng, 2_000, 100, 60_000), 6_000
    ),
    "Matchmaking by Elo, 500 players, the last 100 of 400 rounds": lambda rng: worlds.matchmaking(
        rng, 500, 400, 100
    ),
    "The same, the last 30 rounds": lambda rng: worlds.matchmaking(rng, 500, 400, 30),
    "The same among 50, the last 100 rounds": lambda rng: worlds.matchmaking(rng, 50, 400, 100),
    "The same among 50, the last 30 rounds": lambda rng: worlds.matchmaking(rng, 50, 400, 30),
    "Winners of four, within 10 places of 100": lambda rng: worlds.matches(rng, 100, 4, 10, 4_000),
    "Four leagues of 25, with 60 games between each two": lambda rng: worlds.leagues(rng, 4, 25, 8_000, 60),
    "50 rising versions, each against the last 100 times": lambda rng: worlds.chain(
        rng, 0.3 * np.arange(50), 100
    ),
    "The same, and each against the first 5 times": lambda rng: worlds.with_baseline(
        rng, worlds.chain(rng, 0.3 * np.arange(50), 100), 5
    ),
    "Only against the last, with steps a third as large": lambda rng: worlds.chain(
        rng, 0.1 * np.arange(50), 100
    ),
    "50 versions, each 0.1 ± 0.3 logits above the last": lambda rng: worlds.chain(
        rng, rng.normal(0.1, 0.3, 50).cumsum(), 100
    ),
    "A flat chain of 50 versions, 20 games each": lambda rng: worlds.chain(rng, rng.normal(0, 0.5, 50), 20),
    "A star of 50, 30 games each": lambda rng: worlds.star(rng, 50, 30),
    "Random pairs, 1,000 votes on 100": lambda rng: (
        s := rng.normal(0, 2, 100),
        worlds.random_votes(rng, s, 1_000),
    ),
    "Independent votes, 39% ties": lambda rng: worlds.with_ties(rng, 60, 4_000),
}


def recovery(design, seeds):
    """Spearman's correlation with the truth, and the intervals' coverage."""
    found = []
    for seed in seeds:
        strengths, votes = design(np.random.default_rng(seed))
        ranking = ranked(votes)
        found.append((worlds.spearman(ranking, strengths), worlds.coverage(ranking, strengths)))
    return np.mean(found, axis=0)


def agreement(votes, unit, seeds):
    """The share of entities whose ratings from two halves agree within their combined intervals."""
    units, agreed = sorted({unit(each) for each in votes}), []
    for seed in seeds:
        first = {units[n] for n in np.random.default_rng(seed).permutation(len(units))[: len(units) // 2]}
        halves = [ranked([each for each in votes if (unit(each) in first) == side]) for side in (True, False)]
        one, other = ({entry.entity: entry for entry in half.entries} for half in halves)
        both = [(one[name], other[name]) for name in one if name in other]
        gaps = np.array([a.rating - b.rating for a, b in both])
        agreed += list(
            abs(gaps - gaps.mean()) <= [np.hypot(a.high - a.rating, b.high - b.rating) for a, b in both]
        )
    return np.mean(agreed)


def england(folder, rate=lambda votes: ratings(ranked(votes))):
    """Spearman's correlation of each club's rating with its mean tier, the top tier highest."""
    with (folder / "england" / "four-tiers-2010-2012.csv").open(encoding="utf-8") as lines:
        rows, tiers = list(csv.DictReader(lines)), defaultdict(list)
    for row in rows:
        for side in "ab":
            tiers[row[side]].append(-int(row["tier"]))
    found = rate([vote(row["a"], row["b"], row["winner"]) for row in rows])
    return spearmanr([np.mean(tiers[club]) for club in found], list(found.values())).statistic


def by_evalica(votes):
    import evalica

    winners = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    columns = zip(*((each["a"], each["b"], winners[each["outcome"]]) for each in votes), strict=True)
    return evalica.bradley_terry(*map(list, columns)).scores.to_dict()


def clara(folder):
    """Its test file holds the last quarter of each query's pages, as `evaluate` holds them out."""
    parts = (folder / "clara2" / f"{part}.jsonl.gz" for part in ("train", "test"))
    fold = folded([line for part in parts for line in gzip.decompress(part.read_bytes()).splitlines()])
    labels = read_labels(folder / "clara2" / "labels.tsv.gz", fold.names(), ReadOptions())
    return evaluate([fold.board(name) for name in fold.names()], labels=labels)


def run():
    for name, design in DESIGNS.items():
        yield name, "Spearman {:.3f}; intervals cover {:.0%}".format(*recovery(design, SEEDS)), ""
    large = recovery(lambda rng: worlds.ladder(rng, 50_000, 2_500, 1_000_000), SEEDS[:1])
    yield (
        "Ladder of 50,000, within 2,500 places",
        "Spearman {:.3f}; intervals cover {:.0%}".format(*large),
        "",
    )
    for users, cascade in (("Luce users", False), ("users who scan down and stop", True)):
        tau, rate, covered = np.mean([accuracy.clicks(seed, cascade) for seed in SEEDS], axis=0)
        measured = f"tau {tau:.3f} (click-through rate {rate:.3f}); intervals cover {covered:.0%}"
        yield f"100,000 lists of 8 from 200 items in a poor order, {users}", measured, ""
    covered = np.mean([accuracy.clicks(seed, True, 20_000, 20)[2] for seed in SEEDS])
    yield (
        "20,000 lists of 8 from 20 items, users who scan down and stop",
        f"intervals cover {covered:.0%}",
        "",
    )
    if (folder := SHARED / "data").is_dir():
        others = (
            england(folder, by_evalica),
            england(folder, lambda votes: ratings(ranked(votes, model="elo"))),
        )
        measured = "Spearman {:.3f} with the tier; evalica {:.3f}; Elo {:.3f}".format(
            england(folder), *others
        )
        yield "English football, four tiers", measured, "0.9"
        for score in clara(folder):
            yield f"CLARA 2, {score.method}", f"NDCG@5 {score.ndcg:.3f}; log loss {score.log_loss:.4f}", ""
        votes = accuracy.llmfao(folder / "llmfao" / "crowd-comparisons.csv")
        untagged = [each | {"tags": None} for each in votes]
        for name, some, unit in (
            ("prompt", votes, lambda each: each["tags"]["prompt"]),
            (
                "prompt, taking the votes for independent",
                [each | {"judge": None, "tags": {"p": each["tags"]["prompt"]}} for each in votes],
                lambda each: each["tags"]["p"],
            ),
            ("judge, without the prompt column", untagged, lambda each: each["judge"]),
            ("judge, with it: both halves have the same prompts", votes, lambda each: each["judge"]),
        ):
            yield f"LLMFAO split in two by {name}", f"{agreement(some, unit, range(200, 240)):.1%} agree", ""
