from collections import Counter

import pytest

from streamrank.files.records import BadFile
from tests.files.reading import events_of, read_path, votes_of


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "model_a,model_b,winner,judge,tstamp\nx,y,model_b,j,1700000000.5",
            {"judge": "j", "time": 1700000000500},
        ),
        ("left,right,winner\nx,y,right", {}),
        ("worker,left,right,label\nj,x,y,y", {"judge": "j"}),
        ("home_team,away_team,home_score,away_score,neutral\nx,y,9,10,TRUE", {"tags": {"neutral": "TRUE"}}),
        ("Team 1,Team 2,Score 1,Score 2\nx,y,0,1", {}),
        ("player1,player2,player1_score,player2_score\nx,y,0,1", {}),
        ("id,a,b,outcome,board\n7,x,y,b,cups", {"board": "cups", "tags": {"id": "7"}}),
        ("a,b,winner,time\nx,y,b,3.5", {"tags": {"time": "3.5"}}),
        ("winner,loser\nx,y", {"outcome": "a"}),
        ("winner,loser,draw\nx,y,TRUE", {"outcome": "tie", "tags": {"draw": "TRUE"}}),
    ],
)
def test_the_usual_layouts_need_no_flags(read, content, expected):
    plain = {"type": "comparison", "board": "votes", "a": "x", "b": "y", "outcome": "b"}
    assert events_of(read(content)) == [plain | expected]


def test_flags_name_other_columns(read):
    flags = {"a": "p", "b": "Q", "winner": "r", "judge": "s", "time": "t", "id": "u", "board_column": "v"}
    source = read("p;q;r;s;t;u;v;w\nx;y;0;j;2024-01-01;7;cups;0,5", with_ids=True, weight="w", **flags)
    vote = {"type": "comparison", "board": "cups", "a": "x", "b": "y", "outcome": "b"}
    assert events_of(source) == [vote | {"judge": "j", "time": 1704067200000, "id": "7", "weight": 0.5}]


def test_the_board_flag_beats_a_board_column(read):
    assert events_of(read("winner,loser,board\nx,y,cups", board="all"))[0]["board"] == "all"


def test_sides_and_scores_follow_columns_that_were_named_the_other_way_round(read):
    assert votes_of(read("left,right,winner\nx,y,left", a="right", b="left")) == [("y", "x", "b")]
    assert votes_of(read("home,away,home_goals,away_goals\nx,y,1,0", a="away", b="home")) == [("y", "x", "b")]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("p,q,r\nx,y,x", {}, "--a and --b, out of 'p', 'q', 'r'"),
        ("a,b,r\nx,y,x", {}, "cannot tell who won"),
        ("window1,window2\nx,y", {"a": "window1", "b": "window2"}, "cannot tell who won"),
        ("a,b,winner\nx,y,x", {"judge": "who"}, "--judge 'who' is not one of the columns"),
        ("a,b,winner,Winner\nx,y,x,y", {}, "could each be --winner"),
        ("a,b,winner,winner\nx,y,x,y", {}, "could each be --winner"),
        ("a,b,s,t\nx,y,1,2", {"score_a": "s"}, "both --score-a and --score-b"),
        ("a,b,score_a,score_b\nx,y,1,", {}, "line 2: column 'score_b' is empty"),
        ("winner,loser,w\nx,y,inf", {"weight": "w"}, "line 2: column 'w' holds 'inf'"),
    ],
)
def test_what_cannot_be_told_is_asked(read, content, options, cause):
    with pytest.raises(BadFile, match=cause):
        read(content, **options)


def test_real_files(shared_data):
    def outcomes(name):
        return Counter(outcome for _, _, outcome in votes_of(read_path(shared_data / name)))

    crowd, football = outcomes("llmfao/crowd-comparisons.csv"), outcomes("football/results.csv")
    assert (crowd.total(), crowd["tie"]) == (8_931, 3_471)
    assert (football.total(), football["tie"]) == (49_520, 11_258)
    assert outcomes("llmfao/gpt3-crowd-comparisons.csv") == {"a": 1_352, "b": 593, "tie": 194}
