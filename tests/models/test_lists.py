from random import Random

import numpy as np
import pytest

from streamrank import Board
from streamrank.models import contests, newton, variances
from streamrank.models.base import POINTS_PER_LOGIT
from tests.benchmarks import accuracy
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


@pytest.mark.parametrize("clicked", ["", "ZAM"])
def test_no_click_or_a_click_on_everything_leaves_the_order_displayed(clicked):
    shown = event("impression", id="i", shown=["Z", "A", "M"])
    ranking = ranked([shown, *map(click, clicked)])
    assert (list(ratings(ranking)), ranking.components) == (["Z", "A", "M"], 1)
    assert ratings(ranking) == ratings(ranked([shown]))


def test_results_that_nobody_clicked_keep_the_order_displayed():
    assert list(ratings(ranked([event("choice", shown=list("FEDCBA"), chosen=["F"])]))) == list("FEDCBA")


def test_the_order_displayed_fades_as_positions_vary():
    pages = [event("choice", shown=list(order), chosen=[]) for order in ("ABC", "BCA", "CAB")]
    assert set(ratings(ranked(pages)).values()) == {1500}


def test_a_good_result_shown_last_rises():
    pages = [event("choice", shown=list("ABCDEFGHIJ"), chosen=[name]) for name in "AAAABBCJJJJJ" * 3]
    assert ranked(pages).entries[0].entity == "J"


def test_a_weight_counts_on_orderings_and_choices():
    for kind in (
        lambda order: {"order": [[name] for name in order]},
        lambda order: {"shown": list("ABC"), "chosen": [order[0]]},
    ):
        name = "ordering" if "order" in kind("ABC") else "choice"
        heavy, light = event(name, **kind("CBA")), [event(name, **kind("ABC"))] * 2
        weighted, repeated = ranked([heavy | {"weight": 10}, *light]), ranked([heavy] * 10 + light)
        assert weighted.entries[0].entity == "C"
        assert ratings(weighted) == pytest.approx(ratings(repeated), abs=1e-4)


def conversion(entity, action, impression="i"):
    return event("conversion", impression=impression, entity=entity, action=action)


def test_a_conversion_implies_a_click_and_an_unknown_action_is_worth_one():
    clicked = ranked([SHOWN, click("B")]).entries
    assert ranked([conversion("B", "share"), SHOWN]).entries == clicked
    assert (
        ranked([SHOWN, conversion("B", "purchase"), click("B")], action_weights={"purchase": 1}).entries
        == clicked
    )


def test_a_bought_item_outranks_one_that_is_clicked_more():
    events = []
    for number in range(40):
        shown = ["A", "B", "C"] if number % 2 else ["B", "A", "C"]
        events.append(event("impression", id=number, shown=shown))
        events.append(conversion("B", "purchase", number) if number % 5 == 0 else click("A", number))
    assert ranked(events).entries[0].entity == "B"
    assert ranked(events, action_weights={"purchase": 1}).entries[0].entity == "A"


def test_a_purchase_beats_a_click_on_the_same_page():
    page = [event("impression", id="i", shown=["A", "B"]), click("A"), click("B")]
    assert ranked([*page, conversion("B", "purchase")]).entries[0].entity == "B"


@pytest.mark.parametrize("clicks", [8, 800])
@pytest.mark.parametrize("are_named", [True, False])
def test_one_user_cannot_outclick_forty(clicks, are_named):
    page = event("choice", shown=list("ABCDEFGHIJ"))
    crowd = [page | {"chosen": ["A"], "judge": f"u{n}" if are_named else None} for n in range(40)]
    assert ranked(crowd + [page | {"chosen": ["J"], "judge": "keen"}] * clicks).entries[0].entity == "A"


def test_a_lone_user_keeps_all_their_clicks():
    pages = [event("choice", shown=list("ABC"), chosen=[name]) for name in "CCCB" * 10]
    assert ratings(ranked([page | {"judge": "j"} for page in pages])) == ratings(ranked(pages))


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
    board = Board("b")
    board.apply(events)
    thinned, observations = board.ranking(), board.state.evidence.observations()
    assert len(contests.duels(observations).first) <= 24 * len(observations.entity)
    monkeypatch.setattr(contests, "_MOST_RIVALS", 200)
    whole = ranked(events)
    assert ratings(thinned) == pytest.approx(ratings(whole), abs=50)
    assert worlds.tau(thinned, strengths) > worlds.tau(whole, strengths) - 0.01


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


