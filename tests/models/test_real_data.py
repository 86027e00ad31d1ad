"""The default answers on public data; and on made-up data of the same shapes, which runs everywhere."""

import numpy as np
import orjson
import pytest
from scipy.special import expit

from streamrank import Board
from streamrank.insight.evaluation import evaluate
from streamrank.insight.explain import explain
from streamrank.models import ladders
from streamrank.models.base import POINTS_PER_LOGIT
from tests.benchmarks import accuracy, real
from tests.support import worlds
from tests.support.events import event, ranked, ratings, vote
from tests.support.traffic import folded


@pytest.mark.parametrize(
    "design",
    [
        lambda rng: worlds.ladder(rng, 60, 5, 3_000),
        lambda rng: worlds.ladder(rng, 1_000, 60, 30_000),
        lambda rng: worlds.chain(rng, 0.3 * np.arange(50), 100),
        lambda rng: worlds.leagues(rng, 4, 25, 8_000, 120),
        lambda rng: worlds.matchmaking(rng, 300, 300, 100),
        lambda rng: worlds.with_baseline(rng, worlds.chain(rng, 0.3 * np.arange(50), 100), 5),
        lambda rng: worlds.with_baseline(rng, worlds.chain(rng, 0.2 * np.arange(30), 50), 50),
        lambda rng: worlds.with_random_pairs(rng, worlds.ladder(rng, 500, 15, 10_000), 1_000),
        lambda rng: worlds.matches(rng, 100, 4, 10, 4_000),
    ],
    ids=[
        "ladder",
        "large ladder",
        "chain",
        "leagues",
        "matchmaking",
        "baseline",
        "busy baseline",
        "open games",
        "winners",
    ],
)
def test_opponents_of_like_strength_do_not_flatten_the_scale(design):
    spearman, covered = real.recovery(design, range(4))
    assert spearman >= 0.97 and covered >= 0.85


@pytest.mark.parametrize(("size", "kept"), [(50, 100), (50, 30), (200, 15)])
def test_intervals_allow_for_a_matchmaker_among_few_players_or_in_a_short_log(size, kept):
    spearman, covered = real.recovery(lambda rng: worlds.matchmaking(rng, size, 400, kept), range(8))
    assert spearman >= 0.97 and covered >= 0.85


def test_a_chain_of_exact_win_rates_keeps_its_length():
    votes = [
        vote(n + 1, n, outcome, weight=games) for n in range(19) for outcome, games in (("a", 60), ("b", 40))
    ]
    found = list(ratings(ranked(votes)).values())
    assert found[0] - found[-1] == pytest.approx(19 * np.log(1.5) * POINTS_PER_LOGIT, rel=0.04)


def test_a_chain_of_single_wins_is_in_order():
    assert list(ratings(ranked([vote(n, n + 1) for n in range(300)]))) == list(map(str, range(301)))


@pytest.mark.parametrize("votes", [1_400, 2_000, 4_000, 6_000])
def test_sparse_random_pairs_are_not_taken_for_a_ladder(monkeypatch, votes):
    monkeypatch.delattr(ladders, "_Blend")
    rng = np.random.default_rng(votes)
    assert ranked(worlds.random_votes(rng, rng.normal(size=2_000), votes)).error is None


def test_versions_that_build_on_each_other_are_not_taken_for_flat():
    def wandering(rng):
        return worlds.chain(rng, rng.normal(0, 0.3, 50).cumsum(), 100)

    assert real.recovery(wandering, range(40))[1] >= 0.85


def test_results_shown_with_their_neighbours_are_no_ladder(monkeypatch):
    monkeypatch.delattr(ladders, "_Blend")
    rng = np.random.default_rng(0)
    lists = rng.integers(0, 290, (5_000, 1)) + (np.arange(10) + rng.normal(0, 2, (5_000, 10))).argsort(1)
    events = worlds.click_events(lists, worlds.luce_clicks(rng, rng.normal(size=300), lists))
    assert ranked(list(events)).error is None


