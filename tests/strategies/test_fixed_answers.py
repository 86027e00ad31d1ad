"""`merge` and `ailon`."""

from itertools import combinations, permutations
from math import ceil, comb, log

import pytest

from streamrank.simulation import instances
from streamrank.simulation.tournament import cost_ratio
from tests.strategies.driving import Panel, reliable, reply
from tests.support.events import event, ranked, vote


def contradicted(order, judges):
    return sum(not judges.chance(*pair) for pair in combinations(order, 2))


def answers_of(panel):
    return [answer for answer in panel.log if "request" in answer]


@pytest.mark.parametrize("list_size", [2, 3, 5, 50])
def test_merge_sorts_with_n_log_m_n_questions(list_size):
    panel = Panel(reliable(120), strategy="merge", list_size=list_size)
    assert panel.ask() <= 120 * ceil(log(120, list_size))
    assert panel.order() == panel.judges.truth
    assert (panel.ranking().reason, panel.ranking().contradictions) == ("finished", 0)


def test_merge_stops_at_the_top_k():
    panel = Panel(reliable(128), strategy="merge", top_k=3)
    assert panel.ask() < 2.2 * 128
    assert panel.order()[:3] == panel.judges.truth[:3]


def test_merge_takes_a_whole_ordering_as_an_answer():
    panel = Panel(reliable(6), strategy="merge", list_size=6)
    (request,) = panel.board.propose(10)
    panel.send([event("ordering", order=[[name] for name in panel.judges.truth], request=request.id)])
    assert (panel.ranking().reason, panel.order()) == ("finished", panel.judges.truth)


def test_merge_asks_again_when_nothing_is_chosen_and_takes_several_as_a_tie():
    panel = Panel(reliable(3), strategy="merge", list_size=3)
    for chosen, next_size in (([], 3), (panel.judges.truth, None)):
        (request,) = panel.board.propose(10)
        assert len(request.shown) == 3
        panel.send([event("choice", shown=request.shown, chosen=chosen, request=request.id)])
        assert panel.ranking().settled == (next_size is None)


@pytest.mark.parametrize("settings", [{"strategy": "merge", "list_size": 4}, {"strategy": "ailon"}])
def test_judges_who_contradict_themselves_cannot_stop_it_finishing(settings):
    panel = Panel(instances.homo(40, 0, noise=0.5), **settings)
    assert panel.ask(most=2000) < 2000
    assert panel.ranking().reason == "finished"


@pytest.mark.parametrize("strategy", ["merge", "ailon"])
def test_ties_finish_it_and_contradict_nothing(strategy):
    panel = Panel(reliable(9), strategy=strategy)
    while requests := panel.board.propose(50):
        panel.send([reply(request, "tie") for request in requests])
    assert (panel.ranking().reason, panel.ranking().contradictions) == ("finished", 0)


@pytest.mark.parametrize("seed", range(5))
def test_ailon_solves_a_tiny_board_exactly_from_votes_that_it_never_asked_for(seed):
    judges = instances.flipped(6, seed, noise=0.4)
    ranking = ranked([vote(*p, judges.outcome(*p)) for p in combinations(judges.truth, 2)], strategy="ailon")
    fewest = min(contradicted(order, judges) for order in permutations(judges.truth))
    assert contradicted([entry.entity for entry in ranking.entries], judges) == fewest
    assert (ranking.reason, ranking.contradictions) == ("finished", fewest)


def test_ailon_nears_the_best_order_from_a_few_pairs_each_asked_once():
    panel = Panel(instances.flipped(1000, 0), strategy="ailon")
    assert panel.ask(batch=10_000) <= 0.08 * comb(1000, 2)
    answers, order = answers_of(panel), panel.order()
    assert len({frozenset((answer["a"], answer["b"])) for answer in answers}) == len(answers)
    assert cost_ratio(order, panel.judges) <= 1.02
    place = {name: index for index, name in enumerate(order)}
    against = sum((place[each["a"]] < place[each["b"]]) != (each["outcome"] == "a") for each in answers)
    assert panel.ranking().contradictions == against


def test_a_smaller_epsilon_buys_ailon_a_better_order():
    rough, fine = (Panel(instances.flipped(150, 0, 0.25), strategy="ailon", epsilon=e) for e in (0.5, 0.03))
    assert rough.ask(batch=10_000) < fine.ask(batch=10_000)
    assert cost_ratio(fine.order(), fine.judges) < min(1.03, cost_ratio(rough.order(), rough.judges))


def test_ailon_finds_structure_even_in_chaos():
    panel = Panel(instances.flipped(150, 0, 0.5), strategy="ailon")
    panel.ask(batch=10_000)
    assert contradicted(panel.order(), panel.judges) < 0.47 * comb(150, 2)


@pytest.mark.parametrize("strategy", ["merge", "ailon"])
def test_a_large_board_of_ties_finishes_from_a_small_share_of_its_pairs(strategy):
    panel, asked = Panel(reliable(600), strategy=strategy), 0
    while requests := panel.board.propose(10_000):
        asked += len(requests)
        panel.send([reply(request, "tie") for request in requests])
    assert (panel.ranking().reason, panel.ranking().contradictions) == ("finished", 0)
    assert asked < comb(600, 2) / 5
