"""`ucb1` and `similar`."""

from collections import Counter

import pytest

from streamrank import Board
from streamrank.simulation import instances
from tests.strategies.driving import Panel, pairs
from tests.support.events import event, vote

# Win rates: a 0.75 of 40, b 0.25 of 40, c and d 0.5 of 2.
VOTES = [*[vote("a", "b")] * 30, *[vote("b", "a")] * 10, vote("c", "d"), vote("d", "c")]


def first_pairs(events, count=1, **settings):
    board = Board("b", **settings)
    board.apply(events)
    return ["".join(sorted(request.shown)) for request in board.propose(count)]


def test_ucb1_weighs_win_rate_against_few_comparisons():
    assert first_pairs(VOTES, strategy="ucb1") == ["cd"]
    assert first_pairs(VOTES, strategy="ucb1", ucb_c=0.1) in (["ac"], ["ad"])


def test_ucb1_brings_in_unseen_entities_first_unless_told_not_to():
    events = [*VOTES, event("entity", entity="x"), event("entity", entity="y")]
    assert first_pairs(events, strategy="ucb1") == ["xy"]
    assert first_pairs(events, strategy="ucb1", ucb_unexplored=0) == ["cd"]


def test_ucb1_counts_open_requests():
    board = Panel(instances.normal(10, 0), strategy="ucb1").board
    assert len({name for _ in range(5) for name in board.propose(1)[0].shown}) == 10


@pytest.mark.parametrize("model", ["elo", "bradley-terry"])
def test_similar_pairs_the_closest_ratings(model):
    events = [*[vote("a", "b")] * 9, vote("c", "d", "tie")]
    assert first_pairs(events, strategy="similar", model=model) == ["cd"]


def test_similar_does_not_repeat_one_pair_for_ever():
    panel = Panel(instances.normal(8, 0), strategy="similar")
    asked = Counter()
    for _ in range(120):
        requests = panel.board.propose(1)
        asked.update(pairs(requests))
        panel.send([panel.judges.answer(requests[0])])
    assert max(asked.values()) <= 12
    assert set().union(*asked) == set(panel.judges.truth)
