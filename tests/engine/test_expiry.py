"""After an expiry, a fold is what it would have been without those votes."""

from random import Random

import orjson
import pytest

from streamrank import Board, InvalidEvent
from streamrank.engine.fold import Fold
from streamrank.messages import limits
from streamrank.messages.events import judge_hash
from streamrank.models.interruption import Interrupted
from streamrank.store import compaction
from streamrank.store.snapshot import Snapshots
from tests.support.events import event, settings, vote
from tests.support.traffic import mixed_records, pieces, rankings_of

VOTES = {"comparison", "choice", "ordering", "impression", "click", "conversion"}


def expiry(board="*", **fields):
    return event("expiry", board, **fields)


def fold_of(*events):
    """Each is appended at the time of its offset."""
    fold = Fold()
    fold.apply(list(map(orjson.dumps, events)), times=range(len(events)))
    return fold


def entities(fold, board="b"):
    return sorted(entry.entity for entry in fold.board(board).standings().ranking().entries)


def accepted(records):
    """(offset, event) of each record that a fold takes."""
    fold = Fold()
    folded = ((at, record, fold.apply([record])) for at, record in enumerate(records))
    return [(at, orjson.loads(record)) for at, record, each in folded if not (each.rejects or each.repeats)]


@pytest.mark.parametrize("seed", range(16))
def test_it_equals_a_fold_that_never_had_the_votes(seed):
    random = Random(seed)
    scope, before = random.choice(["*", "b"]), random.randrange(150)
    rare = [
        vote("e0", "new", 0.3, features={"length": [3, seed]}, tags={"task": "t"}, time=5),
        event("choice", shown=["e1", "e2"], chosen=["e2"], weight=2),
        event("conversion", impression="id7", entity="e1", action="purchase"),
        event("response", task="t", entity="described", text="so"),
        settings("*", budget=2),
    ]
    records = mixed_records(random, 150, boards=("b", "c"), entities=40)
    for each in rare * 2:
        records.insert(random.randrange(len(records)), orjson.dumps(each))
    survivors = [
        at
        for at, each in accepted(records)
        if at >= before or each["type"] not in VOTES or scope not in ("*", each["board"])
    ]
    ending = [orjson.dumps(expiry(scope, before=before)), *mixed_records(random, 60, boards=("b", "c"))]
    survivors += range(len(records), len(records) + len(ending))
    records += ending

    never, whole, deltas = Fold(), Fold(), []
    never.apply([records[at] for at in survivors], survivors, survivors)
    snapshots = Snapshots(whole.ledger)
    for piece in pieces(random, range(len(records))):
        whole.apply(records[piece.start : piece.stop], piece, piece)
        if snapshots.ledger is not whole.ledger:
            snapshots, deltas = Snapshots(whole.ledger), []
        deltas.append(snapshots.delta())
        whole.board("b").standings()
    restored = Fold()
    snapshots = Snapshots(restored.ledger)
    for delta in deltas:
        snapshots.load(delta)
    assert rankings_of(whole) == rankings_of(never) == rankings_of(restored)
    again = [fold.apply(records[:50], range(900, 950), range(900, 950)) for fold in (whole, never, restored)]
    assert again[0] == again[1] == again[2]


