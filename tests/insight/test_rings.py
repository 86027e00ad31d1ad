"""`judges` finds a ring, and `explain` says how little holds a leader in place."""

from random import Random

import msgspec
import pytest

from streamrank.insight.explain import explain
from streamrank.insight.judges import judge_reports
from streamrank.simulation import instances
from tests.benchmarks.evaluation import board_of, favouring, llmfao, ring
from tests.support.events import event, ranked, ratings, vote


def made_up(_):
    judges, random = instances.normal(40, 0, spread=0.4), Random(0)
    pairs = (random.sample(judges.truth, 2) for _ in range(6_000))
    return [vote(a, b, judges.outcome(a, b), judge=f"j{random.randrange(100)}") for a, b in pairs]


@pytest.fixture(
    params=[made_up, lambda request: llmfao(request.getfixturevalue("shared_data"))], ids=["made-up", "real"]
)
def crowd(request):
    return request.param(request)


def test_a_ring_is_flagged_and_the_crowd_is_not(crowd):
    assert len(favouring(crowd)) <= 1
    target = list(ratings(ranked(crowd)))[19]
    flags = favouring(crowd + ring(crowd, target, seed=0))
    assert (
        sum(flags.get(f"ring-{n}", "").endswith(f"favours {target}") for n in range(20)) >= 18
        and len(flags) <= 22
    )


def test_one_booster_is_flagged_whatever_side_they_use():
    crowd = made_up(None)
    order = list(ratings(ranked(crowd)))
    boosts = [vote(order[20], other, judge="fan") for other in order[:20]]
    assert favouring(crowd + boosts) == {"fan": f"picks the first side; favours {order[20]}"}


def test_judges_who_only_meet_a_strong_newcomer_are_not_flagged():
    crowd, random = made_up(None), Random(1)
    others = sorted({each["a"] for each in crowd})
    for judge in range(30):
        for other in random.sample(others, 10):
            sides = random.sample(["new", other], 2)
            crowd.append(vote(*sides, "ab"[sides.index("new") ^ (random.random() < 0.1)], judge=f"n{judge}"))
    assert favouring(crowd) == {}


def test_votes_without_judges_or_pairs_flag_nobody():
    assert [each.flag for each in judge_reports(board_of([vote("A", "B"), vote("B", "A")]).state)] == [None]
    assert judge_reports(board_of([event("choice", shown=["A", "B"], chosen=[], judge="ann")]).state) == []


def test_an_advisory_judge_is_held_against_the_ranking_and_left_out_of_records():
    people = [vote("A", "B", judge="ann"), vote("B", "A", "b", judge="bob")] * 5
    cheap = [vote("A", "B", side, judge="gpt", tags={"pool": "gpt"}) for side in "aaab"]
    state = board_of(people + cheap, pools={"gpt": {"advisory": True}}).state
    assert {each.judge: each.agreement for each in judge_reports(state)}["gpt"] == 0.75
    assert explain(state, "A").a.record.wins == 10


def test_explain_counts_the_judges_who_hold_a_leader_in_place():
    fair = [vote("A", "B", side, judge=f"fair{n}") for n in range(30) for side in "ab"]
    fair += [vote("B", "A", judge="fair0")] * 3 + [vote("B", "C", judge="fair1")] * 3
    fans = [vote("A", "B", judge=f"fan{n}") for n in range(3)] * 4
    state = board_of(fair + fans).state
    expected = {"leader": "A", "rival": "B", "judges": 3, "votes": 12, "of_judges": 33}
    assert msgspec.to_builtins(explain(state, "A").hold) == expected
    assert explain(state, "B", "A").hold == explain(state, "A").hold
    assert explain(state, "B").hold is None
    assert explain(board_of([vote("A", "B")]).state, "A").hold is None
