import json
from unittest.mock import ANY

import numpy as np
import orjson
import pytest

from streamrank.engine.fold import Fold
from streamrank.engine.state import standings_of
from streamrank.files import records, text
from streamrank.files.events.fields import read_head
from streamrank.files.exports.lines import wrap
from streamrank.files.loading import fold_source
from streamrank.files.records import BadFile
from streamrank.messages import codec, events
from tests.files.reading import events_of, imported, json_lines

VOTE = {"type": "comparison", "board": "cups", "a": "x", "b": "y", "outcome": "a"}
EVERYWHERE = {"type": "settings", "board": "*", "id": "s", "settings": {"model": "elo"}}


def export(*lines):
    return b"\n".join(
        wrap(partition, offset, 1_000 + offset, event if type(event) is bytes else orjson.dumps(event), *why)
        for offset, (partition, event, *why) in enumerate(lines)
    )


def test_events_keep_their_bytes(read):
    line = b'{"type": "comparison", "board":"b","a":1,"b":"\\u00e9","outcome":"a","mine":[1.50, 1e999]}'
    source = read(b"\n" + line + b"\r\n")
    assert ([chunk.records for chunk in source.chunks()], source.where(0)) == ([[line]], "line 2")


def test_arrays_and_single_objects(read):
    source = read(json.dumps([VOTE, VOTE], indent=2))
    assert (events_of(source), source.where(1)) == ([VOTE, VOTE], "line 9")
    assert events_of(read(json.dumps(EVERYWHERE, indent=2))) == [EVERYWHERE]


def test_the_board_is_filled_in_or_overridden_but_never_for_every_board(read):
    boardless = {key: value for key, value in VOTE.items() if key != "board"}
    content = json_lines(VOTE, boardless, VOTE | {"board": None}, EVERYWHERE)
    assert [e["board"] for e in events_of(read(content, "may.jsonl.gz"))] == ["cups", "may", "may", "*"]
    assert [e["board"] for e in events_of(read(content, board='"z"'))] == ['"z"', '"z"', '"z"', "*"]


@pytest.mark.parametrize(
    "event",
    [
        VOTE,
        VOTE | {"id": None},
        VOTE | {"id": 0},
        VOTE | {"request": "r"},
        {"type": "click", "board": "b", "impression": "i", "entity": "x"},
        {"type": "entity", "board": "b", "entity": "x", "request": "r"},
    ],
)
def test_only_events_without_an_identity_get_an_id(read, event):
    needs_one = events.identities([codec.parse(event)]) == [None]
    assert read_head(orjson.dumps(event)).counts_each_time() == needs_one
    first, second = imported(read(json_lines(event, event), with_ids=True))
    assert (first != second, first | {"id": None}) == (needs_one, event | {"id": None})


def test_ids_come_from_the_content_alone(read):
    def ids(content, name="a.json"):
        return [event["id"] for event in imported(read(content, name, with_ids=True))]

    original = ids(json_lines(VOTE, VOTE))
    assert ids(json_lines(VOTE, VOTE).replace(b"\n", b"\r\n\r\n"), "b.txt") == original
    assert ids(json.dumps([VOTE, VOTE], indent=1)) == original
    assert not set(ids(json_lines(VOTE, VOTE, VOTE))) & set(original)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json_lines(VOTE) + b'\n{"type": "comp', "line 3: not a JSON object"),
        (json_lines(VOTE, 5), "line 2: not a JSON object"),
        (json_lines({"a": "x", "b": "y", "outcome": "a"}, VOTE), "line 1: the event has no `type`"),
        (b'[\n{"type":"entity"},\n{"type":}\n]', "line 3: not valid JSON"),
        (b"```\n" + json_lines(VOTE), "line 1 is not JSON"),
        (b'{"type":"entity","x":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "line 1: not a JSON object"),
        (b"[]", "nothing in it could be used"),
        (b'{"partition":0,"offset":0,"append_time":1,"raw":"!"}', "line 1: .*damaged"),
    ],
    ids=range(8),
)
def test_bad_json_names_its_line(read, content, cause):
    with pytest.raises(BadFile, match=cause):
        read(content)


