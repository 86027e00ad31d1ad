from collections import Counter

import pytest

from streamrank.files.records import BadFile
from tests.files.reading import events_of, folded, json_lines, read_path, votes_of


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
        ("p,q,r\nx,y,x", {}, "out of 'p', 'q', 'r'. Try --a p --b q --winner r$"),
        ("a,b,r\nx,y,x", {}, "--winner r$"),
        ("Home,ASH,BOX,COB\nAsh Vale,-,2-1,0-0\nBoxley,1-1,-,0-3\nCobham,2-0,1-2,-", {}, "is not read"),
        ("Home,A,B,C\nAsh,-,2-1,0-0\nBox,1-1,-,0-3\nCob,2-0,1-2,-", {}, "this layout is not read"),
        ("window1,window2\nx,y", {"a": "window1", "b": "window2"}, "this layout is not read"),
        ("a,b,winner\nx,y,x", {"judge": "who"}, "--judge 'who' is not one of the columns"),
        ("a,b,winner,Winner\nx,y,x,y", {}, "could each be --winner"),
        ("a,b,winner,winner\nx,y,x,y", {}, "could each be --winner"),
        ("a,b,s,t\nx,y,1,2", {"score_a": "s"}, "--score-a s --score-b t$"),
        ("winner;loser;count\nx;y;1.200\ny;x;7", {}, "line 2: .*thousands or decimals"),
        ("race,driver,place\nNorth,x,1\nNORTH,y,2", {}, "'North' and 'NORTH'"),
        ("winner,loser,p,q\nx,y,1,2\nx,y,oops,2", {"features": "f=p:q"}, "line 3: .*a number is needed"),
        (
            "us,goals,them,got,won\n" + "".join(f"x{n},1,y{n},2,y{n}\n" for n in range(5)),
            {},
            "--a us --b them --winner won$",
        ),
        ("winner,loser,count\nx,y,about 3\ny,x,2", {}, "line 2: .*a count is needed"),
        ("p,q,r\n1,2,3\n2,3,1\n3,1,2", {}, "'p', 'q', 'r'"),
        (",x,y,z\nx,0,1,1\ny,1,0,1\nzz,1,1,0", {}, "line 4: .*'zz', which heads no column"),
        ("a,b,s,t\nx,y,1,2", {"score_a": "s", "winner": "t"}, "belong to different layouts"),
        ("winner1_name,winner2_name,loser1_name,loser2_name\np,q,r,s", {}, "teams are not read"),
        ("run,dog,pos\nn,x,1\nn,y,2\ns,x,2\ns,y,1", {}, "Try --group run --entity dog --place pos$"),
        ("team,played,elo\n" + "".join(f"t{n},{n},15{n}\n" for n in range(9)), {}, "layout is not read"),
        ("a,b,score_a,score_b\nx,y,1,", {}, "line 2: column 'score_b' is empty"),
        (",x,y,z\nx,0,4,2\ny,4,0,1\nz,2,1,0", {}, "the matrix is symmetric"),
        (
            "race,name,place\n1,x,1\n1,y,0\n2,x,1\n2,y,2",
            {},
            "line 3: .*'0', which could be first or unplaced",
        ),
        ("m1,m2,m3,rank1,rank2,rank3\nx,y,z,1,2,3\nx,y,z,1,2,0", {}, "line 3: .*first or unplaced"),
        ("query,item,position,clicked\nq,x,1,0\nq,y,2,1\nr,x,1,1\nr,y,2,0", {}, "layout is not read"),
        ("rank_1,rank_2,rank_3\n2,3,1\n1,2,3", {}, "or the place of entity 1"),
        ("player_1,player_2,rank_1,rank_2,won\nx,y,1,2,y", {}, "--winner won$"),
        ("a,b,score_a,score_b,winner\nx,y,3,1,0\nx,y,0,1,1", {}, "line 2: .*contradicts the scores"),
        ("day,hall,p1_ring,p1_win,p2_ring,p2_win\n3,7,x,0,y,1", {}, "--wins-a p1_win --wins-b p2_win$"),
        ("date,away,home_score,away_score\n2024-01-31,x,1,2", {}, "layout is not read"),
        ("a,b,wins_a,games\nx,y,3,10\ny,z,2,5", {}, "layout is not read"),
        ("red,blue,title_bout\nx,y,False\ny,z,True", {}, "layout is not read"),
        (
            "row,age,weight,height\n" + "".join(f"{n},{n + 1},7{n},18{n}\n" for n in range(9)),
            {},
            "is not read",
        ),
        (
            'stop,zones\nx,"Town 8th, Town 16th, Town 17th"\ny,"Town 4th, Town 5th, Town 6th"',
            {},
            "'stop', 'zones'",
        ),
        ("field1,field2,win1,win2\n111,110,1,2\n110,101,0,3", {}, "Try --a field1 --b field2$"),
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


