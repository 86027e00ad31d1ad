import tracemalloc
from random import Random

import orjson
import pytest

from streamrank.engine.fold import Fold
from streamrank.messages.jsonbytes import dumps
from streamrank.store.snapshot import Snapshots
from tests.support.events import event, vote
from tests.support.traffic import folded, mixed_records, pieces, rankings_of


@pytest.mark.parametrize("seed", range(20))
def test_a_fold_restored_from_deltas_goes_on_as_the_original_would(seed):
    random = Random(seed)
    records, deltas, position = mixed_records(random, 200, boards=("b", "c")), [], 0
    for piece in pieces(random, records):
        fold = Fold()
        snapshots, fold.position = Snapshots(fold.ledger), position
        for delta in deltas:
            snapshots.load(delta)
        fold.apply(piece)
        deltas.append(snapshots.delta())
        position = fold.position
    assert rankings_of(fold) == rankings_of(folded(records))


def test_deltas_join_although_the_columns_widen_between_them():
    wide = [vote("A", f"e{n}") for n in range(300)] + [vote("A", "B", board=f"b{n}") for n in range(300)]
    fold, restored = Fold(), Fold()
    saving, loading = Snapshots(fold.ledger), Snapshots(restored.ledger)
    for events in ([vote("A", "B")], wide, [vote("B", "e299")]):
        fold.apply(list(map(orjson.dumps, events)))
        loading.load(saving.delta())
    assert rankings_of(restored) == rankings_of(fold)


def many_votes(start, count):
    return [
        orjson.dumps(vote(f"e{n % 90}", f"f{n % 70}", id=f"vote-{n}", judge=f"j{n % 9}", time=n))
        for n in range(start, start + count)
    ]


def test_a_delta_holds_only_what_is_new():
    fold = Fold()
    snapshots = Snapshots(fold.ledger)
    fold.apply(many_votes(0, 10_000))
    first = snapshots.delta()
    fold.apply(many_votes(10_000, 100))
    assert len(snapshots.delta()) < len(first) / 80


def test_a_vote_is_kept_in_under_64_bytes():
    batches = [many_votes(start, 5000) for start in range(0, 90_000, 5000)]
    tracemalloc.start()
    try:
        fold = Fold()
        for batch in batches:
            fold.apply(batch)
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept / fold.ledger.size < 64


def test_an_impression_of_ten_with_a_user_is_kept_in_under_120_bytes():
    random, records = Random(0), []
    for number in range(40_000):
        query, user = (int(size ** random.random()) for size in (400, 4_000))
        shown = [f"sku-{query}-{result}" for result in random.sample(range(30), 10)]
        impression = event("impression", f"q{query}", id=f"i{number}", judge=f"user-{user}", shown=shown)
        records.append(dumps(impression))
    tracemalloc.start()
    try:
        fold = Fold()
        fold.apply(records, times=[1] * len(records))
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert kept / fold.ledger.size < 120
