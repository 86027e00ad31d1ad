from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamrank.tables.rerank import Reranked, Reranker, checked
from tests.support import searchers
from tests.support.events import event, ranked, vote

# a > b > c, and apart from them, x > y. Only an `entity` event names `listed`.
EVENTS = [*[vote("a", "b"), vote("b", "c"), vote("x", "y")] * 30, event("entity", entity="listed")]


def order(ranking, candidates, explore=0.0, seed=None):
    return Reranker(ranking).rerank(checked(candidates, explore, seed)).order


@pytest.mark.parametrize("model", ["bradley-terry", "elo"])
@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        ("c b a", "a b c"),
        ("new c other a", "new a other c"),
        ("y c x a", "x a y c"),
        ("c y listed a", "a y listed c"),
        ("c a c", "a c c"),
        ("", ""),
    ],
)
def test_each_component_is_sorted_within_its_places(model, candidates, expected):
    assert order(ranked(EVENTS, model=model), candidates.split()) == expected.split()


def test_without_evidence_the_order_given_stands_even_when_exploring():
    assert Reranker(None).rerank(checked(["z", "a"], 1, None)) == Reranked(["z", "a"], -1)
    unclicked = ranked([event("choice", shown=["p", "q", "r"], chosen=[])] * 5)
    assert order(unclicked, ["r", "q", "p"]) == order(unclicked, ["r", "q", "p"], 1) == ["r", "q", "p"]
    assert order(ranked([vote("p", "q", "tie")]), ["q", "p"]) == ["q", "p"]


def test_numbers_name_entities_and_come_back_as_numbers():
    assert order(ranked([vote(7, 8)]), iter([8, 9, 7])) == [7, 9, 8]


def test_an_order_that_a_strategy_fixed_beats_the_ratings():
    ranking = ranked(EVENTS[:2])
    fixed = [replace(entry, rank=4 - entry.rank) for entry in ranking.entries]
    assert order(replace(ranking, entries=fixed, order_fixed=True), ["a", "b", "c"], 5) == ["c", "b", "a"]


@pytest.mark.parametrize(
    "asked", [("abc", 0, None), ([None], 0, None), ([], -1, None), ([], np.nan, None), (["a"] * 10_001, 0, 0)]
)
def test_bad_arguments_are_named(asked):
    with pytest.raises(ValueError, match=r"candidates|explore"):
        checked(*asked)


@given(st.lists(st.sampled_from([*"abcxy", "listed", "new"])), st.floats(0, 10), st.integers(0, 2**70))
def test_any_order_is_of_the_candidates_and_a_seed_repeats_it(candidates, explore, seed):
    ranking = ranked(EVENTS[:3])
    found = order(ranking, candidates, explore, seed)
    assert Counter(found) == Counter(candidates)
    assert found == order(ranking, candidates, explore, seed)


def test_exploring_favours_the_uncertain_over_the_surely_bad():
    ranking = ranked([vote("good", "bad"), vote("good", "bad"), vote("bad", "good")] * 300)
    first = Counter(order(ranking, ["good", "bad", "new"], 1, seed)[0] for seed in range(500))
    assert first["good"] > 300
    assert first["new"] > 25
    assert first["bad"] < 5


@pytest.mark.parametrize("users", [searchers.PositionBiased(), searchers.Cascade()], ids=str)
def test_the_loop_earns_more_clicks_than_a_poor_engine(users):
    rng = np.random.default_rng(7)
    appeal, policy = searchers.appeals(rng, 4, 20, "poor"), searchers.Streamrank(rng, 4, 21)
    served, _ = searchers.searched(rng, policy, users, appeal, 20, 500, at_once=100)
    assert served > 1.05 * users.chances(appeal[:, :10]).sum(1).mean()


def test_a_newcomer_rises_from_where_nobody_looks():
    """Every result is shown, so the model soon holds the newcomer's last place against it."""
    rng, users = np.random.default_rng(8), searchers.Cascade(patience=0.6)
    appeal, policy = searchers.appeals(rng, 4, 20, "good"), searchers.Streamrank(rng, 4, 21)
    searchers.searched(rng, policy, users, appeal, 20, 1_000, page=21, at_once=250)
    _, rounds = searchers.searched(rng, policy, users, appeal, 21, 1_000, page=21, at_once=100)
    assert searchers.leads(rounds[-1], 20).all()
