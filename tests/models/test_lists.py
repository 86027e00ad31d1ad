import math
from random import Random

import numpy as np
import pytest

from streamrank import Board
from streamrank.models import newton, pairs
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
    monkeypatch.setattr(pairs, "_WHOLE_FROM", math.inf)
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


def clicks_on(rng, strengths, lists):
    return list(worlds.click_events(lists, worlds.luce_clicks(rng, strengths, lists)))


def several_picks(rng, strengths, lists):
    """Each entity is picked or not on its own."""
    picked = rng.logistic(size=lists.shape) < strengths[lists] - np.log(np.arange(1, lists.shape[1] + 1)) + 1
    names = np.char.add("e", lists.astype(str))
    return [
        event("choice", shown=n.tolist(), chosen=n[p].tolist()) for n, p in zip(names, picked, strict=True)
    ]


def as_pairs_and_whole(monkeypatch, events, **chosen):
    rankings = []
    for whole_from in (math.inf, 0):
        monkeypatch.setattr(pairs, "_WHOLE_FROM", whole_from)
        board = Board("b", **chosen)
        board.apply(events)
        found = pairs.Pairs(board.state.evidence.votes, has_lists=True, every_pick=False)
        assert (found.broken is None) == (whole_from == 0)
        rankings.append(board.ranking())
    return rankings


def assert_alike(one, other):
    """To within a fraction of each interval."""
    others = {entry.entity: entry for entry in other.entries}
    for entry in one.entries:
        same, width = others[entry.entity], entry.high - entry.low
        assert (same.comparisons, same.component) == (entry.comparisons, entry.component)
        assert same.rating == pytest.approx(entry.rating, abs=width / 4)
        assert same.high - same.low == pytest.approx(width, rel=0.3)


@pytest.mark.parametrize("users", [clicks_on, several_picks])
@pytest.mark.parametrize(("size", "spread"), [(100, 1), (1500, 1), (400, 3.5)])
def test_picks_fitted_whole_agree_with_pairs_and_both_cover_the_truth(monkeypatch, users, size, spread):
    rng = np.random.default_rng(size)
    strengths = spread * rng.normal(size=size)
    events = users(rng, strengths, worlds.displayed_lists(rng, size, 8_000, 10))
    broken, whole = as_pairs_and_whole(monkeypatch, events)
    assert worlds.tau(whole, strengths) > worlds.tau(broken, strengths) - 0.005
    assert whole.position_effects == pytest.approx(broken.position_effects, abs=30)
    assert np.mean(list(ratings(whole).values())) == pytest.approx(1500, abs=1e-4)
    assert 0.88 < worlds.coverage(broken, strengths) <= 1
    assert 0.88 < worlds.coverage(whole, strengths) < 0.99


def test_whole_picks_share_a_board_with_every_other_kind_of_vote(monkeypatch):
    rng = np.random.default_rng(1)
    strengths = rng.normal(size=60)
    lists = worlds.displayed_lists(rng, 30, 3_000, 6)
    events = [
        *(each | {"time": 1} for each in several_picks(rng, -strengths, lists)),
        *clicks_on(rng, strengths, lists),
        *(each | {"request": str(n)} for n, each in enumerate(several_picks(rng, strengths, 30 + lists))),
        *worlds.random_votes(rng, strengths[:30], 2_000),
        event("ordering", order=[["e1"], ["e2", "apart"]], time=10**12),
        event("impression", id="unclicked", shown=["alone", "e1"]),
        event("retraction", event="i0"),
    ]
    events.insert(3_000, vote("e1", "e2", time=10**12))
    broken, whole = as_pairs_and_whole(monkeypatch, events, side_bias=True, half_life_days=1)
    assert_alike(broken, whole)
    assert (whole.components, whole.unjoined_clicks) == (3, 1)
    assert whole.side_bias == pytest.approx(broken.side_bias, abs=3)


def test_whole_picks_in_a_fixed_order_stay_in_doubt(monkeypatch):
    rng = np.random.default_rng(2)
    events = clicks_on(rng, rng.normal(size=8), np.tile(np.arange(8), (5_000, 1)))
    broken, whole = as_pairs_and_whole(monkeypatch, events)
    assert_alike(broken, whole)
    assert min(entry.high - entry.low for entry in whole.entries) > 200


def test_whole_picks_that_all_answer_requests_have_no_position_effects(monkeypatch):
    rng = np.random.default_rng(3)
    picks = several_picks(rng, rng.normal(size=40), worlds.displayed_lists(rng, 40, 2_000, 5, shuffle=99))
    broken, whole = as_pairs_and_whole(monkeypatch, [e | {"request": str(n)} for n, e in enumerate(picks)])
    assert_alike(broken, whole)
    assert whole.position_effects is broken.position_effects is None


def test_a_click_joins_an_impression_that_comes_after_a_ranking():
    board = Board("b")
    board.apply([vote("A", "B", "tie"), click("C")])
    assert board.ranking().unjoined_clicks == 1
    board.apply([SHOWN])
    assert (board.ranking().unjoined_clicks, board.ranking().entries[0].entity) == (0, "C")


@pytest.mark.parametrize("whole_from", [math.inf, 0])
def test_a_fit_of_widely_spread_entities_comes_to_rest(monkeypatch, whole_from):
    rng = np.random.default_rng(4)
    events = clicks_on(rng, 3 * rng.normal(size=150), worlds.displayed_lists(rng, 150, 20_000, 10))
    monkeypatch.setattr(pairs, "_WHOLE_FROM", whole_from)
    usual = ratings(ranked(events))
    monkeypatch.setattr(newton, "_MAX_STEPS", 60)
    assert ratings(ranked(events)) == pytest.approx(usual, abs=3)