@pytest.mark.parametrize("late", [VOTE, {"type": "entity", "entity": "no board"}])
def test_ids_do_not_depend_on_where_blocks_end_or_on_spaces(read, monkeypatch, late):
    named = [VOTE | {"id": str(number)} for number in range(40)]
    content = json_lines(*named, late, *named[:5], VOTE)
    whole = imported(read(content, with_ids=True))
    monkeypatch.setattr(text, "BLOCK", 300)
    assert imported(read(content, with_ids=True)) == whole
    assert imported(read(json.dumps([*named, late, *named[:5], VOTE], indent=1), with_ids=True)) == whole
    assert imported(read(json_lines(*named[1:], late, *named[:5], VOTE), with_ids=True))[-1] != whole[-1]


def test_a_large_file_goes_on_in_a_temporary_one(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 300)
    monkeypatch.setattr(records, "_KEPT_IN_MEMORY", 1_000)
    named = [VOTE | {"id": str(number)} for number in range(40)]
    source = read(json_lines(*named))
    assert events_of(source) == events_of(source) == named
    assert source.where(39) == "line 40"


def test_an_export_loses_its_envelope_and_keeps_its_append_times(read):
    moved, spread = (
        VOTE | {"first_appended": 5, "offset": "mine"},
        json.dumps(VOTE, indent=1).encode() + b"\n",
    )
    source = read(export((0, EVERYWHERE), (0, moved), (1, EVERYWHERE), (1, spread), (1, b"junk", "not JSON")))
    assert events_of(source) == [
        EVERYWHERE | {"first_appended": 1_000},
        moved | {"id": ANY, "id_is_made": True},
        VOTE | {"first_appended": 1_003, "id": ANY, "id_is_made": True},
    ]
    assert source.summary == "Took 3 events from an export. Left out: records that the log rejected (1)."


def test_rejected_records_can_be_brought_home(read):
    source = read(export((0, VOTE), (1, VOTE, "wrong partition"), (1, b"", "empty")), rejected=True)
    assert events_of(source) == [VOTE | {"first_appended": 1_001, "id": ANY, "id_is_made": True}]
    assert "accepted (1); rejected records that are not valid events (1)" in source.summary
    for content in (json_lines(VOTE), "winner,loser\nx,y"):
        with pytest.raises(BadFile, match="--rejected is for"):
            read(content, rejected=True)


@pytest.mark.parametrize("shared", [[], [EVERYWHERE]])
def test_boards_that_take_turns_fold_as_they_do_in_a_log(read, monkeypatch, shared):
    monkeypatch.setattr(text, "BLOCK", 40_000)
    monkeypatch.setattr(records, "_KEPT_IN_MEMORY", 300_000)
    rng = np.random.default_rng(0)
    votes = [
        VOTE | {"board": f"b{board % 300}", "a": f"x{a}", "judge": f"j{judge}"}
        for board, (a, judge) in zip(rng.zipf(1.3, 6_000), rng.integers(9, size=(6_000, 2)), strict=True)
    ]
    content = json_lines(*votes, *shared, *votes[:9])
    ours, in_order = Fold(), Fold()
    fold_source(ours, "", read(content))
    in_order.apply(content.splitlines())
    assert (ours.names(), ours.position) == (in_order.names(), in_order.position)
    assert [each.ranking() for each in standings_of(map(ours.board, ours.names()))] == [
        each.ranking() for each in standings_of(map(in_order.board, in_order.names()))
    ]
    with pytest.raises(BadFile, match=r"line 6001: .*compared with itself"):
        fold_source(Fold(), "", read(json_lines(*votes, votes[7] | {"a": "y"}, *votes)))
