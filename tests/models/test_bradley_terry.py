from random import Random

import numpy as np
import orjson
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from streamrank import Board
from streamrank.engine.fold import Fold
from streamrank.messages import limits
from streamrank.models import newton, variances
from streamrank.models.base import POINTS_PER_LOGIT
from tests.benchmarks import accuracy
from tests.support import worlds
from tests.support.events import event, ranked, ratings, settings, vote
from tests.support.traffic import folded, rankings_of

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


@pytest.mark.parametrize("chosen", [{}, {"side_bias": True}])
def test_sampled_intervals_match_the_full_covariance_on_weakly_linked_leagues(monkeypatch, chosen):
    rng = np.random.default_rng(1)
    league = worlds.random_votes(rng, rng.normal(size=100), 4000)
    other = [each | {"a": "f" + each["a"], "b": "f" + each["b"]} for each in league]
    votes = league + other + [vote("e1", "fe2"), vote("fe3", "e4"), vote("x", "y", tags={"neutral": "true"})]
    dense = {entry.entity: entry for entry in ranked(votes, **chosen).entries}
    monkeypatch.setattr(variances, "DENSE_LIMIT", 10)
    monkeypatch.setattr(variances, "_ALWAYS_DENSE", 10)
    for entry in ranked(votes, **chosen).entries:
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


def test_many_votes_give_the_maximum_likelihood_scores():
    rng = np.random.default_rng(0)
    a, b, won = worlds.random_pairs(rng, rng.normal(size=20), 10_000)

    def loss(strengths):
        return np.logaddexp(0, np.where(won, -1, 1) * (strengths[a] - strengths[b])).sum()

    best = minimize(loss, np.zeros(20)).x
    expected = {str(n): 1500 + POINTS_PER_LOGIT * strength for n, strength in enumerate(best - best.mean())}
    votes = [
        vote(*pair, "ba"[outcome])
        for *pair, outcome in zip(a.tolist(), b.tolist(), won.tolist(), strict=True)
    ]
    assert ratings(ranked(votes)) == pytest.approx(expected, abs=5)


def test_side_bias_finds_what_playing_at_home_is_worth():
    rng = np.random.default_rng(0)
    strengths = rng.normal(size=30)
    home, away, _ = worlds.random_pairs(rng, strengths, 6_000)
    won = rng.random(len(home)) < expit(strengths[home] - strengths[away] + 100 / POINTS_PER_LOGIT)
    votes = [vote(int(a), int(b), "a" if wins else "b") for a, b, wins in zip(home, away, won, strict=True)]
    assert ranked(votes, side_bias=True).side_bias == pytest.approx(100, abs=15)


def test_a_half_life_predicts_drifting_teams_better_than_none():
    rng, matches = np.random.default_rng(0), []
    strengths = rng.normal(size=30)
    for year in range(1992, 2004):
        strengths += rng.normal(0, 0.4, 30)
        more = {"time": f"{year}-06-01T00:00:00Z", "tags": {"neutral": "TRUE"}}
        matches += [(year, match) for match in worlds.random_votes(rng, strengths, 500, **more)]
    assert accuracy.yearly_log_loss(matches, half_life_days=500) < accuracy.yearly_log_loss(matches) - 0.01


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


def test_now_is_the_latest_time_among_the_boards_own_votes():
    games = [vote("A", "B", time="1950-01-01T00:00:00Z")] * 3 + [vote("B", "A", time="1950-01-11T00:00:00Z")]
    expected = ratings(ranked([vote("A", "B", weight=1.5), vote("B", "A")]))
    assert ratings(ranked(games, half_life_days=10)) == expected
    fold, later = Fold(), [event("entity", entity="A"), vote("A", "B", board="other", time=20_000 * DAY)]
    records = list(map(orjson.dumps, [settings("*", half_life_days=10), *later, *games]))
    fold.apply(records, range(len(records)), [20_001 * DAY] * len(records))
    assert ratings(fold.board("b").standings().ranking()) == expected


def test_a_later_vote_ages_the_earlier_ones_of_a_board_that_was_ranked():
    board = Board("b", half_life_days=10)
    board.apply([vote("A", "B", time=1001 * DAY)] * 300)
    fresh = ratings(board.ranking())["A"]
    board.apply([vote("C", "D", time=1101 * DAY)])
    assert ratings(board.ranking())["A"] == ratings(ranked([vote("A", "B", weight=300 / 1024)]))["A"] < fresh


def test_a_share_of_the_win_counts_as_that_share():
    found = ratings(ranked([vote("A", "B", 0.75, weight=4000)]))
    assert found["A"] - found["B"] == pytest.approx(190.85, abs=1)
    for share, outcome in ((1, "a"), (0.0, "b"), (0.5, "tie")):
        assert ranked([vote("A", "B", share)]) == ranked([vote("A", "B", outcome)])


