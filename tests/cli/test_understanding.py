from pathlib import Path

import pytest

from tests.support.events import vote

JSON = ("--format", "json")


@pytest.fixture(autouse=True)
def log(cli, write):
    votes = [vote("A", "B", outcome, judge="fair") for outcome in ["a", "b", "tie"] * 4]
    votes += [vote("A", "B", judge="fan")] * 30 + [vote("B", "$C$", judge="fair")] * 20
    cli("import", write("votes.jsonl", votes))


def test_explain_gives_the_record_the_ranks_and_the_judges(cli):
    [found] = cli("explain", "b", "B", *JSON).rows
    assert found["a"]["record"] == {"opponent": None, "wins": 24, "losses": 34, "ties": 4}
    assert (found["a"]["best_rank"], found["a"]["worst_rank"]) == (1, 3)
    assert "24 won, 34 lost, 4 tied" in cli("explain", "b", "B").out


def test_explain_gives_the_chance_that_one_is_better_and_who_made_it_so(cli):
    [found] = cli("explain", "b", "A", "B", *JSON).rows
    # One judge alone makes the difference, which is no ground to be sure.
    assert 0.7 < found["chance_a_is_better"] < 0.95
    assert {each["judge"]: each["points"] > 0 for each in found["judges"]} == {"fan": True, "fair": False}
    assert "is better than B is 50.0%" in cli("explain", "b", "A", "B", "--until", 11).out
    assert "no entity 'Z'" in cli("explain", "b", "A", "Z", fails=True).err


def test_judges_lists_each_judge(cli):
    assert [(row["judge"], row["votes"]) for row in cli("judges", *JSON).rows] == [("fair", 32), ("fan", 30)]
    assert "picks the first side" in cli("judges", "b").out


def test_diff_shows_what_changed(cli):
    first, _, new = cli("diff", "b", 11, *JSON).rows
    assert (first["entity"], first["rating_before"], first["new_comparisons"]) == ("A", 1500, 30)
    assert (new["entity"], new["rank_before"], new["rank_after"]) == ("$C$", None, 3)
    assert {row["rating_change"] for row in cli("diff", "b", 5, 11, *JSON).rows} == {0}


def test_history_follows_the_leaders_and_draws_them(cli):
    rows = cli("history", "b", "--points", 2, "--top", 1, *JSON).rows
    assert [(row["entity"], row["events"]) for row in rows] == [("A", 31), ("A", 62)]
    assert rows[0]["rating"] == cli("replay", "--until", 30, *JSON).rows[0]["entries"][0]["rating"]
    cli("history", "b", "--plot", "ratings.svg")
    assert "$C$" in Path("ratings.svg").read_text()
