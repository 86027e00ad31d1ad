import multiprocessing
import os
from random import Random

import orjson
import pytest

from streamrank.engine.fold import Fold
from streamrank.engine.replay import AS_LOGGED
from streamrank.files import loading, two_folds
from streamrank.files.records import BadFile, Source, batched
from streamrank.messages import limits
from streamrank.store.snapshot import Snapshots
from tests.support.events import event, vote
from tests.support.traffic import mixed_records, rankings_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def fold(monkeypatch):
    """Folds records in small chunks, and notes which stretches were joined."""

    def fold(records, processes):
        monkeypatch.setattr(os, "cpu_count", lambda: processes)
        source = Source(len(records), "", lambda: batched(records, 5), lambda index: f"record {index}")
        return loading.folded("file", source, AS_LOGGED, lambda _: None)

    def noted(*arguments):
        fold.joined.append(joins(*arguments))
        return fold.joined[-1]

    fold.joined, joins = [], two_folds._joins
    monkeypatch.setattr(two_folds, "_joins", noted)
    monkeypatch.setattr(loading, "_TWO_PROCESSES_FROM", 0)
    return fold


def accepted(random, count):
    """Every kind of event, some with times that mostly rise, and some repeated."""
    check, kept = Fold(), []
    for record in dict.fromkeys(mixed_records(random, count, boards=("b", "c", "d"), entities=40)):
        if not check.apply([record]).rejects:
            timed = {"time": 10 * len(kept) + random.randrange(60)} if random.random() < 0.8 else {}
            kept.append(orjson.dumps(orjson.loads(record) | timed))
            kept += random.choices(kept[-8:], k=random.random() < 0.05)
    return kept


def contents(fold):
    ledger = fold.ledger
    rows = {
        board: [(row, ledger.time[row], ledger.content(board, row)) for row in track.rows]
        for board, track in ledger.tracks.items()
    }
    return rows, ledger.keys.dump(0), fold.position, fold.latest_time, rankings_of(fold)


@pytest.mark.parametrize("seed", range(8))
def test_two_processes_fold_what_one_does(fold, seed):
    records = accepted(Random(seed), 1_500)
    (alone, repeats), (shared, shared_repeats) = fold(records, 1), fold(records, 2)
    assert set(fold.joined) == {True, False}
    assert (contents(shared), shared_repeats) == (contents(alone), repeats)
    assert shared.apply(records).repeats == alone.apply(records).repeats
    assert Snapshots(shared.ledger).delta([]) == Snapshots(alone.ledger).delta([])
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("place", [3, 25, 45, 65])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (vote("x", "x"), "with itself"),
        (vote("x", "y", id="0"), "already used"),
        (event("choice", shown=list("pqrs"), chosen=[]), "at most 5"),
    ],
)
def test_the_first_bad_event_is_named_whoever_meets_it(fold, monkeypatch, place, bad, cause):
    monkeypatch.setattr(limits, "ENTITIES_PER_BOARD", 5)
    events = [vote("A", "B", id=str(number)) for number in range(100)]
    events[place] = events[99] = bad
    with pytest.raises(BadFile, match=f"record {place}: .*{cause}"):
        fold(list(map(orjson.dumps, events)), 2)
    assert not multiprocessing.active_children()


def test_the_work_is_done_even_if_the_helper_dies(fold, monkeypatch):
    monkeypatch.setattr(two_folds, "_folded", lambda *_: os._exit(1))
    records = accepted(Random(0), 300)
    assert contents(fold(records, 2)[0]) == contents(fold(records, 1)[0])
    assert fold.joined == []
