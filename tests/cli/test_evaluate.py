import gzip
import math
from pathlib import Path
from random import Random

import numpy as np
import pytest

from streamrank.insight.evaluation import evaluate
from streamrank.models.base import POINTS_PER_LOGIT
from tests.support import worlds
from tests.support.events import event, ranked, ratings, settings, vote
from tests.support.traffic import folded, mixed_records

PAGES = [event("choice", "q", shown=["x", "y", "z"], chosen=[chosen]) for chosen in "zzzyzzzz"]
LABELS = "board,entity,label\nq,z,2\nq,y,1\n"


def scores(cli, *arguments):
    return {row["method"]: row for row in cli("evaluate", *arguments, "--format", "json").rows}


@pytest.mark.parametrize("given", [{}, {"model": "elo"}, {"side_bias": True}])
def test_votes_are_predicted_by_the_ranking_of_the_earlier_ones(cli, write, given):
    rng = np.random.default_rng(1)
    votes = worlds.random_votes(rng, rng.normal(0, 2, 10), 200)
    found = scores(cli, write("votes.jsonl", [settings(**{"seed": 1} | given), *votes]))
    ranking = ranked(votes[:150], **given)
    rating, losses = ratings(ranking), []
    for each in votes[150:]:
        gap = (rating[each["a"]] - rating[each["b"]] + (ranking.side_bias or 0)) / POINTS_PER_LOGIT
        losses.append(math.log1p(math.exp(-gap if each["outcome"] == "a" else gap)))
    assert (found["streamrank"]["held_out"], found["even chances"]["log_loss"]) == (50, 0.6931)
    assert found["streamrank"]["log_loss"] == pytest.approx(np.mean(losses), abs=1e-4)


def test_clicks_are_predicted_with_positions_and_scored_by_labels(cli, write):
    found = scores(cli, write("clicks.jsonl", PAGES), "--labels", write("labels.csv", LABELS))
    ranking = ranked([page | {"board": "b"} for page in PAGES[:6]])
    appeal = np.exp(np.add([ratings(ranking)[e] for e in "xyz"], ranking.position_effects) / POINTS_PER_LOGIT)
    assert found["streamrank"]["log_loss"] == pytest.approx(-math.log(appeal[2] / appeal.sum()), abs=1e-4)
    displayed = (1 / math.log2(3) + 3 / 2) / (3 + 1 / math.log2(3))
    assert [row["ndcg"] for row in found.values()] == [1, round(displayed, 4), 1]
    printed = cli("evaluate", "clicks.jsonl", "--labels", write("more.csv", LABELS + "Q,x,1\n"))
    assert "NDCG@5" in printed.out
    assert "2 of 3" in printed.err


@pytest.mark.parametrize("seed", range(8))
def test_any_mix_of_events_gives_finite_scores(seed):
    fold = folded(mixed_records(Random(seed), 40 * (seed + 1), boards=("a", "b", "c")))
    labels = {(board, f"e{n}"): n for board in "ab" for n in range(4)}
    for score in evaluate([fold.board(name) for name in fold.names()], 0.4, labels):
        assert 0 < score.log_loss < 20
        assert score.ndcg is None or 0 <= score.ndcg <= 1


def test_the_latest_are_held_out_however_the_file_is_sorted_and_a_half_life_follows_a_change(cli, write):
    days = np.datetime64("2020-01-01") + np.arange(400)
    rows = [f"x,y,{'x' if (n < 200) != (n % 10 == 0) else 'y'},{day}\n" for n, day in enumerate(days)]
    oldest, newest = (write(f"days{n}.csv", "a,b,winner,date\n" + "".join(rows[::n])) for n in (1, -1))
    assert scores(cli, oldest) == scores(cli, newest)
    assert scores(cli, newest)["streamrank"]["log_loss"] > 0.8
    assert scores(cli, newest, "--set", "half_life_days=20")["streamrank"]["log_loss"] < 0.45


def test_a_log_and_its_export_score_as_the_file_does(cli, write):
    events = [*PAGES, *(vote("p", "q", board=f"b{n % 5}") for n in range(40)), event("entity", entity="e")]
    expected = cli("evaluate", write("events.jsonl", events)).out
    assert "2 clicked lists held out" in expected
    assert "10 votes held out" in expected
    cli("import", "events.jsonl", "--partitions", 3)
    write("export.jsonl", cli("export").out)
    assert cli("evaluate", "streamrank.db").out == cli("evaluate", "export.jsonl").out == expected
    assert "votes" not in cli("evaluate", "streamrank.db", "--board", "q").out


@pytest.mark.parametrize(
    "content",
    [
        gzip.compress(LABELS.replace(",", "\t").encode()),
        "Query;Doc ID;Grade;note\r\n\r\nq;z;2,0;\r\nq; y ;1;\r\nq;x;;".encode("utf-16"),
        b'\xef\xbb\xbflabel,entity\n2,"z"\n1,y\n-1,x\n',
    ],
    ids=["gzip", "utf-16", "byte order mark"],
)
def test_labels_as_people_save_them(cli, write, content):
    Path("saved").write_bytes(content)
    expected = scores(cli, write("clicks.jsonl", PAGES), "--labels", write("labels.csv", LABELS))
    assert scores(cli, "clicks.jsonl", "--labels", "saved") == expected


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ("q,z,2\n", "no entity column"),
        (LABELS + "q,x,good\n", "line 4: column 'label' holds 'good', where a label up to 100"),
        (LABELS + "q,z,1\n", "line 4: 'z' already has another label"),
        (LABELS + "q,x\n", "line 4: the header has 3 cells"),
        ("board,entity,label\nother,z,2\n", "no label above 0"),
    ],
)
def test_bad_labels_are_named(cli, write, labels, cause):
    arguments = write("clicks.jsonl", PAGES), "--labels", write("labels.csv", labels)
    assert cause in cli("evaluate", *arguments, fails=True).err


def test_there_must_be_something_to_hold_out(cli, write):
    assert "nothing to predict" in cli("evaluate", write("one.jsonl", PAGES[:1]), fails=True).err
    assert "between 0 and 1" in cli("evaluate", "one.jsonl", "--holdout", 25, fails=True).err