def test_a_flat_chain_does_not_drift():
    spearman, covered = real.recovery(lambda rng: worlds.chain(rng, rng.normal(0, 0.5, 50), 20), range(16))
    assert spearman >= 0.65 and covered >= 0.9


def test_ties_do_not_widen_the_intervals():
    assert 0.92 <= real.recovery(lambda rng: worlds.with_ties(rng, 60, 4_000), range(8))[1] <= 0.985


def grouped_votes(rng, deviation):
    """Votes on 40 entities in 12 groups, in each of which every entity has a strength of its own."""
    own = (strengths := rng.normal(0, 0.7, 40)) + rng.normal(0, deviation, (12, 40))
    return strengths, [(f"g{n}", each) for n in range(12) for each in worlds.random_votes(rng, own[n], 500)]


@pytest.mark.parametrize("deviation", [0, 0.7])
@pytest.mark.parametrize("mark", [lambda name: {"tags": {"prompt": name}}, lambda name: {"judge": name}])
def test_halves_agree_within_their_intervals_when_votes_err_together(deviation, mark):
    votes = [
        each | mark(name) | {"in": name}
        for name, each in grouped_votes(np.random.default_rng(0), deviation)[1]
    ]
    assert 0.91 <= real.agreement(votes, lambda each: each["in"], range(8)) <= 0.99


def test_tasks_move_no_rating_and_an_empty_list_of_task_tags_ignores_them():
    votes = grouped_votes(np.random.default_rng(1), 0.7)[1]
    tagged, plain = (
        [each | {"tags": {"prompt": name}} for name, each in votes],
        ranked([each for _, each in votes]),
    )
    assert ratings(ranked(tagged)) == ratings(plain)
    assert ranked(tagged).doubt > 1.5 * plain.doubt
    assert ranked(tagged, task_tags=[]).entries == plain.entries


def test_explain_is_as_unsure_as_the_intervals():
    board = Board("b")
    board.apply([each | {"judge": name} for name, each in grouped_votes(np.random.default_rng(2), 0.7)[1]])
    one, other = board.ranking().entries[15:26:10]
    errors = (one.rating - other.rating) / np.hypot(one.high - one.rating, other.high - other.rating) * 1.96
    chance = explain(board.state, one.entity, other.entity).chance_a_is_better
    assert chance == pytest.approx(expit(1.7 * errors), abs=0.02)


def test_rare_queries_keep_a_good_engines_order():
    rng, pages, labels = np.random.default_rng(0), [], {}
    for query in map(str, range(300)):
        relevance = rng.normal(size=10)
        shown = (-relevance - 0.6 * rng.normal(size=10)).argsort()
        labels |= {(query, str(item)): int(np.clip(2 + value, 0, 4)) for item, value in enumerate(relevance)}
        for _ in range(4):
            picked = worlds.luce_clicks(rng, 0.6 * relevance, shown[None], decay=1)[: rng.random() < 0.3]
            pages.append(
                event("choice", query, shown=list(map(str, shown)), chosen=list(map(str, shown[picked])))
            )
    fold = folded(list(map(orjson.dumps, pages)))
    ours, displayed, _ = evaluate([fold.board(name) for name in fold.names()], labels=labels)
    assert ours.ndcg >= displayed.ndcg - 0.02


def test_english_clubs_follow_their_tiers(shared_data):
    assert real.england(shared_data) >= 0.9


def test_real_search_clicks_keep_the_quality_of_the_order_displayed(shared_data):
    ours, displayed, rate = real.clara(shared_data)
    # Without the order displayed as a prior, the log loss is 1.374.
    assert ours.log_loss <= min(1.374, displayed.log_loss, rate.log_loss)
    assert ours.ndcg >= displayed.ndcg - 0.02


def test_halves_of_the_crowds_votes_agree_within_their_intervals(shared_data):
    votes = accuracy.llmfao(shared_data / "llmfao" / "crowd-comparisons.csv")
    assert 0.92 <= real.agreement(votes, lambda each: each["tags"]["prompt"], range(10)) <= 0.985
    by_judge = [each | {"tags": None} for each in votes]
    assert 0.92 <= real.agreement(by_judge, lambda each: each["judge"], range(10)) <= 0.985
