"""Nothing counts twice, and `import` says what it did."""

import re

import orjson
import pytest

from streamrank.files import importing, votes
from streamrank.log.port import LogUnavailable

VOTE = {"type": "comparison", "a": "x", "b": "y", "outcome": "a"}
HEADER = "home,away,home_score,away_score\n"


@pytest.fixture
def load(cli, write):
    """Imports the content to board `cup`, and gives how many events were new and how many already there."""

    def load(content, *flags):
        done = cli("import", write("cup.txt", content), *flags)
        return tuple(map(int, re.search(r"board.*: (\d+) new, (\d+) already there", done.out).groups()))

    return load


def counted(cli):
    return sum(ranking["events"] for ranking in cli("replay", "--format", "json").rows)


@pytest.mark.parametrize(
    "grown",
    [
        lambda rows: HEADER + "x,y,1,0\n" * rows,
        lambda rows: HEADER + "x,y,1,0\nx,z,NA,NA\n" * rows,
        lambda rows: [VOTE] * rows,
        lambda rows: [{"winner": "x", "loser": "y", f"note {n}": "!"} for n in range(rows)],
        lambda rows: "race,driver,place\n" + "".join(f"{n},x,1\n{n},y,2\n" for n in range(rows)),
        lambda rows: "".join(f'[White "x"] [Black "y"] [Result "1-0"] [T{n} "!"] 1-0\n' for n in range(rows)),
    ],
    ids=["table", "ending in a row without a vote", "events", "with new keys", "races", "PGN"],
)
def test_of_a_file_that_has_grown_only_the_rest_is_new(cli, load, grown):
    assert [load(grown(rows)) for rows in (2, 2, 3, 5, 3)] == [(2, 0), (0, 2), (1, 2), (2, 3), (0, 3)]
    assert (load(grown(6), "--as-new"), load(grown(6), "--as-new")) == ((6, 0), (6, 0))
    assert (load(grown(6)), counted(cli)) == ((0, 6), 17)


def test_another_file_or_board_counts_in_full(cli, load):
    assert load(HEADER + "x,y,1,0\nx,y,2,0\n") == (2, 0)
    assert load(HEADER + "x,y,1,0\nx,y,0,2\nx,y,2,0\n") == (3, 0)
    assert load(HEADER + "x,y,1,0\nx,y,2,0\n", "--board", "other") == (2, 0)


@pytest.mark.parametrize(
    ("content", "more", "old_id"),
    [
        ("winner,loser,Freq,event_date\nx,y,30,20240131\n", "y,x,1,20240201\n", "71e6776a3307e4a2e686-1"),
        (
            [{"model_a": "x", "model_b": "y", "winner": "tie", "chat": [{"a": 1}]}],
            [{"model_a": "y", "model_b": "x", "winner": "tie"}],
            "fd72edb04a217b24536f-1",
        ),
        ([VOTE], [VOTE], "32fe7c1d0bcf988b9fde-1"),
    ],
)
def test_what_release_0_1_0_imported_is_not_counted_again(cli, write, load, content, more, old_id):
    cli("import", write("old.jsonl", [VOTE | {"board": "cup", "id": old_id}]))
    assert (load(content)[0], load(content + more)[0], counted(cli)) == (0, 1, 2)


def test_an_ordering_that_has_grown_is_not_counted_twice(cli, write, load):
    load(race := "race,driver,place\nn,x,1\nn,y,2\n")
    assert "line 4 adds to an ordering" in cli("import", write("cup.txt", race + "n,z,3\n"), fails=True).err


def test_events_with_their_own_ids_are_told_from_those_in_the_log(cli, write, load):
    click = {"type": "click", "impression": "i", "entity": "x"}
    assert load([VOTE | {"id": "1"}, VOTE | {"id": "2"}, click]) == (3, 0)
    again = [VOTE | {"id": "3"}, click, VOTE | {"id": "1", "time": 5}, VOTE | {"id": "2", "outcome": "b"}]
    assert "1 new, 3 already there. Of those, 1 differ" in cli("import", write("cup.txt", again)).out
    assert len(cli("export").rows) == 4


@pytest.mark.parametrize("board", ["cup", "*"])
def test_a_setting_can_be_changed_back(cli, load, board):
    load([VOTE], "--partitions", 2)
    for model, expected in [("elo", 1), ("elo", 0), ("bradley-terry", 1), ("elo", 1), ("elo", 0)]:
        assert load([{"type": "settings", "board": board, "settings": {"model": model}}])[0] == expected
        assert cli("replay", "--format", "json").rows[0]["settings"]["model"] == model


def test_an_entity_can_be_retired_again(cli, load):
    load([VOTE])
    for retired in (True, False, True):
        load([{"type": "entity", "entity": "x", "retired": retired}])
        assert cli("replay", "--format", "json").rows[0]["entities"] == 2 - retired


def test_an_interrupted_import_says_how_far_it_came_and_goes_on_from_there(cli, write, load, monkeypatch):
    content, append, calls = "a,b,wins_a,wins_b\nx,y,2,1\nx,z,1,1\n", importing.append_prepared, []

    async def failing_later(*arguments):
        if calls:
            raise LogUnavailable("no answer")
        calls.append(await append(*arguments))

    with monkeypatch.context() as patch:
        patch.setattr(votes, "CHUNK", 2)
        patch.setattr(importing, "append_prepared", failing_later)
        assert (
            "no answer. Imported 2 of 5 new events"
            in cli("import", write("cup.txt", content), fails=True).err
        )
    assert (load(content), counted(cli)) == ((3, 2), 5)


def test_an_export_is_imported_whatever_its_log_took_for_a_repeat(cli, write, load):
    choice = {
        "type": "choice",
        "board": "cup",
        "id": "1",
        "shown": ["x", "y"],
        "chosen": ["x"],
        "time": 1_700_000_000,
    }
    lines = [{"partition": 0, "offset": n, "append_time": 5} | choice | {"weight": n + 1} for n in range(2)]
    load(b"\n".join(map(orjson.dumps, lines)).decode())
    assert counted(cli) == 1
    assert "epoch seconds" in cli("import", write("new.jsonl", [choice]), fails=True).err


def test_a_half_life_needs_times(cli, write):
    done = cli("rank", write("cup.csv", "winner,loser\nx,y"), "--set", "half_life_days=30", fails=True)
    assert "--time" in done.err


def test_an_event_with_a_misspelled_type_is_not_read_as_a_row(cli, write):
    ballot = {"type": "Ordering", "order": [["x"], ["y"]], "weight": 9}
    assert "'Ordering'" in cli("import", write("cup.jsonl", [ballot]), fails=True).err


def test_counts_rank_alike_as_events_and_as_weights_or_not_at_all(cli, write, monkeypatch):
    file = write("wins.csv", "a,b,wins_a,wins_b\nx,y,60,35\ny,z,30,20\nx,z,5,50")

    def ratings():
        [ranking] = cli("rank", file, "--format", "json").rows
        return [entry[field] for entry in ranking["entries"] for field in ("rating", "low", "high")]

    as_events = ratings()
    monkeypatch.setattr(votes, "_MOST_REPEATED", 199)
    assert ratings() == pytest.approx(as_events)
    assert "Use bradley-terry" in cli("rank", file, "--set", "model=elo", fails=True).err
    assert "weights of 6 events" in cli("import", file).err
