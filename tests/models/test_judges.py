import numpy as np
import pytest

from streamrank import Board
from streamrank.insight.judges import judge_reports
from tests.benchmarks import accuracy
from tests.support import worlds
from tests.support.events import ranked, vote


@pytest.mark.parametrize("bad", [[0], [-1], [0, -1]], ids=["random", "contrary", "both"])
def test_bad_judges_cost_little(bad):
    weighed, honest, unweighed = np.mean([accuracy.judges(seed, bad) for seed in range(3)], axis=0)
    assert weighed <= 1.2 * honest < unweighed


def test_an_honest_crowd_loses_next_to_nothing():
    weighed, honest, _ = np.mean([accuracy.judges(seed, []) for seed in range(3)], axis=0)
    assert weighed <= 1.02 * honest


@pytest.mark.parametrize("side_bias", [False, True])
def test_a_judge_who_always_picks_the_left_is_flagged_and_weighs_nothing(side_bias):
    rng = np.random.default_rng(0)
    strengths, board = rng.normal(size=20), Board("b", side_bias=side_bias)
    for judge in range(5):
        board.apply(worlds.random_votes(rng, strengths, 100, judge=f"j{judge}"))
    board.apply(each | {"outcome": "a"} for each in worlds.random_votes(rng, strengths, 120, judge="lazy"))
    lazy, *others = judge_reports(board.state)
    assert (lazy.judge, lazy.votes, lazy.flag) == ("lazy", 120, "picks the first side")
    assert lazy.weight < 0.01 and lazy.side_bias > 300
    assert all(each.weight > 0.8 and each.flag is None and each.agreement > 0.6 for each in others)


def test_a_lone_judge_keeps_their_weight():
    votes = [vote("A", "B", judge="j"), vote("C", "B", "b", judge="j"), vote("A", "C", judge="j")]
    assert ranked(votes, weigh_judges=True).entries == ranked(votes).entries
