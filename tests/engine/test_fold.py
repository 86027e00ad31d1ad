import tracemalloc
from random import Random
from typing import get_args

import msgspec
import orjson
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamrank import Board, InvalidEvent
from streamrank.engine.fold import Fold
from streamrank.messages import codec, limits
from streamrank.messages.events import Event
from streamrank.messages.settings import Settings
from streamrank.models import bradley_terry, newton
from tests.support.events import event, ranked, vote
from tests.support.traffic import SETTINGS, folded, mixed_records, pieces, rankings_of


def test_the_mixed_traffic_draws_every_setting():
    assert list(SETTINGS) == list(Settings.__struct_fields__)


@pytest.mark.parametrize("seed", range(40))
def test_any_batching_gives_the_same_rankings_and_rejects(seed):
    random = Random(seed)
    records = mixed_records(random, random.choice([30, 400]), boards=("b", "c"))
    whole, batched, rejects = Fold(), Fold(), []
    expected = whole.apply(records).rejects
    for piece in pieces(random, records):
        rejects += batched.apply(piece).rejects
        # Looking must change nothing, whether or not the boards keep what they derived.
        for name in batched.names():
            batched.board(name).standings()
    assert rejects == expected
    assert rankings_of(batched) == rankings_of(whole)
    assert {ranking.error for ranking in rankings_of(whole).values()} == {None}


