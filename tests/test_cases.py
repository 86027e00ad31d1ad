"""Small cases that rankers get wrong."""

import pytest

from streamrank import Board, InvalidEvent
from streamrank.messages.events import Comparison
from tests.support.events import event, ranked, ratings, settings, vote

MODELS = ["bradley-terry", "elo"]


@pytest.mark.parametrize("model", MODELS)
def test_two_new_entities_that_tie_stay_at_the_initial_rating(model):
    assert ratings(ranked([vote("B", "A", "tie")], model=model, initial_rating=1000)) == {
        "A": 1000,
        "B": 1000,
    }


def test_equal_ratings_are_listed_by_name():
    assert list(ratings(ranked([vote("B", "A", "tie")]))) == ["A", "B"]


@pytest.mark.parametrize("outcomes", ["ab", "ba"])
def test_the_order_of_wins_does_not_matter(outcomes):
    votes = [vote("A", "B", outcome) for outcome in outcomes for _ in range(10)]
    assert ratings(ranked(votes)) == {"A": 1500, "B": 1500}


def test_three_to_one_is_191_points():
    found = ratings(ranked([vote("A", "B")] * 3000 + [vote("A", "B", "b")] * 1000))
    assert found["A"] - found["B"] == pytest.approx(190.85, abs=1)


def test_a_weight_counts_as_that_many_votes():
    weighted = ranked([vote("A", "B", weight=3), vote("B", "A")])
    assert ratings(weighted) == ratings(ranked([vote("A", "B")] * 3 + [vote("B", "A")]))


@pytest.mark.parametrize("weight", [1, 1e9])
def test_an_unbeaten_entity_stays_finite(weight):
    best = ranked([vote("A", "B", weight=weight)] * 500).entries[0]
    assert best.entity == "A" and best.low < best.rating < best.high < 10_000


def test_components_do_not_move_each_other():
    votes = [vote("A", "B"), vote("C", "D")]
    before, after = ranked(votes), ranked([*votes, vote("E", "D")])
    assert before.components == after.components == 2
    component = {entry.entity: entry.component for entry in after.entries}
    assert component["A"] == component["B"] != component["C"] == component["D"] == component["E"]
    assert [ratings(before)[name] for name in "AB"] == [ratings(after)[name] for name in "AB"]


def test_a_skip_or_a_weight_of_nothing_links_nothing():
    ranking = ranked([vote("A", "B", "skip"), vote("B", "C", weight=0)])
    assert (ranking.events, ranking.components, set(ratings(ranking).values())) == (2, 3, {1500})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("tie", ["BCD", "DBC"])
def test_a_tie_in_an_ordering_is_equal(model, tie):
    found = ratings(ranked([event("ordering", order=[["A"], list(tie), ["E"]])], model=model))
    assert found["A"] > found["B"] == found["C"] == found["D"] > found["E"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (vote("A", "A"), "compared with itself"),
        (vote(1, "1"), "compared with itself"),
        (vote("A", "B", weight=-1), "weight"),
        (vote("A", "B", weight=float("inf")), "weight"),
        (vote("A", "B", weight=1e18), "weight"),
        (vote("A", "B", "banana"), "banana"),
        (vote("", "B"), r"length >= 1.*\$\.a"),
        (vote("A" * 2001, "B"), "length <= 2000"),
        (vote(True, "B"), "got `bool`"),
        (vote("A", "B", time="2024-01-01T00:00:00"), "timezone"),
        (vote("A", "B", time=1_700_000_000), "looks like epoch seconds"),
        (vote("A", "B", 1.5), "outcome"),
        (vote("A", "B", features={"length": 3}), "features"),
        (event("choice", shown=["A"], chosen=[], weight=-1), "weight"),
        (vote("A", "B", padding="x" * 400_000), "the limit is 400,000"),
        (vote("A", "B", board="other"), "'other', not 'b'"),
        (vote("A", "B", board="*"), "may name board"),
        (event("choice", shown=["A"], chosen=["B"]), "not in `shown`"),
        (event("choice", shown=list(range(1001)), chosen=[]), "length <= 1000"),
        (event("ordering", order=[["A"], ["A"]]), "twice"),
        (event("impression", shown=["A"]), "`id`"),
        (event("retraction"), "exactly one"),
        (settings(topk=3), "did you mean 'top_k'"),
        (settings(model="glicko"), "glicko"),
        (event("applause"), "applause"),
    ],
)
def test_a_bad_event_is_rejected_with_its_cause_and_the_others_count(bad, cause):
    board = Board("b")
    with pytest.raises(InvalidEvent, match=f"event 1: .*{cause}"):
        board.apply([vote("X", "Y"), bad, vote("X", "Y")])
    assert board.ranking().digest == ranked([vote("X", "Y")] * 2).digest