@pytest.mark.parametrize("size", [variances.DENSE_LIMIT, 350])
def test_one_more_entity_moves_the_others_no_more_than_its_vote(size):
    rng = np.random.default_rng(size)
    votes = worlds.random_votes(rng, rng.normal(size=size), 10 * size)
    before, after = ranked(votes), ranked([*votes, vote("e0", "new", "tie", weight=1e-6)])
    later = {entry.entity: entry for entry in after.entries}
    for entry in before.entries:
        assert later[entry.entity].rating == pytest.approx(entry.rating, abs=0.5)
        assert later[entry.entity].high - entry.rating == pytest.approx(entry.high - entry.rating, rel=0.06)


def test_an_ordering_of_strangers_moves_no_other_component():
    rng = np.random.default_rng(0)
    votes = worlds.random_votes(rng, 4 * rng.normal(size=600), 4_000)
    after = ranked([event("ordering", order=[["x"], ["y"]]), *votes])
    others = [(e.entity, e.rating, e.low) for e in after.entries if e.entity not in "xy"]
    assert others == [(e.entity, e.rating, e.low) for e in ranked(votes).entries]


def test_a_large_board_of_random_pairs_takes_few_rounds(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(newton, "MOST_ROUNDS", 5)
    assert ranked(worlds.random_votes(rng, rng.normal(size=200), 100_000)).converged


def test_boards_that_come_to_rest_at_different_times_rank_as_they_do_alone(monkeypatch):
    monkeypatch.setattr(newton, "_IDLE_WORK", 0)
    rng, boards = np.random.default_rng(0), {}
    for number, size in enumerate(rng.integers(4, 40, 12).tolist()):
        strengths, lists = 2 * rng.normal(size=size), worlds.displayed_lists(rng, size, 5 * size, 3)
        boards[f"v{number}"] = worlds.random_votes(rng, strengths, 5 * size, weight=4**number % 1000)
        boards[f"c{number}"] = list(worlds.click_events(lists, worlds.cascade_clicks(rng, strengths, lists)))
    records = [orjson.dumps(each | {"board": name}) for name, events in boards.items() for each in events]
    for name, ranking in rankings_of(folded(records)).items():
        assert ranking.entries == ranked(boards[name]).entries


def test_ladders_and_boards_with_features_rank_as_they_do_alone():
    rng = np.random.default_rng(0)
    designs = {
        "chain": worlds.chain(rng, rng.normal(0.2, 0.3, 20).cumsum(), 30),
        "baseline": worlds.with_baseline(rng, worlds.chain(rng, 0.3 * np.arange(20), 30), 10),
        "open games": worlds.with_random_pairs(rng, worlds.ladder(rng, 80, 4, 1_500), 100),
        "winners": worlds.matches(rng, 40, 3, 6, 1_000),
        "star": worlds.star(rng, 10, 10),
    }
    boards = {name: votes for name, (_, votes) in designs.items()}
    for name, votes in list(boards.items()):
        featured = (each | {"features": {"x": rng.normal(size=2).tolist()}} for each in boards["chain"][:200])
        boards[f"{name} with features"] = [*votes, *featured]
    records = [orjson.dumps(each | {"board": name}) for name, events in boards.items() for each in events]
    settings = orjson.dumps({"type": "settings", "board": "*", "settings": {"control": ["x"]}})
    for name, ranking in rankings_of(folded([settings, *records])).items():
        alone = ranked(boards[name], control=["x"])
        assert (ranking.entries, ranking.controls) == (alone.entries, alone.controls) and alone.entries


def test_a_weight_widens_intervals_as_its_judges_repeats_would():
    votes = [
        vote(*pair, "ab"[judge % 3 == 0], judge=f"j{judge}")
        for judge in range(9)
        for pair in ("AB", "BC", "CA" if judge % 2 else "AC")
    ]
    weighted, repeated = ranked([each | {"weight": 5} for each in votes]), ranked(votes * 5)
    assert [e.high for e in weighted.entries] == pytest.approx([e.high for e in repeated.entries], abs=1e-3)


def test_a_fit_converges_beside_the_largest_weights():
    random = Random(0)
    outcomes, weights = ["a", "tie"], [1, limits.WEIGHT]
    votes = [
        vote("hub", str(n), random.choice(outcomes), weight=random.choice(weights)) for n in range(3_000)
    ]
    assert ranked(votes, side_bias=True).converged


def test_heavy_weights_converge_and_a_fit_that_is_cut_short_says_so(monkeypatch):
    rng = np.random.default_rng(0)
    votes = worlds.random_votes(rng, 2 * rng.normal(size=500), 3_000, weight=1000)
    usual = ranked(votes)
    with monkeypatch.context() as patched:
        patched.setattr(newton, "_SETTLED", 1e-5)
        assert usual.converged and ratings(ranked(votes)) == pytest.approx(ratings(usual), abs=5)
    monkeypatch.setattr(newton, "MOST_ROUNDS", 3)
    assert not ranked(votes).converged
