from collections import Counter
from itertools import combinations, pairwise

import pytest

from streamrank import Board
from streamrank.messages.outputs import Request
from streamrank.simulation import instances
from streamrank.simulation.judges import Logistic
from streamrank.simulation.resampled import Recording, Resampled
from streamrank.simulation.tournament import cost_ratio
from streamrank.simulation.trial import score
from tests.support.events import ranked, vote


def resampled(votes):
    board = Board("b")
    board.apply(votes)
    return Resampled(Recording(board.state.evidence), 0)


def shares(judges, a, b):
    outcomes = Counter(judges.outcome(a, b) for _ in range(4000))
    return [outcomes[outcome] / 4000 for outcome in ("a", "tie", "b")]


@pytest.mark.parametrize(
    ("world", "low", "high"),
    [(instances.homo, 0.6, 0.6), (instances.mnl, 0.551, 0.648), (instances.random_gaps, 0.58, 0.65)],
)
def test_the_papers_instances_have_their_gaps(world, low, high):
    judges = world(50, 0)
    assert judges.truth != sorted(judges.truth)
    for better, worse in pairwise(judges.truth):
        assert low <= judges.chance(better, worse) <= high
        assert judges.chance(worse, better) == pytest.approx(1 - judges.chance(better, worse))


def test_flipped_answers_are_fixed_and_a_tenth_are_wrong():
    judges = instances.flipped(100, 0)
    first, again = ([judges.outcome(*pair) for pair in combinations(judges.truth, 2)] for _ in range(2))
    assert first == again
    assert first.count("b") / len(first) == pytest.approx(0.1, abs=0.015)
    assert cost_ratio(judges.truth, judges) < 1.05 < 5 < cost_ratio(judges.truth[::-1], judges)


def test_picks_follow_luce():
    judges, request = Logistic({"x": 0.693, "y": 0, "z": 0}), Request("r", "b", ["y", "x", "z"])
    picks = Counter(judges.answer(request)["chosen"][0] for _ in range(4000))
    assert picks["x"] / 4000 == pytest.approx(0.5, abs=0.03)


def test_a_score_counts_wrong_pairs_and_missed_leaders():
    ranking = ranked([vote(*pair) for pair in combinations("acbd", 2)], top_k=2)
    found = score(ranking, Logistic({"a": 3, "b": 2, "c": 1, "d": 0}))
    assert (found.wrong_pairs, found.top_missed) == (pytest.approx(1 / 6), 0.5)


def test_resampled_judges_win_and_tie_as_the_file_does():
    judges = resampled([*[vote("x", "y")] * 300, *[vote("y", "x", "tie")] * 100, *[vote("y", "x")] * 100])
    assert shares(judges, "y", "x") == pytest.approx([0.2, 0.2, 0.6], abs=0.03)


def test_resampled_judges_keep_a_cycle_and_leave_out_unlinked_entities():
    judges = resampled([*[vote(*pair) for pair in ("xy", "yz", "zx")] * 50, vote("p", "q")])
    assert sorted(judges.truth) == ["x", "y", "z"]
    assert shares(judges, "z", "x")[0] > 0.95 < shares(judges, "y", "x")[2]
