"""What every strategy must do."""

import tracemalloc
from random import Random

import pytest

from streamrank import Board
from streamrank.simulation import instances
from streamrank.strategies import STRATEGIES
from tests.strategies.driving import Panel, pairs, reliable, reply
from tests.support.events import event, vote

VARIANTS = [{"strategy": name} for name in STRATEGIES if name != "none"] + [
    {"strategy": "adaptive", "top_k": 2},
    {"strategy": "adaptive", "list_size": 4},
    {"strategy": "certify", "top_k": 3},
    {"strategy": "certify", "tolerance": 0.1},
    {"strategy": "merge", "list_size": 3},
    {"strategy": "similar", "model": "elo"},
]
REASONS = {"certify": "proven", "iir": "proven", "ailon": "finished", "merge": "finished"}


def over(variants):
    return pytest.mark.parametrize("settings", variants, ids=lambda given: "-".join(map(str, given.values())))


every = over(VARIANTS)
settling = over([variant for variant in VARIANTS if variant["strategy"] in REASONS])


def messy_session(settings, seed):
    """Returns the panel, and its ranking at some lengths of the log."""
    random, judges = Random(seed), instances.homo(7, seed, noise=0.1)
    late, leaving = judges.truth[2], judges.truth[4]
    panel, held, rankings = Panel(judges, absent=[late], **settings), [], {}
    script = {
        5: [event("entity", entity=late)],
        9: [event("entity", entity=leaving, retired=True)],
        14: [event("retraction", event="unasked-3"), event("retraction", of_judge="rogue")],
        20: [event("entity", entity=leaving, retired=False)],
        24: [event("ordering", order=[judges.truth[:2], judges.truth[5:]])],
        25: [event("choice", shown=judges.truth[3:6], chosen=[])],
        26: [
            event("impression", id="i", shown=judges.truth[:3]),
            event("click", impression="i", entity=late),
        ],
    }
    for step in range(60):
        panel.send(script.get(step, []))
        limit = random.choice([1, 4, 30])
        requests = panel.board.propose(limit)
        active = set(panel.order()) if requests else set()
        assert len(requests) <= limit
        for request in requests:
            assert 2 <= len(set(request.shown)) == len(request.shown) <= settings.get("list_size", 2)
            assert active.issuperset(request.shown)
        held += requests
        random.shuffle(held)
        while len(held) > random.choice([0, 3]):
            request, luck = held.pop(), random.random()
            if luck < 0.15 and len(request.shown) == 2:
                panel.send([reply(request, "tie" if luck < 0.07 else "skip")])
            else:
                panel.send([judges.answer(request, "rogue" if luck > 0.95 else None)])
        if step % 3 == 0:
            panel.send([vote(*random.sample(panel.order(), 2), id=f"unasked-{step}")])
        if step % 12 == 0:
            rankings[len(panel.log)] = panel.ranking()
    if settings["strategy"] in REASONS:
        panel.send([judges.answer(request) for request in held])
        panel.ask()
    return panel, rankings | {len(panel.log): panel.ranking()}


@every
@pytest.mark.parametrize("seed", range(2))
def test_a_ranking_depends_on_the_log_alone(settings, seed):
    panel, rankings = messy_session(settings, seed)
    assert rankings[len(panel.log)].reason == REASONS.get(settings["strategy"])
    random, stepwise, done = Random(seed), Board("b", **settings), 0
    for length, live in rankings.items():
        at_once = Board("b", **settings)
        at_once.apply(panel.log[:length])
        assert at_once.ranking() == live
        while done < length:
            stepwise.apply(panel.log[done : (done := min(done + random.choice([1, 7, 200]), length))])
            stepwise.propose(2)
            stepwise.state.trim()
        assert stepwise.ranking() == live


@every
@pytest.mark.parametrize("budget", [0, 1, 9])
def test_the_budget_is_a_hard_cap(settings, budget):
    panel = Panel(instances.normal(20, 0), budget=budget, **settings)
    unanswered = panel.board.propose(1)
    panel.ask()
    panel.send([panel.judges.answer(request) for request in unanswered])
    panel.ask()
    assert panel.answers + len(unanswered) == budget
    panel.restart()
    assert (panel.ranking().reason, panel.board.propose(5)) == ("budget", [])


@settling
def test_it_finds_the_order_through_restarts_arrivals_and_retirements(settings):
    judges = reliable(8)
    panel, top_k = Panel(judges, absent=judges.truth[1:2], **settings), settings.get("top_k")

    def assert_settles_on(truth):
        while panel.ask(most=400):
            panel.restart()
        assert panel.ranking().reason == REASONS[settings["strategy"]]
        assert set(panel.order()[:top_k]) == set(truth[:top_k]) if top_k else panel.order() == truth

    panel.ask(most=5)
    panel.retire(judges.truth[0])
    assert_settles_on(judges.truth[2:])
    panel.send([event("entity", entity=judges.truth[1])])
    assert not panel.ranking().settled
    assert_settles_on(judges.truth[1:])
    panel.retire(judges.truth[0], retired=False)
    assert_settles_on(judges.truth)


@over([{"strategy": name} for name in REASONS])
def test_a_retirement_leaves_a_settled_order_settled(settings):
    panel = Panel(reliable(12), **settings)
    panel.ask()
    panel.retire(panel.judges.truth[6])
    assert panel.ranking().settled


@settling
def test_retracting_the_answers_unsettles_it(settings):
    panel = Panel(reliable(4), independent_repeats=True, **settings)
    panel.ask(judge=lambda: "only")
    assert panel.ranking().settled
    panel.send([event("retraction", of_judge="only")])
    assert not panel.ranking().settled
    assert panel.board.propose(1)


@settling
def test_skips_settle_nothing(settings):
    panel = Panel(reliable(2), **settings)
    for _ in range(60):
        panel.send([reply(panel.board.propose(1)[0], "skip")])
    assert not panel.ranking().settled


@every
def test_it_needs_two_entities(settings):
    board = Board("b", **settings)
    for name in ("x", "y"):
        assert (board.propose(3), board.ranking().settled) == ([], False)
        board.apply([event("entity", entity=name)])
    assert set(pairs(board.propose(3))) == {frozenset("xy")}


@every
def test_a_seed_repeats_its_requests(settings):
    logs = []
    for _ in range(2):
        panel = Panel(instances.normal(9, 0), seed=5, **settings)
        panel.ask(most=60, batch=6)
        logs.append(panel.log)
    assert logs[0] == logs[1]


varied = over([v for v in VARIANTS if v["strategy"] != "iir" and "list_size" not in v])


@varied
@pytest.mark.parametrize("seed", range(3))
def test_four_judges_get_four_pairs(settings, seed):
    board = Panel(reliable(8), seed=seed, **settings).board
    assert len(set(pairs([board.propose(1)[0] for _ in range(4)]))) == 4


@varied
@pytest.mark.parametrize("seed", range(3))
def test_a_skipped_pair_is_followed_by_another(settings, seed):
    panel = Panel(reliable(4), seed=seed, **settings)
    asked = []
    for _ in range(8):
        asked += panel.board.propose(1)
        panel.send([reply(asked[-1], "skip")])
    assert all(before != after for before, after in zip(pairs(asked), pairs(asked[1:]), strict=False))


@over([{"strategy": name} for name in STRATEGIES if name != "none"])
def test_a_large_board_without_votes_gets_requests_in_little_memory(settings):
    board = Board("b", **settings)
    board.apply([event("entity", entity=str(number)) for number in range(30_000)])
    tracemalloc.start()
    requests = board.propose(10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(requests) == 10
    assert peak < 60 * 2**20