def brief(source):
    """Each distinct vote, and how often it counts."""
    folded(source)
    found = Counter()
    for event in events_of(source):
        order = ">".join(map("=".join, event.get("order", ())))
        found[order or f"{event['a']} {event['b']} {event['outcome']}"] += event.get("weight", 1)
    return found


GAMES = [{"score": "B>>A", "judgment": "..."}, {"score": "A=B"}]
PGN = """[Event "Club \\"night\\""]
[White "x"]
[Black "y"]
[Board "3"]
[Date "2020.??.??"]
[Result "1/2-1/2"]

1. e4 { a note
[White "nobody"] } e5 ; {
1/2-1/2

[White "y"] [Black "x"] [Result "0-1"] 1. f3 0-1
[White "x"] [Black "y"] [Result "*"] *
[White "?"] [Black "y"] [Result "1-0"] 1-0
"""
LAYOUTS = {
    "counts": ("winner,loser,Freq\nx,y,1\ny,x,30\nx,x,NA\nx,z,0", {"x y a": 1, "y x a": 30}),
    "huge counts": ("winner,loser,count\nx,y,900000000\ny,x,2.5", {"x y a": 9e8, "y x a": 2.5}),
    "thousands": ('winner,loser,wins\nx,y,"1,200"\ny,x,7', {"x y a": 1200, "y x a": 7}),
    "NaN": ('[{"a": "NaN", "b": "y", "winner": 1},\n{"a": "x", "b": "y", "winner": NaN}]', {"NaN y a": 1}),
    "spaced races": ("race,driver,place\nN 1,x,1\nN  1,y,2", {"x>y": 1}),
    "votes": ("winner,loser,votes\nx,y,3", {"x y a": 3}),
    "winner or tie": ("Winner/tie,Loser/tie,PtsW,PtsL\nx,y,31,10\nx,z,20,20", {"x y a": 1, "x z tie": 1}),
    "not chosen": ("candidate_chosen,candidate_not_chosen\nx,y", {"x y a": 1}),
    "a name before points": ("player_1,player_2,result,pts_1,pts_2\nx,y,y,3000,200", {"x y b": 1}),
    "a side before scores": ("model_a,model_b,score_a,score_b,verdict\nx,y,7,7,A", {"x y a": 1}),
    "no result": ("team1,team2,winner\nx,y,y\nx,y,no result", {"x y b": 1}),
    "places from 0": ("race,horse,pos\n1,x,1\n1,y,0\n1,z,PU\n2,x,0\n2,y,1", {"y>x": 1, "x>y": 1}),
    "crosstable": (",x,y,z\nx,X,1,½\ny,0,X,0\nz,½,1,X", {"x y a": 1, "x z a": 0.5, "z x a": 0.5, "z y a": 1}),
    "columns from pandas": (
        [{"winner": {"0": "x", "1": "y"}, "loser": {"0": "y", "1": "z"}}],
        {"x y a": 1, "y z a": 1},
    ),
    "columns as lists": ([{"winner": ["x", "y"], "loser": ["y", "z"]}], {"x y a": 1, "y z a": 1}),
    "as jq prints": ('{\n "winner": "x",\n "loser": "y"\n}\n' * 2, {"x y a": 2}),
    "row numbers": ("n,winner,loser\n1,x,y\n2,x,y", {"x y a": 2}),
    "counts from R": ('"winner" "loser" "Freq"\n"1" "x 1" "y" 3\n"2" "y" "y" NA', {"x 1 y a": 3}),
    "wins": (
        "home.team,away.team,home.wins,away.wins\nx,y,4,0\ny,x,1,2",
        {"x y a": 4, "y x a": 1, "y x b": 2},
    ),
    "wins and ties": ("school1,school2,win1,win2,tied\nx,y,2,1,3", {"x y a": 2, "x y b": 1, "x y tie": 3}),
    "one-hot": (
        "model_a,model_b,winner_model_a,winner_model_b\nx,y,0,1\nx,y,0,0",
        {"x y b": 1, "x y tie": 1},
    ),
    "matrix": (",x,y.1,Total\nx,-,7,7\ny 1,3,x,3\nTotal,3,7,10", {"x y 1 a": 7, "y 1 x a": 3}),
    "score in one cell": ("Team 1,FT,Team 2\nx,1-2,y\nx,,z", {"x y b": 1}),
    "chosen": ("chosen,rejected,chosen_model,rejected_model\nYes,No,x,y", {"x y a": 1}),
    "football-data": (
        "Div,Date,Time,HomeTeam,AwayTeam,FTHG,FTAG,FTR,HTHG,HTAG,,\nE0,09/08/19,20:00,x,y,0,1,A,1,0\n,,,",
        {"x y b": 1},
    ),
    "tennis": (
        "winner_id,winner_name,loser_id,loser_name,score,winner_rank,loser_rank\n1,x,2,y,6-1,9,3",
        {"x y a": 1},
    ),
    "AlpacaEval": (
        [{"generator_1": "x", "generator_2": "y", "preference": n} for n in (1.0, 0, None)],
        {"x y a": 1, "x y tie": 1},
    ),
    "Arena-Hard": (
        [{"model": "x", "baseline": "y", "games": games} for games in (GAMES, [None, {"score": "A>B"}])],
        {"y x b": 3, "x y tie": 1, "x y a": 1},
    ),
    "Arena-Hard 0.1": (
        [{"model": "x", "judge": "j", "games": GAMES}],
        {"baseline x b": 3, "x baseline tie": 1},
    ),
    "MT-Bench": (
        [
            {
                "model_1": "x",
                "model_2": "y",
                "g1_winner": "model_1",
                "g2_winner": "model_1",
                "judge": ["j", "v2"],
            }
        ],
        {"x y a": 1, "y x b": 1},
    ),
    "nested": (
        [
            {
                "name": "Cup",
                "rounds": [
                    {
                        "matches": [
                            {
                                "team1": {"name": "x", "code": "X"},
                                "team2": {"name": "y", "code": "Y"},
                                "score": {"ht": [1, 0], "ft": [1, 2]},
                            }
                        ]
                    }
                ],
            }
        ],
        {"x y b": 1},
    ),
    "races": (
        "season,round,driver,position\n1,1,x,2nd\n1,1,y,1st\n2,1,x,T1\n2,1,y,T1\n2,1,z,DNF\n2,2,z,1",
        {"y>x": 1, "x=y": 1},
    ),
    "questions": (
        "question_id,annotator,model,rank\n1,j,x,1\n1,k,x,2\n1,j,y,2\n1,k,y,1",
        {"x>y": 1, "y>x": 1},
    ),
    "names and ranks": (
        "model_1,model_2,model_3,rank_1,rank_2,rank_3\nx,y,z,2,2,1\nx,y,,1,2,",
        {"z>x=y": 1, "x>y": 1},
    ),
    "ranks with gaps": ("system1Id,system2Id,system1rank,system2rank\nx,y,5,3\nx,y,-1,2", {"y>x": 1}),
    "ballots": ("first,second,third,count\nz,x,y,2\ny,x,,1", {"z>x>y": 2, "y>x": 1}),
    "order in a cell": ("voter,ranking\nj,x > y = z", {"x>y=z": 1}),
    "order in a list": ([{"voter": "j", "ranking": ["x", ["y", "z"], 7]}], {"x>y=z>7": 1}),
    "PrefLib": (
        "# DATA TYPE: toi\n# ALTERNATIVE NAME 1: x\n# ALTERNATIVE NAME 2: y, jr\n# ALTERNATIVE NAME 3: x\n"
        "5: 2, {1, 3}\n2: 1,2\n9: 1\n",
        {"y, jr>x=x (3)": 5, "x>y, jr": 2},
    ),
    "old PrefLib": ("2\n1,x \n2,y\n7,7,2\n5,2,1\n2,{1,2}\n", {"y>x": 5, "x=y": 2}),
    "PGN": (PGN, {"x y tie": 1, "y x b": 1}),
}


