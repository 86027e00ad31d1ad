import csv
import io

import pytest

from tests.support.events import event, ranked, vote

GAMES = "a,b,winner,league\nA,B,A,x\nC,D,C,y\nE,D,E,y\n"


def test_a_file_gives_the_ranking_and_digest_of_the_same_events(cli, write):
    [found] = cli("rank", write("b.csv", "winner,loser\nNA,007\n007,null\n"), "--format", "json").rows
    expected = ranked([vote("NA", "007"), vote("007", "null")])
    assert found["digest"] == expected.digest
    assert [(e["entity"], e["rating"]) for e in found["entries"]] == [
        (e.entity, e.rating) for e in expected.entries
    ]


def test_the_table_says_plainly_that_there_are_two_components(cli, write):
    done = cli("rank", write("games.csv", GAMES))
    assert "2 components: no votes link them" in done.out
    assert "Took 3 rows" in done.err


def test_set_and_where_ask_what_if(cli, write):
    flags = ["--set", "model=elo", "--set", "elo_k=10", "--where", "league=x", "--format", "json"]
    [found] = cli("rank", write("games.csv", GAMES), *flags).rows
    assert [(entry["entity"], entry["rating"]) for entry in found["entries"]] == [("A", 1505), ("B", 1495)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rank", "missing.csv"], "missing.csv: No such file"),
        (["rank", "games.csv", "--set", "modle=elo"], "did you mean 'model'"),
        (["rank", "games.csv", "--set", "confidence=2"], "confidence"),
        (["rank", "games.csv", "--set", "elo"], "NAME=VALUE"),
        (["rank", "games.csv", "--where", "league=z"], "no vote has the tags league=z"),
        (["rank", "self.csv"], "nothing in it could be used"),
        (["replay"], "streamrank.db"),
        (["replay", "--log", "games.csv"], "games.csv"),
        (["replay", "--until", "yesterday"], "--until takes an offset, or a time"),
        (["import", "games.csv", "--follow"], "--follow needs a kafka://"),
    ],
)
def test_an_error_names_its_cause(cli, write, arguments, cause):
    write("games.csv", GAMES)
    write("self.csv", "winner,loser\nB,B\n")
    assert cause in cli(*arguments, fails=True).err


def test_names_stay_text_in_a_terminal_and_a_spreadsheet(cli, write):
    path = write(
        "votes.jsonl", [vote("=1+1", "[red]\x1b[2J\n"), event("entity", entity="=1+1", description=None)]
    )
    assert "[red]\\x1b[2J\\n" in cli("rank", path).out
    assert next(csv.DictReader(io.StringIO(cli("rank", path, "--format", "csv").out)))["entity"] == "'=1+1"


def test_a_table_is_cut_short_and_says_so_but_json_is_whole(cli, write):
    path = write("votes.jsonl", [vote(n, n + 1) for n in range(119)])
    assert "... and 20 more" in cli("rank", path).out
    assert len(cli("rank", path, "--format", "json").rows[0]["entries"]) == 120
