"""Each pool has its own requests and budget, and an advisory one decides nothing."""

from collections import Counter
from functools import partial
from random import Random

import pytest

from streamrank import Board, StreamrankError
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.simulation import instances
from streamrank.simulation.judges import Steady, cheap_judge
from streamrank.simulation.trial import run_trial
from tests.benchmarks import evaluation
from tests.strategies.driving import Panel, pairs, reliable, reply
from tests.support.events import event, settings, vote

CHEAP = {"gpt": {"advisory": True}}


def spend(board, pool, most=1_000):
    spent = 0
    while spent < most and (requests := board.propose(min(4, most - spent), pool=pool)):
        assert {request.pool for request in requests} == {pool}
        board.apply([reply(request, "a") for request in requests])
        spent += len(requests)
    return spent


def with_entities(**given):
    board = Board("b", **given)
    board.apply([event("entity", entity=name) for name in "ABCDE"])
    return board


def test_each_pool_spends_its_own_budget_and_the_last_settles_the_board():
    board = with_entities(pools={"human": {"budget": 7}, "gpt": {"advisory": True, "budget": 30}})
    assert spend(board, "gpt") == 30
    assert not board.ranking().settled and board.ranking().unspent == {"gpt": 0, "human": 7}
    assert [request.pool for request in board.propose(10)] == ["human"] * 7 and board.propose(10) == []
    board.apply([reply(request, "a") for request in board.state.requests.snapshot()])
    assert board.ranking().reason == "budget"


@pytest.mark.parametrize(
    ("given", "spent", "is_settled"),
    [
        ({"pools": {"gpt": {"advisory": True, "budget": 5}}}, {"gpt": 5}, False),
        ({"pools": CHEAP | {"human": {"budget": 5}}}, {"human": 5}, False),
        ({"pools": CHEAP, "budget": 5}, {"gpt": 5, None: 5}, True),
        ({"pools": {"x": {}, "y": {"budget": 2}}, "budget": 5}, {"x": 5, "y": 2}, True),
    ],
)
def test_a_board_is_settled_once_no_pool_can_be_asked(given, spent, is_settled):
    board = with_entities(**given)
    assert {pool: spend(board, pool) for pool in spent} == spent
    assert board.ranking().settled == is_settled


def test_a_pool_that_never_answers_holds_up_no_other():
    panel = Panel(judges := reliable(6), strategy="merge", pools={"busy": {}, "idle": {}})
    assert panel.board.propose(50, pool="idle")
    panel.ask()
    assert (panel.ranking().reason, panel.order()) == ("finished", judges.truth)
    assert panel.board.state.requests.snapshot() == []


def test_requests_go_with_their_pool():
    board = with_entities(pools=CHEAP)
    assert Counter(request.pool for request in board.state.propose(3)) == {None: 3, "gpt": 3}
    board.apply([settings(pools={"human": {}})])
    board.propose(2)
    assert [request.pool for request in board.state.requests.snapshot()] == ["human"] * 2
    with pytest.raises(StreamrankError, match="no pool 'gpt': its pools are 'human'"):
        board.propose(pool="gpt")


@pytest.mark.parametrize("strategy", ["certify", "iir", "merge", "ailon"])
def test_an_advisory_pool_settles_nothing_and_sways_no_settled_order(strategy):
    panel = Panel(judges := reliable(3), strategy=strategy, pools=CHEAP)
    liar = Steady(judges.truth[::-1], 1, 1)
    for _ in range(30):
        panel.send(list(map(liar.answer, panel.board.propose(50, pool="gpt"))))
    ranking = panel.ranking()
    assert ranking.entries[0].comparisons > 500
    assert not (ranking.settled or ranking.proven or ranking.order_fixed)
    alone = Panel(judges, strategy=strategy)
    panel.ask(), alone.ask()
    assert panel.ranking().settled and panel.order() == judges.truth
    assert panel.answers == pytest.approx(alone.answers, rel=0.5)


@pytest.mark.parametrize("strategy", ["adaptive", "ucb1", "similar"])
def test_entities_that_only_an_advisory_pool_has_judged_are_still_asked_of_the_others(strategy):
    board = Board("b", strategy=strategy, pools=CHEAP)
    board.apply([vote(a, b, side) for a, b in ("CD", "DE", "CE") for side in "ab" * 10])
    board.propose(1)
    board.apply([vote("A", "B", side, tags={"pool": "gpt"}) for side in "ab" * 200])
    assert set().union(*pairs(board.propose(6))) >= {"A", "B"}


def test_a_good_cheap_judge_saves_half_of_the_first_votes():
    def wrong(pools, comparisons):
        worlds = [(instances.normal(40, seed, spread=1), {"seed": seed, "pools": pools}) for seed in range(4)]
        return sum(run_trial(*world, [comparisons], 40, 0.9).scores[0].wrong_pairs for world in worlds)

    assert wrong({"gpt": {"advisory": True, "budget": 1_000}}, 80) < wrong({}, 160)


def test_entities_without_a_hint_keep_honest_intervals_and_get_more_of_the_votes():
    covered, asked = [], []
    for seed in range(8):
        judges = instances.normal(40, seed, spread=1)
        names = sorted(judges.truth)
        hints = answers(cheap_judge(judges, 0.97, seed), names[8:], 3_000, tags={"pool": "gpt"})
        board = evaluation.board_of(answers(judges, names, 400) + hints, pools=CHEAP)
        mean = sum(judges.strengths.values()) / len(names)
        truth = {name: 1500 + POINTS_PER_LOGIT * (judges.strengths[name] - mean) for name in names[:8]}
        covered += [e.low <= truth[e.entity] <= e.high for e in board.ranking().entries if e.entity in truth]
        asked += [name in truth for request in board.propose(20) for name in request.shown]
    assert sum(covered) > 0.87 * len(covered) and sum(asked) > 0.3 * len(asked)


def answers(judges, names, count, **more):
    random = Random(count)
    drawn = (random.sample(names, 2) for _ in range(count))
    return [vote(a, b, judges.outcome(a, b), **more) for a, b in drawn]


def made_up(_):
    judges = instances.normal(59, 0, spread=0.6)
    cheap = [
        answers(cheap_judge(judges, 0.8, n), judges.truth, 2_000, tags={"pool": f"gpt{n}"}) for n in (3, 4)
    ]
    return answers(judges, judges.truth, 9_000), cheap[0] + cheap[1]


def real(request):
    read = partial(evaluation.llmfao, request.getfixturevalue("shared_data"))
    return read(), read("gpt3") + read("gpt4")


@pytest.mark.parametrize("source", [made_up, real])
def test_hints_are_worth_hundreds_of_votes_and_keep_the_intervals_honest(source, request):
    crowd, cheap = source(request)
    measure = partial(evaluation.against_the_rest, crowd, seeds=range(4))
    (hinted, agreeing), (alone, _) = measure(250, lambda _: cheap), measure(250, lambda _: [])
    assert hinted < measure(700, lambda _: [])[0] and agreeing > 0.9
    assert measure(250, partial(evaluation.useless, cheap))[0] < alone + 0.015
