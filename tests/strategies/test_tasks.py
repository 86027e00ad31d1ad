"""Every strategy asks on a task that both entities answered, and keeps to a focus."""

from collections import Counter
from itertools import pairwise
from random import Random

import pytest

from streamrank import Board
from streamrank.simulation import instances
from streamrank.simulation.judges import Steady
from tests.benchmarks.evaluation import established, placing
from tests.strategies.driving import Panel, reliable, reply
from tests.strategies.test_conformance import REASONS, every, over
from tests.support.events import event, settings
from tests.support.studies import responses


def asked(panel, rounds, batch=10):
    requests = []
    for _ in range(rounds):
        requests += (new := panel.board.propose(batch))
        panel.send(list(map(panel.judges.answer, new)))
    return requests


@every
def test_a_request_has_a_task_that_all_its_entities_answered(settings):
    judges, random = instances.homo(8, 1, noise=0.1), Random(1)
    answered = {f"t{n}": random.sample(judges.truth[:-1], 4) for n in range(6)}
    panel = Panel(judges, **settings)
    panel.send(responses(answered | {"unanswered": [], "lonely": judges.truth[-1:]}))
    requests = asked(panel, 25)
    assert len(requests) >= 25
    assert all(len(each.shown) > 1 and set(each.shown) <= set(answered[each.task]) for each in requests)
    ranking = panel.ranking()
    assert "share no task" in ranking.note and not ranking.settled
    panel.restart()
    assert panel.ranking() == ranking


@over([{"strategy": name} for name in ("adaptive", "random", "ucb1", "similar", "ailon", "merge")])
def test_tasks_are_used_evenly(settings):
    judges = instances.homo(12, 0, noise=0.2)
    panel = Panel(judges, **settings)
    panel.send(responses({f"t{n}": judges.truth for n in range(6)}))
    uses = Counter(request.task for request in asked(panel, 30))
    assert len(uses) == 6 and max(uses.values()) <= 1.15 * min(uses.values()) + 2


def test_a_pair_meets_on_every_task_before_it_repeats_one():
    panel = Panel(judges := reliable(2))
    panel.send(responses({f"t{n}": judges.truth for n in range(20)}))
    assert len({request.task for request in asked(panel, 5, batch=4)}) == 20


@pytest.mark.parametrize("strategy", ["certify", "merge", "ailon"])
def test_an_order_is_settled_through_neighbours_that_share_a_task(strategy):
    panel = Panel(judges := reliable(5, seed=3), strategy=strategy)
    panel.send(responses({f"t{n}": pair for n, pair in enumerate(pairwise(judges.truth))}))
    panel.ask(most=3_000, batch=10)
    ranking = panel.ranking()
    assert (ranking.reason, panel.order()) == (REASONS[strategy], judges.truth)
    panel.restart()
    assert panel.ranking() == ranking


@pytest.mark.parametrize("strategy", REASONS)
def test_a_gap_is_never_settled_until_a_task_bridges_it(strategy):
    panel = Panel(judges := Steady(list("CABD"), 1, 1), strategy=strategy)
    panel.send(responses({"one": "CAD", "other": "CBD"}))
    assert panel.ask(most=400) == 400
    ranking = panel.ranking()
    assert not ranking.settled and "'A' and 'B'" in ranking.note and "cannot be settled" in ranking.note
    panel.send(responses({"one": "B"}))
    panel.ask(most=20_000)
    ranking = panel.ranking()
    assert (ranking.reason, ranking.note, panel.order()) == (REASONS[strategy], None, judges.truth)


def test_a_retired_task_loses_its_requests_and_can_come_back():
    board = Board("b", budget=100)
    board.apply(responses({"old": "ABC", "new": "ABC"}))
    assert {request.task for request in board.propose(6)} == {"old", "new"}
    board.apply([event("task", task="old", retired=True), event("response", task="old", entity="D", text="")])
    board.propose(6)
    assert {request.task for request in board.state.requests.snapshot()} == {"new"}
    board.apply([event("task", task="old", retired=False), event("task", task="new", retired=True)])
    requests = board.propose(12)
    assert {request.task for request in requests} == {"old"}
    assert any("D" in request.shown for request in requests)


def test_requests_from_before_the_tasks_are_closed():
    board = Board("b")
    board.apply([event("entity", entity=name) for name in "AB"])
    assert board.propose(1)[0].task is None
    board.apply([event("task", task="t", text="?")])
    assert board.propose(1) == [] == board.state.requests.snapshot()
    assert "share no task" in board.ranking().note


@pytest.mark.parametrize("task_tags", [["task"], ["prompt_id"]])
def test_an_answer_takes_its_task_and_lengths_from_its_request(task_tags):
    board = Board("b", views={"code": {"kind": "code"}}, control=["length"], task_tags=task_tags)
    board.apply([event("task", task="t", text="?", tags={"kind": "code"})])
    board.apply([event("response", task="t", entity=name, text=name) for name in ("A", "BBBB")])
    [request] = board.propose()
    answer = reply(request, "a", judge="ann", tags={"mood": "fine"})
    board.apply([answer, answer, reply(request, "a", judge="bob")])
    assert [entry.comparisons for entry in board.ranking(view="code").entries] == [2, 2]
    first, second = map(len, request.shown)
    assert board.state.evidence.observations().features.tolist() == [[first - second]] * 2


def test_an_id_cannot_be_found_from_the_names_and_the_count_of_events():
    def first_id(text):
        board = Board("b")
        board.apply([*responses({"t": "AB"}), event("task", task="hidden", text=text)])
        return board.propose()[0].id

    assert first_id("one") != first_id("other")


@every
def test_every_request_has_an_entity_in_focus(settings):
    judges = instances.homo(9, 2, noise=0.1)
    focus = judges.truth[3:5]
    requests = asked(Panel(judges, focus=focus, **settings), 12)
    assert len(requests) >= 12 and all(set(focus) & set(request.shown) for request in requests)


def test_a_large_board_keeps_to_its_focus_and_tasks():
    judges = instances.normal(300, 0)
    answered = {"left": judges.truth[::2], "right": judges.truth[1::2]}
    panel = Panel(judges, focus=judges.truth[150:152])
    panel.send(responses(answered))
    requests = asked(panel, 10)
    assert len(requests) == 100 and all(set(each.shown) <= set(answered[each.task]) for each in requests)
    assert min(sum(name in each.shown for each in requests) for name in judges.truth[150:152]) >= 40


def test_a_focus_waits_for_its_entity():
    board = Board("b")
    board.apply([event("entity", entity=name) for name in "ABC"])
    board.propose(3)
    board.apply([settings(focus=["new"])])
    assert board.propose(3) == [] == board.state.requests.snapshot()
    assert "`focus`" in board.ranking().note
    board.apply([event("entity", entity="new")])
    assert [request.shown.count("new") for request in board.propose(3)] == [1, 1, 1]


@pytest.mark.parametrize("strength", [-1.0, 0.7])
def test_a_newcomer_is_placed_within_220_votes(strength):
    assert placing(*established(0, 30, 6_000), strength, seed=0, batch=10) <= 220
