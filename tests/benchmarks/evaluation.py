"""A study of language models: cheap judges beside people, newcomers, rings, and what the features cost."""

from functools import partial
from random import Random
from time import process_time

import numpy as np
from scipy.stats import kendalltau

from streamrank import Board
from streamrank.insight.judges import judge_reports
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.simulation import instances
from streamrank.simulation.judges import Logistic
from streamrank.simulation.resampled import Recording, Resampled
from streamrank.simulation.trial import score
from tests.benchmarks import accuracy
from tests.benchmarks.tools import SHARED
from tests.support import worlds
from tests.support.events import event, ranked, ratings, vote

SEEDS = range(300, 324)
MODELS = {"gpt3": {"advisory": True}, "gpt4": {"advisory": True}}
_HELD_OUT = 4_531


def llmfao(folder, pool=None):
    """The crowd's votes, or those of a model in its pool."""
    votes = accuracy.llmfao(folder / "llmfao" / f"{pool + '-' if pool else ''}crowd-comparisons.csv")
    return (
        [each | {"judge": pool, "tags": each["tags"] | {"pool": pool}} for each in votes] if pool else votes
    )


def board_of(events, **settings):
    board = Board("b", **settings)
    board.apply(events)
    return board


def useless(votes, seed):
    names = sorted({each[side] for each in votes for side in "ab"})
    other = dict(zip(names, Random(seed).sample(names, len(names)), strict=True))
    return [each | {"a": other[each["a"]], "b": other[each["b"]]} for each in votes]


def contrary(votes, seed):
    return [each | {"a": each["b"], "b": each["a"]} for each in votes]


def against_the_rest(crowd, count, hints, seeds):
    """The share of pairs that held-out votes order otherwise, and of intervals that agree with theirs."""
    found = []
    for seed in seeds:
        votes = Random(seed).sample(crowd, len(crowd))
        theirs = {entry.entity: entry for entry in ranked(votes[-_HELD_OUT:]).entries}
        introduced = [event("entity", entity=name) for name in theirs]
        ours = ranked(introduced + votes[:count] + hints(seed), pools=MODELS).entries
        mine, other = np.array([[(e.rating, e.high) for e in (own, theirs[own.entity])] for own in ours]).T[0]
        reach = [np.hypot(own.high - own.rating, (t := theirs[own.entity]).high - t.rating) for own in ours]
        gaps = mine - other
        found.append(((1 - kendalltau(mine, other).statistic) / 2, np.mean(abs(gaps - gaps.mean()) <= reach)))
    return np.mean(found, axis=0)


def spending(recording, hints, strategy, marks, seeds):
    """Pairs in the wrong order after each mark, when judges who answer as the crowd did take the requests."""
    found = []
    for seed in seeds:
        judges, answers = Resampled(recording, seed), 0
        board = board_of(judges.entities("b") + hints, pools=MODELS, strategy=strategy, seed=seed)
        for mark in marks:
            while requests := board.propose(min(25, mark - answers)):
                board.apply(list(map(judges.answer, requests)))
                answers += len(requests)
            found.append(score(board.ranking(), judges).wrong_pairs)
    return np.reshape(found, (-1, len(marks))).mean(0)


def placing(history, strengths, strength, seed, batch):
    """The votes that a newcomer takes to get within 50 points either way."""
    board = board_of([*history, event("entity", entity="new")], focus=["new"], seed=seed)
    judges, answers = Logistic(strengths | {"new": strength}, seed), 0
    while True:
        requests = board.propose(batch)
        assert all("new" in request.shown for request in requests)
        board.apply(list(map(judges.answer, requests)))
        answers += len(requests)
        [entry] = [each for each in board.ranking().entries if each.entity == "new"]
        if entry.high - entry.rating <= 50:
            return answers


def established(seed, count=50, votes=10_000):
    judges = instances.normal(count, seed, spread=1)
    random = Random(seed)
    pairs = (random.sample(judges.truth, 2) for _ in range(votes))
    return [vote(a, b, judges.outcome(a, b)) for a, b in pairs], dict(judges.strengths)


def ring(votes, target, seed, accounts=20, each=10):
    random, others = Random(seed), sorted({each[side] for each in votes for side in "ab"} - {target})
    boosts = []
    for account in range(accounts):
        for other in random.choices(others, k=each):
            sides = random.choice([(target, other, "a"), (other, target, "b")])
            boosts.append(vote(*sides, judge=f"ring-{account}"))
    return boosts


def favouring(votes):
    reports = judge_reports(board_of(votes).state)
    return {report.judge: report.flag for report in reports if "favours" in (report.flag or "")}


