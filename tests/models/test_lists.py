from random import Random

import numpy as np
import pytest

from streamrank import Board
from streamrank.models import pairs
from streamrank.models.problem import POINTS_PER_LOGIT
from tests.support import worlds
from tests.support.events import event, ranked, ratings, settings, vote

SHOWN = event("impression", id="i", shown=["A", "B", "C"])


def click(entity, impression="i", **more):
    return event("click", impression=impression, entity=entity, **more)


@pytest.mark.parametrize("model", ["bradley-terry", "elo"])
def test_a_click_joins_its_impression_whichever_comes_first(model):
    choice = ranked([event("choice", shown=SHOWN["shown"], chosen=["C"])], model=model)
    assert choice.entries[0].entity == "C"
    assert ranked([click("C"), SHOWN], model=model).entries == choice.entries
    assert ranked([SHOWN, click("C")], model=model).entries == choice.entries


def test_a_click_counts_once_for_each_impression_and_entity():
    assert (
        ranked([SHOWN, click("B", id="1"), click("B", id="2"), click("B")]).entries
        == ranked([SHOWN, click("B")]).entries
    )


def test_several_clicks_all_beat_the_rest():
    assert ranked([SHOWN, click("B"), click("C")]).entries[-1].entity == "A"


@pytest.mark.parametrize("clicked", ["", "ABC"])
def test_no_click_or_a_click_on_everything_says_nothing(clicked):
    assert set(ratings(ranked([SHOWN, *map(click, clicked)])).values()) == {1500}


def test_a_click_that_joins_nothing_is_reported_and_makes_no_entity():
    strays = [click("Z"), click("A", "never"), click("A", "a vote"), click("Y")]
    votes = [SHOWN, vote("A", "Y", id="a vote")]
    assert ranked(votes + strays).entries == ranked(votes).entries
    assert (ranked(votes + strays).unjoined_clicks, ranked(strays).unjoined_clicks) == (4, 4)


def test_position_effects_are_fitted_jointly():
    rng = np.random.default_rng(3)
    strengths = rng.normal(size=50)
    lists = worlds.displayed_lists(rng, 50, 20_000, 8, shuffle=0.5)
    events = list(worlds.click_events(lists, worlds.luce_clicks(rng, strengths, lists)))
    Random(0).shuffle(events)
    ranking = ranked(events)
    assert worlds.tau(ranking, strengths) > 0.9
    assert worlds.coverage(ranking, strengths) > 0.85
    assert np.array(ranking.position_effects) / POINTS_PER_LOGIT == pytest.approx(
        -1.5 * np.log(range(1, 9)), abs=0.3
    )


def test_a_fixed_display_order_leans_on_the_curve_and_stays_in_doubt():
    picks = [event("choice", shown=["A", "B"], chosen=[name]) for name in "AAAB" * 500]
    default, steep = ranked(picks), ranked(picks, position_curve=[1, 0.1])
    assert (default.entries[0].entity, steep.entries[0].entity) == ("A", "B")
    assert default.entries[0].low < default.entries[1].high


def test_a_requests_display_order_is_taken_to_be_random():
    picks = [event("choice", shown=["A", "B"], chosen=[name], request=name) for name in "AB"]
    assert ratings(ranked(picks)) == {"A": 1500, "B": 1500}


def test_intervals_from_orderings_allow_for_their_pairs_being_dependent():
    shares = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        strengths = rng.normal(size=60)
        lists = worlds.displayed_lists(rng, 60, 300, 8)
        orders = np.take_along_axis(lists, (-strengths[lists] - rng.gumbel(size=lists.shape)).argsort(1), 1)
        events = [event("ordering", order=[[f"e{item}"] for item in order]) for order in orders]
        shares.append(worlds.coverage(ranked(events), strengths))
    assert 0.9 <= np.mean(shares) <= 0.99


def test_long_lists_are_thinned_to_linear_cost_and_rank_alike(monkeypatch):
    rng = np.random.default_rng(0)
    strengths, events = rng.normal(size=200), []
    for number in range(60):
        order = [f"e{item}" for item in (-strengths - rng.gumbel(size=200)).argsort()]
        shown = rng.permutation(order).tolist()
        events += [event("ordering", order=[[name] for name in order])]
        events += [event("choice", shown=shown, chosen=order[:80], request=str(number))]
    whole, board = ranked(events), Board("b")
    monkeypatch.setattr(pairs, "_ALL_PAIRS_UP_TO", 0)
    board.apply(events)
    assert len(pairs.Pairs(board.state.evidence.votes, has_lists=True).rows) <= 12 * 200 * len(events)
    assert ratings(board.ranking()) == pytest.approx(ratings(whole), abs=50)
    assert worlds.tau(board.ranking(), strengths) > worlds.tau(whole, strengths) - 0.01


def test_a_board_of_clicks_asks_nothing_until_a_strategy_is_set():
    board = Board("b")
    board.apply([SHOWN, click("A"), settings(published_entries=5)])
    assert board.propose(3) == []
    board.apply([settings(strategy="adaptive")])
    assert len(board.propose(3)) == 3