def test_an_integer_is_read_as_its_digits_and_typed_events_work():
    typed = Comparison(board="b", a="7", b="8", outcome="a")
    assert ranked([vote(7, 8, id=1), vote("7", "8", id="1")]).digest == ranked([typed]).digest


def test_an_id_counts_once_whatever_its_time():
    assert ranked([vote("A", "B", id="1", time=5), vote("A", "B", id="1", time=6, extra=1)]).events == 1


@pytest.mark.parametrize(
    "change", [{"outcome": "b"}, {"b": "C"}, {"judge": "j"}, {"weight": 2}, {"tags": {"t": "u"}}]
)
def test_an_id_with_other_content_is_rejected_and_leaves_no_trace(change):
    board = Board("b")
    with pytest.raises(InvalidEvent, match="id '1' was already used"):
        board.apply([vote("A", "B", id="1"), vote("A", "B", id="1") | change])
    assert board.ranking().entries == ranked([vote("A", "B")]).entries


def test_an_answer_counts_once_for_each_request_and_judge():
    answers = [vote("A", "B", request=request, judge=judge) for request in "rs" for judge in "jk"]
    assert ranked(answers * 2).events == 4


def test_settings_merge_reset_and_apply_to_all_votes_so_far():
    ranking = ranked(
        [settings(elo_k=10, initial_rating=0), vote("A", "B"), settings(model="elo", elo_k=None)]
    )
    assert ratings(ranking) == {"A": 16, "B": -16}


def test_a_boards_own_setting_wins_over_every_board():
    chosen = ranked([settings(elo_k=10), settings("*", elo_k=20, model="elo"), vote("A", "B")]).settings
    assert (chosen.elo_k, chosen.model) == (10, "elo")


def test_a_retired_entity_leaves_the_ranking_but_its_votes_stay():
    votes, retire = [vote("A", "B"), vote("B", "C")], event("entity", entity="B", retired=True)
    everyone = ratings(ranked(votes))
    assert ratings(ranked([*votes, retire])) == {name: everyone[name] for name in "AC"}
    assert ratings(ranked([*votes, retire, retire | {"retired": False}])) == everyone


def test_an_entitys_details_merge_and_null_clears():
    described = [
        event("entity", entity="A", name="Ace", description="x"),
        event("entity", entity="A", description=None),
    ]
    assert ranked(described).entries[0].name == "Ace"
    assert ranked([*described, event("entity", entity="A", name=None)]).entries[0].name is None


def test_an_empty_board_has_an_empty_ranking():
    board = Board("b")
    assert (board.ranking().entries, board.ranking().events, board.propose(5)) == ([], 0, [])


def test_a_full_board_refuses_new_entities_and_goes_on(monkeypatch):
    monkeypatch.setattr("streamrank.messages.limits.ENTITIES_PER_BOARD", 3)
    board = Board("b")
    with pytest.raises(InvalidEvent, match="event 1: a board holds at most 3 entities"):
        board.apply([vote("A", "B"), vote("C", "D", id="1"), vote("C", "A", id="2")])
    assert board.ranking().entries == ranked([vote("A", "B"), vote("C", "A")]).entries