@pytest.mark.parametrize("users", [clicks_on, several_picks])
@pytest.mark.parametrize(("size", "spread"), [(100, 1), (1500, 1), (400, 3.5)])
def test_intervals_from_picks_cover_the_truth(users, size, spread):
    rng = np.random.default_rng(size)
    strengths = spread * rng.normal(size=size)
    ranking = ranked(users(rng, strengths, worlds.displayed_lists(rng, size, 8_000, 10)))
    assert np.mean(list(ratings(ranking).values())) == pytest.approx(1500, abs=1e-4)
    assert 0.88 < worlds.coverage(ranking, strengths) <= 0.99


def test_intervals_allow_for_users_who_scan_down_and_stop():
    assert np.mean([accuracy.clicks(seed, cascade=True, count=100_000)[2] for seed in range(2)]) >= 0.88


@pytest.mark.parametrize(("items", "count"), [(20, 20_000), (12, 3_000)])
@pytest.mark.parametrize(("cascade", "least"), [(True, 0.88), (False, 0.92)])
def test_intervals_hold_on_small_boards_whether_or_not_users_stop(items, count, cascade, least):
    assert least <= np.mean([accuracy.clicks(seed, cascade, count, items)[2] for seed in range(10)]) <= 0.985


def test_less_is_expected_of_an_order_that_keeps_changing():
    def gap(orders):
        found = ratings(ranked([event("choice", shown=list(order), chosen=[]) for order in orders]))
        return found["A"] - found["E"]

    assert 0 < gap(["ABCDE", "ACBDE", "ADCBE"]) < gap(["ABCDE"] * 3) / 2


def test_picks_share_a_board_with_every_other_kind_of_vote_whatever_the_linear_algebra(monkeypatch):
    rng = np.random.default_rng(1)
    strengths = rng.normal(size=60)
    lists = worlds.displayed_lists(rng, 30, 3_000, 6)
    events = [
        *(each | {"time": 1} for each in several_picks(rng, -strengths, lists)),
        *clicks_on(rng, strengths, lists),
        *(each | {"request": str(n)} for n, each in enumerate(several_picks(rng, strengths, 30 + lists))),
        *worlds.random_votes(rng, strengths[:30], 2_000),
        event("ordering", order=[["e1"], ["e2", "apart"]], time=10**12),
        event("impression", id="unclicked", shown=["shown", "e1"]),
        event("entity", entity="alone"),
        event("retraction", event="i0"),
    ]
    inverted = ranked(events, side_bias=True, half_life_days=1)
    monkeypatch.setattr(variances, "DENSE_LIMIT", 10)
    monkeypatch.setattr(variances, "_ALWAYS_DENSE", 10)
    sampled = ranked(events, side_bias=True, half_life_days=1)
    assert (sampled.components, sampled.unjoined_clicks, ratings(sampled)) == (3, 1, ratings(inverted))
    for one, other in zip(inverted.entries, sampled.entries, strict=True):
        assert one.high - one.low == pytest.approx(other.high - other.low, rel=0.15)


def test_many_picks_in_a_fixed_order_stay_in_doubt():
    rng = np.random.default_rng(2)
    ranking = ranked(clicks_on(rng, rng.normal(size=8), np.tile(np.arange(8), (5_000, 1))))
    assert min(entry.high - entry.low for entry in ranking.entries) > 200


def test_picks_that_all_answer_requests_have_no_position_effects():
    rng = np.random.default_rng(3)
    picks = several_picks(rng, rng.normal(size=40), worlds.displayed_lists(rng, 40, 200, 5, shuffle=99))
    assert ranked([pick | {"request": str(n)} for n, pick in enumerate(picks)]).position_effects is None


def test_a_requested_pick_out_of_two_is_a_comparison():
    picked = ranked([event("choice", shown=["A", "B"], chosen=["B"], request="r")])
    assert picked.entries == ranked([vote("A", "B", "b", request="r")]).entries


def test_a_click_joins_an_impression_that_comes_after_a_ranking():
    board = Board("b")
    board.apply([vote("A", "B", "tie"), click("C")])
    assert board.ranking().unjoined_clicks == 1
    board.apply([SHOWN])
    assert (board.ranking().unjoined_clicks, board.ranking().entries[0].entity) == (0, "C")


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_fit_of_widely_spread_entities_comes_to_rest(monkeypatch, is_fixed):
    rng = np.random.default_rng(4)
    lists = np.tile(np.arange(10), (20_000, 1)) if is_fixed else worlds.displayed_lists(rng, 150, 20_000, 10)
    events = clicks_on(rng, 3 * rng.normal(size=150), lists)
    usual = ranked(events)
    monkeypatch.setattr(newton, "_SETTLED", 1e-6)
    assert usual.converged and ratings(ranked(events)) == pytest.approx(ratings(usual), abs=3)