def test_kept_pair_counts_give_the_same_ranking_as_fresh_ones():
    random = Random(0)
    votes = [vote(*random.sample("ABCDEFG"[: 4 + n // 8000], 2)) for n in range(30_000)]
    records, fold = list(map(orjson.dumps, votes)), Fold()
    for start in range(0, len(records), 3000):
        fold.apply(records[start : start + 3000])
        fold.board("b").standings()
    assert rankings_of(fold) == rankings_of(folded(records))


def test_a_fit_that_fails_marks_its_own_board_and_no_other(monkeypatch):
    climb = newton.climb

    def failing_on_three(posterior, mode):
        if 3 in posterior.component_size:
            raise MemoryError("no room")
        climb(posterior, mode)

    monkeypatch.setattr(bradley_terry, "climb", failing_on_three)
    votes = [vote("A", "B", board="fine"), vote("A", "B", board="bad"), vote("B", "C", board="bad")]
    rankings = rankings_of(folded(list(map(orjson.dumps, votes))))
    assert (rankings["bad"].error, rankings["bad"].entries) == ("MemoryError: no room", [])
    assert (rankings["fine"].error, len(rankings["fine"].entries)) == (None, 2)


@pytest.mark.parametrize(
    ("stored", "plain"),
    [
        (vote("A", "B", features="none"), vote("A", "B")),
        (vote("A", 7, features={"length": 1}, time=1_700_000_000), vote("A", 7)),
        (event("ordering", order=[["A"], ["B"]], weight="heavy"), event("ordering", order=[["A"], ["B"]])),
    ],
)
def test_a_log_keeps_the_events_that_are_refused_on_their_way_in(stored, plain):
    assert rankings_of(folded([orjson.dumps(stored)]))["b"].digest == ranked([plain]).digest


def test_a_time_counts_as_no_later_than_its_append():
    day = 86_400_000
    late, honest = Board("b", half_life_days=1), Board("b", half_life_days=1)
    for board, time in ((late, 1100 * day), (honest, None)):
        board.apply([vote("A", "B", time=time)], append_time=1000 * day)
        board.apply([vote("B", "A")], append_time=1002 * day)
    assert late.ranking().entries == honest.ranking().entries
    assert late.ranking().entries[0].entity == "B"


@pytest.mark.parametrize(
    ("depth", "accepted"), [(limits.NESTING - 1, True), (limits.NESTING, False), (10**5, False)]
)
def test_nesting_has_a_limit_that_brackets_in_text_do_not_count_toward(depth, accepted):
    record = orjson.dumps(vote("[" * 200, '\\"{' * 200))[:-1] + b',"x":' + b"[" * depth + b"]" * depth + b"}"
    assert [reject.reason[:19] for reject in Fold().apply([record]).rejects] == (
        [] if accepted else ["the event is nested"]
    )


def test_an_encoded_event_takes_no_more_memory_than_its_bytes():
    tracemalloc.start()
    try:
        records = [codec.serialise(vote("A", "B")) for _ in range(1000)]
        assert tracemalloc.get_traced_memory()[0] < 3 * sum(map(len, records))
    finally:
        tracemalloc.stop()


def test_a_ranking_of_long_names_fits_one_record():
    fold = folded([orjson.dumps(event("entity", entity=f"{n}".ljust(2000, "\x01"))) for n in range(100)])
    record = fold.board("b").standings().published()
    assert len(record) <= limits.RANKING_BYTES
    assert 0 < len(orjson.loads(record)["entries"]) < orjson.loads(record)["entities"] == 100


names = st.sampled_from(["A", "B", "C", "*", "", "\0", 1, 2**70]) | st.text(max_size=3)
numbers = st.sampled_from([0, 1, 2, 0.6, 1e-300, 1e9, -1, 1e308]) | st.floats() | st.integers()
anything = st.recursive(
    st.none() | st.booleans() | numbers | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=5,
)
lists = st.lists(names, min_size=1, max_size=4, unique=True)
plausible = {
    **dict.fromkeys(["id", "judge", "request", "event"], names),
    **dict.fromkeys(["weight", "time", "first_appended"], numbers),
}
setting_values = numbers | st.sampled_from([True, None, "elo", "certify", "iir", "ailon", "merge", [1, 1e-6]])
events = st.builds(
    lambda fields, damage: fields | damage,
    st.fixed_dictionaries(
        {
            "type": st.sampled_from([kind.__struct_config__.tag for kind in get_args(Event)]),
            "board": st.sampled_from(["b", "b", "b", "*"]),
            **dict.fromkeys(["a", "b", "entity", "impression"], names),
            "outcome": st.sampled_from(["a", "b", "tie", "skip"]),
            "shown": lists,
            "chosen": st.sampled_from([[], ["A"]]),
            "order": st.lists(lists, min_size=1, max_size=2),
            "settings": st.dictionaries(
                st.sampled_from(Settings.__struct_fields__), setting_values, max_size=1
            ),
        },
        optional=plausible,
    ),
    st.just({})
    | st.dictionaries(st.sampled_from([*plausible, "a", "shown", "tags", "settings"]), anything, max_size=1),
)


@given(st.binary(max_size=200) | events.map(msgspec.json.encode))
@example(b'{"type":"entity","board":"b","entity":"\\ud800"}')
@example(b'{"type":"entity","board":"b","entity":"\xff"}')
@example(b'{"type":"entity","board":"b","entity":' + b"9" * 5000 + b"}")
@example(b'{"type":"entity","board":"b","entity":"A","time":"0001-01-01T00:00:00+23:00"}')
def test_any_record_is_an_event_or_has_a_cause(record):
    try:
        decoded = codec.decode(record)
    except InvalidEvent as error:
        assert codec.decode_all([record]) == ([], {0: str(error)})
    else:
        assert codec.decode_all([record]) == ([decoded], {})
        assert codec.decode(codec.encode(decoded)) == decoded


@given(st.lists(events, max_size=12))
def test_no_stream_stalls_the_fold_or_spoils_a_rating(stream):
    fold = folded([msgspec.json.encode(each) for each in [vote("A", "B"), *stream, vote("B", "C")]])
    standings = fold.board("b").standings()
    assert standings.heading.error is None
    assert all(abs(entry.rating) < 1e15 for entry in standings.ranking().entries)
    assert orjson.loads(standings.published())["board"] == "b"
    assert all(len(set(request.shown)) == len(request.shown) > 1 for request in fold.board("b").propose(3))