@pytest.mark.parametrize(("content", "votes"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_vote_counts_with_no_flags(read, content, votes):
    source = read(content if isinstance(content, str) else json_lines(*content))
    assert (brief(source), set(folded(source))) == (votes, {"votes"})


@pytest.mark.parametrize(
    ("content", "options", "votes"),
    [
        (
            "a,b,winner_a,winner_b,tie\nx,y,0,0,1\nx,y,0,1,0",
            {"winner": "winner_a"},
            {"x y tie": 1, "x y b": 1},
        ),
        ("a,b,a_won,draw\nx,y,0,1\nx,y,0,0", {"winner": "a_won"}, {"x y tie": 1, "x y b": 1}),
        ("winner,loser,k,w\nx,y,3,0.5", {"count": "k", "weight": "w"}, {"x y a": 1.5}),
        ("winner,loser,count\nx,y,3", {"count": ""}, {"x y a": 1}),
        ("a,b,p,q,id\nx,y,2,1,7", {"wins_a": "p", "wins_b": "q", "id": "id"}, {"x y a": 2, "x y b": 1}),
        (
            "g,h,e,s\n1,1,x,5\n1,1,y,9\n1,2,x,9\n1,2,y,5",
            {"group": "g,h", "entity": "e", "points": "s"},
            {"y>x": 1, "x>y": 1},
        ),
        ("white,black,result\nx,y,1-0", {"a": "black", "b": "white"}, {"y x b": 1}),
        (
            '{"p": [{"n": "x"}, {"n": "y"}], "r": {"won": "y"}}',
            {"a": "p.0.n", "b": "p.1.n", "winner": "r.won"},
            {"x y b": 1},
        ),
        (
            '{"old": [{"winner": "x", "loser": "y"}], "new": [{"winner": "y", "loser": "x"}]}',
            {"rows": "new"},
            {"y x a": 1},
        ),
    ],
)
def test_flags_choose_a_layout(read, content, options, votes):
    assert brief(read(content, **options)) == votes


def test_a_field_that_holds_an_object_is_no_name(read):
    with pytest.raises(BadFile, match=r"--a 'chosen' holds a list or an object.*'chosen\.value'"):
        read('[{"chosen": {"value": "x"}, "rejected": {"value": "y"}}]', a="chosen", b="rejected")


def test_spacing_and_unicode_form_never_split_a_name(read):
    rows = ["Zoë Ash,y,Zoë\u00a0Ash", "Zoe\u0308  Ash,y,y", "y,\u200bZoë Ash,tie"]
    expected = {"Zoë Ash y a": 1, "Zoë Ash y b": 1, "y Zoë Ash tie": 1}
    assert brief(read("\n".join(["a,b,winner", *rows]))) == expected


def test_names_that_differ_only_in_case_need_a_decision(read):
    content = "winner,loser,board\nx,Santos,cup\nSANTOS,x,cup"
    with pytest.raises(BadFile, match=r"'Santos' and 'SANTOS'.*--names fold"):
        read(content)
    assert brief(read(content, names="fold")) == {"x Santos a": 1, "Santos x a": 1}
    apart = {"x Santos a": 1, "SANTOS x a": 1}
    assert brief(read(content, names="exact")) == brief(read(content + "s")) == apart


@pytest.mark.parametrize(
    "row", ["x,y,error,2024-01-01", "x,y,a,never", "x,y", ",y,a,", f"{'x' * 2001},y,a,"], ids=range(5)
)
def test_a_bad_row_stops_the_reading_unless_it_may_be_left_out(read, row):
    content = f"a,b,winner,date\nx,y,b,\n{row}\nx,x,a,\nx,y,,"
    with pytest.raises(BadFile, match=r"line 3: .*--skip-bad-rows"):
        read(content)
    source = read(content, skip_bad_rows=True)
    assert brief(source) == {"x y b": 1}
    for cause in ("that cannot be read", "that compare an entity with itself", "without an answer"):
        assert f"rows {cause} (1)" in source.summary


def test_skipping_is_not_offered_where_nothing_would_remain(read):
    with pytest.raises(BadFile, match=r"or tie$"):
        read("a,b,winner\nx,y,error")


@pytest.mark.parametrize(
    ("content", "options", "features"),
    [
        ("a,b,winner,length_a,length_b\nx,y,a,812,340", {}, {"length": [812, 340]}),
        ("generator_1,generator_2,preference,output_1,output_2\nx,y,1,1234,No", {}, {"length": [4, 2]}),
        ("winner,loser,loser_age,winner_age\nx,y,30,20", {"features": "age"}, {"age": [20, 30]}),
        ("winner,loser,p,q\nx,y,1.5,2", {"features": "price=p:q"}, {"price": [1.5, 2]}),
        ("a,b,winner,length_a,length_b\nx,y,a,812,", {}, None),
    ],
)
def test_pairs_of_columns_are_features(read, content, options, features):
    source = read(content, **options)
    assert (events_of(source)[0].get("features"), len(folded(source))) == (features, 1)