@pytest.mark.parametrize("seed", range(16))
def test_no_ranking_depends_on_how_far_a_compaction_has_got(seed, monkeypatch):
    monkeypatch.setattr(compaction, "_ROWS_AT_ONCE", 15)
    random = Random(seed)
    records = mixed_records(random, 300, boards=("b", "c", "d"), entities=30)
    for at in sorted(random.sample(range(20, 300), 8)):
        what = random.choice(
            [{"before": at // 2}, {"before": at}, {"judge_hashes": [judge_hash(f"j{at % 3}")]}]
        )
        records.insert(at, orjson.dumps(expiry(random.choice("**bc"), **what)))
    eager, slow = Fold(), Fold(compacts=False)
    for piece in pieces(random, range(len(records)), most=40):
        folded = [fold.apply(records[piece.start : piece.stop], piece, piece) for fold in (eager, slow)]
        assert folded[0] == folded[1]
        for _ in range(random.randrange(6)):
            if slow.needs_compaction:
                slow.compact()
        assert slow.seals() == eager.seals()
        if random.random() < 0.3:
            assert rankings_of(slow) == rankings_of(eager)
    while slow.needs_compaction:
        slow.compact()
    Snapshots((restored := Fold()).ledger).load(Snapshots(slow.ledger).delta())
    assert rankings_of(restored) == rankings_of(slow) == rankings_of(eager)


def test_entities_that_have_expired_leave_room_on_a_full_board(monkeypatch):
    monkeypatch.setattr(limits, "ENTITIES_PER_BOARD", 4)
    others = [vote("A", "B", board="other")] * 9
    fold = fold_of(
        vote("A", "B"), vote("C", "D"), *others, expiry("b", before=1), vote("E", "F"), vote("E", "G")
    )
    assert entities(fold) == ["C", "D", "E", "F"]


def test_a_fit_that_an_expiry_overtakes_is_broken_off_before_it_can_miss_clicks():
    fold = fold_of(event("impression", id="i", shown=["A", "B"]), event("click", impression="i", entity="B"))
    evidence = fold.board("b").evidence
    fold.apply([orjson.dumps(expiry("b", before=1))], times=[2])
    with pytest.raises(Interrupted):
        evidence.fit()


def test_descriptions_and_controls_stay_and_a_board_without_either_votes_or_entities_ends():
    fold = fold_of(
        event("entity", entity="described"),
        settings(elo_k=7),
        settings("other", elo_k=9),
        vote("A", "B"),
        vote("A", "B", board="other"),
        vote("C", "D"),
    )
    folded = fold.apply([orjson.dumps(expiry(before=5))], times=[6])
    assert (folded.ended, fold.names(), entities(fold)) == (["other"], ["b"], ["C", "D", "described"])
    fold.apply([orjson.dumps(vote("A", "B", board="other"))], times=[7])
    assert [fold.board(name).standings().heading.settings.elo_k for name in ("b", "other")] == [7, 9]


def test_it_cannot_be_retracted_and_a_future_time_spares_later_votes():
    fold = fold_of(
        vote("A", "B"), expiry(before=10**12, id="x"), event("retraction", event="x"), vote("C", "D")
    )
    assert entities(fold) == ["C", "D"]


def test_a_vote_that_comes_late_with_an_early_append_time_has_expired_too():
    late = [vote("A", "B", first_appended=0), vote("C", "D", first_appended=2, judge="ann")]
    forget = expiry(judge_hashes=[judge_hash("ann")])
    fold = fold_of(
        vote("E", "F"), vote("G", "H"), expiry(before=1), forget, *late, vote("I", "J", judge="ann")
    )
    assert entities(fold) == ["G", "H", "I", "J"]


def test_a_forgotten_judge_leaves_the_votes_of_others_and_no_name():
    fold = fold_of(
        event("impression", id="i", shown=["A", "B"], judge="ann@example.org"),
        event("click", impression="i", entity="A"),
        settings(elo_k=7) | {"judge": "ann@example.org"},
        event("retraction", "*", of_judge="ann@example.org"),
        vote("C", "D", judge="bob"),
        expiry(judge_hashes=[judge_hash("ann@example.org")]),
    )
    ranking = fold.board("b").standings().ranking()
    assert (entities(fold), ranking.events, ranking.unjoined_clicks) == (["C", "D"], 3, 0)
    assert ranking.settings.elo_k == 7
    saved = Snapshots(fold.ledger).delta()
    assert b"bob" in saved and b"ann@" not in saved


def test_no_hash_names_the_votes_without_a_judge():
    assert entities(fold_of(vote("A", "B"), expiry(judge_hashes=["0" * 32]))) == ["A", "B"]


def test_expiries_of_single_boards_do_not_pile_up_rows():
    fold = Fold()
    for day in range(50):
        events = [*(vote("A", f"{day}-{n}", id=f"{day}-{n}") for n in range(100)), expiry("b", before=day)]
        fold.apply(list(map(orjson.dumps, events)), times=[day] * len(events))
    assert fold.board("b").events == 150
    assert fold.ledger.size < 600


def test_without_a_log_an_events_own_time_decides():
    board = Board("b")
    board.apply([vote("A", "B", time="2020-01-01T00:00:00Z"), vote("C", "D", time="2022-01-01T00:00:00Z")])
    board.apply([vote("E", "F"), expiry("b", before="2021-01-01T00:00:00Z")])
    assert sorted(entry.entity for entry in board.ranking().entries) == ["C", "D", "E", "F"]
    for bad, cause in [({}, "needs `before`"), ({"before": 1_700_000_000}, "epoch seconds")]:
        with pytest.raises(InvalidEvent, match=cause):
            board.apply([expiry("b", **bad)])
