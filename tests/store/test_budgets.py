import pytest

from streamrank import Board
from tests.support.events import event, ranked, settings, vote


def answers(start, end, **more):
    return [vote("A", "B", id=n, request=f"r{n}", **more) for n in range(start, end)]


def rated(events, **chosen):
    """How many votes count, which must be the same when the board is ranked after every event."""
    board = Board("b", **chosen)
    for each in events:
        board.apply([each])
        board.ranking()
    assert board.ranking() == ranked(events, **chosen)
    return board.ranking().entries[0].comparisons


def test_no_more_than_the_budget_is_rated_and_other_votes_are_free():
    assert rated([*answers(0, 30), vote("A", "B")], budget=10) == 11
    ranking = ranked(answers(0, 30), budget=10)
    assert (ranking.events, ranking.reason, ranking.unspent) == (30, "budget", {"": 0})


@pytest.mark.parametrize("board", ["b", "*"])
def test_lowering_takes_no_earlier_answer_away_and_raising_lets_the_surplus_in(board):
    lowered = [settings(board, budget=20), *answers(0, 15), settings(board, budget=5), *answers(15, 30)]
    assert rated(lowered) == 15
    assert rated([*lowered, settings(board, budget=25)]) == 25
    assert rated([*lowered, settings(board, budget=None)]) == 30
    assert rated([*answers(0, 8), settings(board, budget=5), *answers(8, 12)]) == 8


def test_a_retracted_answer_frees_its_place():
    board = Board("b", budget=3)
    board.apply(answers(0, 5))
    assert [board.state.is_surplus(str(n)) for n in range(5)] == [False, False, False, True, True]
    board.apply([event("retraction", event="1")])
    assert [board.state.is_surplus(str(n)) for n in range(5)] == [False, False, False, False, True]
    assert board.ranking().entries[0].comparisons == 3


def test_no_pool_spends_anothers_budget():
    events = [
        *answers(0, 9, tags={"pool": "model"}),
        *answers(10, 19, tags={"pool": "people"}),
        *answers(20, 22),
    ]
    chosen = {"budget": 4, "pools": {"model": {"budget": 6}, "people": {}}}
    assert rated(events, **chosen) == 6 + 4 + 2
    assert ranked(events, **chosen).unspent == {"": 2, "model": 0, "people": 0}