def _costs():
    """Processor time of a ranking of 100,000 votes with each feature, over that without any."""
    rng = np.random.default_rng()
    votes = worlds.random_votes(rng, rng.normal(size=100), 100_000)
    tagged = [{"tags": {"task": f"t{n % 500}"}} for n in range(len(votes))]
    texts = [event("task", task=f"t{n}", text="?") for n in range(500)]
    texts += [
        event("response", task=f"t{n}", entity=f"e{e}", text="!") for n in range(500) for e in range(20)
    ]
    # The winner's answer tends to be the longer.
    lengths = rng.integers(300, 2_000, (len(votes), 2))
    lengths[:, 0] += [200 if each["outcome"] == "a" else -200 for each in votes]
    kinds = {
        "Tasks (500)": (tagged, texts, {}, None),
        "An advisory pool": ([{"tags": {"pool": "gpt4"}}, {}] * 50_000, [], {"pools": MODELS}, None),
        "A control": (
            [{"features": {"length": each}} for each in lengths.tolist()],
            [],
            {"control": ["length"]},
            None,
        ),
        "A view": ([{"tags": {"kind": "x"}}, {}] * 50_000, [], {"views": {"x": {"kind": "x"}}}, "x"),
    }

    def timer(extras, first, settings, view):
        board = board_of(first + list(map(dict.__or__, votes, extras)), **settings)

        def seconds():
            board.apply([votes[0] | extras[0]])
            started = process_time()
            board.ranking(view=view)
            return process_time() - started

        return seconds

    without = timer([{}] * len(votes), [], {}, None)
    for name, kind in kinds.items():
        # In turns, because the machine's speed drifts.
        with_it = timer(*kind)
        plain, took = np.median([(without(), with_it()) for _ in range(21)], axis=0)
        measured = f"{took / plain:.1f} times a plain fit of {plain * 1000:.0f} ms"
        yield f"{name}, 100,000 votes on 100 entities", measured, "at most 3"


def _hints(crowd, cheap):
    cases = {
        "250 crowd votes": (250, lambda _: [], ""),
        "900 crowd votes": (900, lambda _: [], ""),
        "250 crowd votes and both models'": (250, lambda _: cheap, "as good as 900"),
        "250 crowd votes and useless pools": (250, partial(useless, cheap), "within 0.015 of 250"),
        "250 crowd votes and contrary pools": (250, partial(contrary, cheap), "within 0.015 of 250"),
        "900 crowd votes and useless pools": (900, partial(useless, cheap), "within 0.015 of 900"),
    }
    for name, (count, hints, target) in cases.items():
        measured = "{:.3f} of pairs differ from held-out votes; {:.1%} of intervals agree"
        yield f"LLMFAO, {name}", measured.format(*against_the_rest(crowd, count, hints, SEEDS)), target
    recording, marks = Recording(board_of(crowd).state.evidence), (250, 500, 1_000, 2_000)
    for strategy in ("random", "adaptive"):
        for name, hints in (("alone", []), ("with both models' votes", cheap)):
            wrong = ", ".join(
                f"{each:.3f}" for each in spending(recording, hints, strategy, marks, SEEDS[:12])
            )
            yield f"Resampled LLMFAO, `{strategy}` {name}", f"{wrong} wrong after 250 to 2,000 votes", ""


def _rings(crowd):
    order = list(ratings(ranked(crowd)))
    yield "LLMFAO's 124 workers", f"{len(favouring(crowd))} flagged as favouring a model", "few"
    for rank in (5, 20, 50):
        flags = [favouring(crowd + ring(crowd, order[rank - 1], seed)) for seed in SEEDS[:5]]
        caught = [sum(judge.startswith("ring-") for judge in each) for each in flags]
        others = np.mean(list(map(len, flags))) - np.mean(caught)
        measured = f"{np.mean(caught):.1f} of 20 flagged, and {others:.1f} real workers"
        yield f"Twenty accounts give rank {rank} ten wins each", measured, ""


def _newcomers():
    fields = {seed: established(seed) for seed in SEEDS[:12]}
    for where, strength in (
        ("within the field", lambda strengths, seed: Random(seed).choice(list(strengths.values()))),
        ("100 points above the best", lambda strengths, _: max(strengths.values()) + 100 / POINTS_PER_LOGIT),
    ):
        took = [placing(*field, strength(field[1], seed), seed, batch=10) for seed, field in fields.items()]
        measured = f"{np.mean(took):.0f} votes on average, {max(took)} at most"
        yield f"A newcomer {where} of 50, to 50 points either way", measured, "at most 220"


def run():
    if (folder := SHARED / "data").is_dir():
        crowd = llmfao(folder)
        yield from _hints(crowd, llmfao(folder, "gpt3") + llmfao(folder, "gpt4"))
        yield from _rings(crowd)
    yield from _newcomers()
    yield from _costs()
