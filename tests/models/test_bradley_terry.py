import numpy as np
import pytest

from streamrank.models import newton, variances
from tests.benchmarks import accuracy
from tests.support import worlds
from tests.support.events import ranked, ratings, vote

DAY = 86_400_000


@pytest.mark.parametrize("spread", [0.5, 1, 2, 4])
@pytest.mark.parametrize(("entities", "seeds"), [(100, 6), (1000, 1)])
def test_intervals_cover_the_truth_as_often_as_they_say(spread, entities, seeds):
    shares = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        strengths = rng.normal(0, spread, entities)
        shares.append(worlds.coverage(ranked(worlds.random_votes(rng, strengths, 20 * entities)), strengths))
    assert 0.90 <= np.mean(shares) <= 0.98


@pytest.mark.parametrize("settings", [{}, {"side_bias": True}])
def test_sampled_intervals_match_the_full_covariance_on_weakly_linked_leagues(monkeypatch, settings):
    rng = np.random.default_rng(1)
    league = worlds.random_votes(rng, rng.normal(size=100), 4000)
    other = [each | {"a": "f" + each["a"], "b": "f" + each["b"]} for each in league]
    votes = league + other + [vote("e1", "fe2"), vote("fe3", "e4"), vote("x", "y", tags={"neutral": "true"})]
    dense = {entry.entity: entry for entry in ranked(votes, **settings).entries}
    monkeypatch.setattr(variances, "DENSE_LIMIT", 10)
    monkeypatch.setattr(variances, "_ALWAYS_DENSE", 10)
    for entry in ranked(votes, **settings).entries:
        exact = dense[entry.entity]
        assert entry.rating == pytest.approx(exact.rating, abs=1e-5)
        assert entry.high - entry.low == pytest.approx(exact.high - exact.low, rel=0.25)


def test_a_fit_with_entities_far_from_the_field_comes_to_rest(monkeypatch):
    rng = np.random.default_rng(5)
    votes = worlds.random_votes(rng, 6 * rng.normal(size=200), 40_000)
    usual = ratings(ranked(votes))
    monkeypatch.setattr(newton, "_SETTLED", 1e-5)
    assert ratings(ranked(votes)) == pytest.approx(usual, abs=2)


def test_doubt_is_the_share_of_pairs_in_the_wrong_order():
    expected, found = [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        strengths = rng.normal(size=80)
        ranking = ranked(worlds.random_votes(rng, strengths, 1500))
        expected.append(ranking.doubt)
        found.append((1 - worlds.tau(ranking, strengths)) / 2)
    assert np.mean(expected) == pytest.approx(np.mean(found), rel=0.15)


def test_a_vote_one_half_life_old_counts_half():
    aged = ranked([vote("A", "B", time=1001 * DAY), vote("B", "A", time=1011 * DAY)], half_life_days=10)
    assert ratings(aged) == ratings(ranked([vote("A", "B", weight=0.5), vote("B", "A")]))


def test_the_crowds_votes_give_the_reference_scores(shared_data):
    ranking = ranked(accuracy.llmfao(shared_data / "llmfao" / "crowd-comparisons.csv"))
    assert ranking.events == sum(entry.comparisons for entry in ranking.entries) / 2 == 8931
    elo_gap, tau = accuracy.against_the_reference(shared_data)
    assert elo_gap < 0.01 and tau >= 0.97


def test_side_bias_finds_a_models_lean_and_home_advantage(shared_data):
    assert (
        120
        < ranked(
            accuracy.llmfao(shared_data / "llmfao" / "gpt3-crowd-comparisons.csv"), side_bias=True
        ).side_bias
        < 180
    )
    assert 70 < ranked([match for _, match in accuracy.football(shared_data)], side_bias=True).side_bias < 130


def test_a_half_life_predicts_football_better_than_elo(shared_data):
    matches = list(accuracy.football(shared_data))
    best_elo = min(accuracy.yearly_log_loss(matches, model="elo", elo_k=k) for k in (24, 36, 48))
    assert accuracy.yearly_log_loss(matches, half_life_days=2200) < best_elo
