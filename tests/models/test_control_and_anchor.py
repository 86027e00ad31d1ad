"""`control` against an independent logistic regression, and the scale under `anchor`."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from streamrank.models import variances
from streamrank.models.base import POINTS_PER_LOGIT
from tests.support.events import ranked, ratings, vote
from tests.support.worlds import chain, random_pairs, random_votes


def test_control_agrees_with_a_logistic_regression():
    rng, size, count = np.random.default_rng(0), 12, 12_000
    strengths, verbosity = rng.normal(0, 0.6, size), rng.uniform(200, 1_200, size)
    a, b, _ = random_pairs(rng, strengths, count)
    lengths = rng.normal(verbosity[[a, b]], 200).round()
    won = rng.random(count) < expit(strengths[a] - strengths[b] + 0.002 * (lengths[0] - lengths[1]))
    columns = np.column_stack([np.eye(size)[a] - np.eye(size)[b], (lengths[0] - lengths[1]) / 1_000])
    signed = columns * np.where(won, 1, -1)[:, None]
    *fitted, slope = minimize(
        lambda x: (-log_expit(signed @ x).sum(), -expit(-signed @ x) @ signed), np.zeros(size + 1), jac=True
    ).x

    rows = zip(a.tolist(), b.tolist(), won.tolist(), lengths.T.tolist(), strict=True)
    votes = [
        vote(f"e{a}", f"e{b}", "a" if won else "b", features={"length": both}) for a, b, won, both in rows
    ]
    ranking = ranked(votes, control=["length"])
    expected = {f"e{n}": 1500 + POINTS_PER_LOGIT * (x - np.mean(fitted)) for n, x in enumerate(fitted)}
    assert ratings(ranking) == pytest.approx(expected, abs=3)
    assert ranking.controls["length"] == pytest.approx(POINTS_PER_LOGIT * slope / 1_000, rel=0.01)
    assert ratings(ranked(votes)) != pytest.approx(expected, abs=50)


def with_features(rng, votes):
    """They go with the entities, which makes the strengths less certain."""
    usual = rng.normal(0, 8, (1_000, 2))
    for each in votes:
        sides = usual[[int(each["a"][1:]), int(each["b"][1:])]] + rng.normal(size=(2, 2))
        yield each | {"features": dict(zip("xy", sides.T.tolist(), strict=True))}


def test_sampled_variances_allow_for_the_features(monkeypatch):
    rng = np.random.default_rng(0)
    votes = list(with_features(rng, random_votes(rng, rng.normal(size=80), 3_000)))

    def widths(**settings):
        entries = sorted(ranked(votes, **settings).entries, key=lambda entry: entry.entity)
        return np.array([entry.high - entry.low for entry in entries])

    exact, free = widths(control=["x", "y"]), widths()
    monkeypatch.setattr(variances, "DENSE_LIMIT", 0)
    sampled = widths(control=["x", "y"])
    assert np.mean(exact / free) > 1.08 and 0 < np.mean(abs(sampled / exact - 1)) < 0.025


def test_features_on_some_votes_leave_another_component_as_it_was():
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=10)
    some = list(with_features(rng, random_votes(rng, strengths, 200))) + random_votes(rng, strengths, 200)
    other = [each | {side: each[side].upper() for side in "ab"} for each in random_votes(rng, strengths, 300)]
    together = ratings(ranked(some + other, control=["x", "y"]))
    assert together == ratings(ranked(some, control=["x", "y"])) | ratings(ranked(other))


@pytest.mark.parametrize("settings", [{"control": ["x", "y"]}, {"side_bias": True}])
def test_effects_that_are_nil_do_not_shorten_a_chain(settings):
    rng = np.random.default_rng(0)
    _, votes = chain(rng, 0.4 * np.arange(30), 200)
    for number, each in enumerate(votes):
        if number % 2:
            each |= {"a": each["b"], "b": each["a"], "outcome": "b" if each["outcome"] == "a" else "a"}
        each |= {"judge": f"j{rng.integers(60)}", "features": {"x": rng.normal(size=2).tolist()}}
    plain, controlled = (np.ptp(list(ratings(ranked(votes, **each)).values())) for each in ({}, settings))
    assert controlled == pytest.approx(plain, rel=0.02)


def test_newcomers_do_not_move_an_anchored_scale():
    rng = np.random.default_rng(0)
    strengths = np.append(rng.normal(0, 0.5, 20), np.full(5, 2.5))
    old = random_votes(rng, strengths[:20], 20_000)
    new = [each for each in random_votes(rng, strengths, 3_000) if max(int(each[s][1:]) for s in "ab") >= 20]

    def moved(**settings):
        before, after = ratings(ranked(old, **settings)), ratings(ranked(old + new, **settings))
        return np.mean([after[name] - rating for name, rating in before.items()])

    assert moved() < -60 and abs(moved(anchor={"e0": 1200})) < 3


def test_intervals_are_relative_to_the_anchor():
    covered, widths = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        strengths = rng.normal(0, 0.7, 15)
        votes = random_votes(rng, strengths, 1_500)
        entries = {entry.entity: entry for entry in ranked(votes, anchor={"e0": 1200}).entries}
        anchor = entries.pop("e0")
        assert (anchor.low, anchor.rating, anchor.high) == (1200, 1200, 1200)
        truth = 1200 + POINTS_PER_LOGIT * (strengths - strengths[0])
        covered += [entry.low <= truth[int(name[1:])] <= entry.high for name, entry in entries.items()]
        free = {entry.entity: entry.high - entry.low for entry in ranked(votes).entries}
        widths += [(entry.high - entry.low) / free[name] for name, entry in entries.items()]
    assert 0.91 < np.mean(covered) < 0.99 and 1.3 < np.mean(widths) < 1.6
