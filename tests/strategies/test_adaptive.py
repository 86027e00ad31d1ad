from collections import Counter
from functools import partial

import pytest

from streamrank.simulation import instances
from streamrank.simulation.study import Study
from streamrank.strategies import adaptive
from tests.strategies.driving import Panel, pairs, reliable, reply
from tests.support.events import vote


def mean(world, comparisons, seeds=4, batch=25, **settings):
    return Study("", world, {"": settings}, [comparisons], range(seeds), batch).run()[0]


@pytest.mark.parametrize("forgetful", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_reliable_judge_sorts_ten_entities_within_90_votes(seed, forgetful):
    panel = Panel(reliable(10, seed), seed=seed)
    for _ in range(90):
        panel.ask(most=1)
        if forgetful:
            panel.board.state.trim()
    assert panel.order() == panel.judges.truth


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("answers", [True, False])
def test_three_entities_give_three_pairs_before_a_repeat(seed, answers):
    panel, asked = Panel(instances.homo(3, seed), seed=seed), []
    for _ in range(4):
        asked += panel.board.propose(1)
        panel.send([panel.judges.answer(asked[-1])] * answers)
    assert len(set(pairs(asked[:3]))) == 3


def test_it_beats_random_pairs_that_have_half_as_many_votes_again():
    world = partial(instances.normal, 60, spread=3)
    assert mean(world, 1600).wrong_pairs < mean(world, 2400, strategy="random").wrong_pairs


def test_a_board_too_large_for_a_covariance_also_beats_random_pairs():
    world = partial(instances.normal, 400, spread=3)
    point = mean(world, 10_000, 2, 100)
    assert point.wrong_pairs < mean(world, 15_000, 2, 100, strategy="random").wrong_pairs
    assert 0.9 <= point.coverage <= 0.98


@pytest.fixture(params=["covariance", "variances"])
def either_belief(request, monkeypatch):
    if request.param == "variances":
        monkeypatch.setattr(adaptive, "_MOST_WITH_COVARIANCE", 0)


def test_it_finds_the_top_as_well_as_random_pairs_with_three_times_the_votes(either_belief):
    world = partial(instances.normal, 100)
    random = mean(world, 3000, 6, 500, strategy="random", top_k=10)
    assert mean(world, 1000, 6, 50, top_k=10).top_missed < random.top_missed


def test_its_lists_beat_random_lists(either_belief):
    world = partial(instances.normal, 60, spread=3)
    random = mean(world, 600, 2, strategy="random", list_size=5)
    assert mean(world, 600, 2, list_size=5).wrong_pairs < 0.8 * random.wrong_pairs


@pytest.mark.parametrize("spread", [0.5, 1, 2, 4])
def test_intervals_and_doubt_are_honest(spread):
    point = mean(partial(instances.normal, 100, spread=spread), 1500, 10, 100)
    assert 0.9 <= point.coverage <= 0.98
    assert point.doubt == pytest.approx(point.wrong_pairs, rel=0.25)


@pytest.mark.parametrize("count", [12, 40])
def test_an_entity_that_is_always_skipped_does_not_draw_the_questions(count, either_belief):
    panel, shown = Panel(instances.normal(count, 0)), Counter()
    broken = panel.judges.truth[count // 2]
    for _ in range(100):
        requests = panel.board.propose(count // 4)
        shown.update(name for request in requests for name in request.shown)
        panel.send([reply(r, "skip") if broken in r.shown else panel.judges.answer(r) for r in requests])
    assert shown[broken] < 3 * shown.total() / count


@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize("settings", [{}, {"top_k": 1}, {"list_size": 50}])
def test_huge_weights_and_retirements_leave_it_asking(count, settings, either_belief):
    panel = Panel(instances.normal(count, 0), **settings)
    truth = panel.judges.truth
    panel.ask(most=50)
    panel.send([vote(truth[i], truth[i + 1], outcome, weight=1e9) for i in range(4) for outcome in "aab"])
    assert panel.ask(most=50) == 50
    for name in truth[2:]:
        panel.retire(name)
    assert set(pairs(panel.board.propose(3))) == {frozenset(truth[:2])}
