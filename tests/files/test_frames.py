import sys
from datetime import UTC, datetime

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamrank
from streamrank import Board, StreamrankError
from streamrank.messages import codec
from streamrank.messages.outputs import Ranking

DAYS = [datetime(2020, 1, 6, tzinfo=UTC)] * 3 + [datetime(2024, 1, 8, tzinfo=UTC)]
VOTES = {
    "left": ["fig"] * 4,
    "right": ["nut"] * 4,
    "winner": ["left"] * 3 + ["right"],
    "played": DAYS,
    "week": [1, 1, None, 2],
}


def leader(ranking):
    return ranking.entries[0].entity


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_frame_is_read_as_a_file_is(frame):
    votes = frame(VOTES)
    assert leader(streamrank.rank(votes)) == "fig"
    assert leader(streamrank.rank(votes, half_life_days=30)) == "nut"
    assert leader(streamrank.rank(votes, where={"week": 2})) == "nut"
    board = Board("frame")
    board.apply(votes)
    assert board.ranking() == streamrank.rank(votes, a="left", b="right", winner="winner")


def test_a_path_gives_the_same_as_its_frame(tmp_path):
    (path := tmp_path / "cup.csv").write_text("p,q,won,prompt\n1,2,1,7\n2,3,3,8\n")
    columns = {"a": "p", "b": "q", "winner": "won", "board": "cup"}
    assert streamrank.rank(path, **columns) == streamrank.rank(pd.read_csv(path), **columns)


def test_what_pandas_keeps_in_its_index_or_in_odd_types():
    dated = pd.DataFrame(VOTES).astype({"left": "category", "week": "Int64"}).set_index("played")
    dated = dated.assign(notes=[[1], "x", 2, None]).tz_convert("Asia/Tokyo")
    ranking = streamrank.rank(dated, half_life_days=30)
    assert (leader(ranking), ranking.as_of) == ("nut", DAYS[-1])
    assert leader(streamrank.rank(pd.DataFrame([[0, 1], [9, 0]], ["x", "y"], ["x", "y"]))) == "y"


def test_events_may_hold_timestamps_and_integer_tags():
    vote = {"type": "comparison", "board": "b", "a": "x", "b": "y", "outcome": "a"}
    spelled = Board("b")
    spelled.apply([vote | {"time": DAYS[0], "tags": {"week": "7"}}])
    for time in (
        pd.Timestamp(DAYS[0]).tz_convert("Asia/Tokyo"),
        pd.Timestamp("2020-01-06"),
        np.datetime64("2020-01-06"),
    ):
        board = Board("b")
        board.apply([vote | {"time": time, "tags": {"week": np.int64(7)}}])
        assert board.ranking() == spelled.ranking()


def test_a_control_finds_its_columns():
    rng = np.random.default_rng(0)
    size_a, size_b = rng.normal(1, 1, 2000), rng.normal(0, 1, 2000)
    a_won = rng.logistic(size=2000) < size_a - size_b - 0.5
    votes = pl.DataFrame({"winner": a_won, "size_a": size_a, "size_b": size_b}).with_columns(
        a=pl.lit("big"), b=pl.lit("good")
    )
    assert [leader(streamrank.rank(votes, **settings)) for settings in ({}, {"control": ["size"]})] == [
        "big",
        "good",
    ]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"p": ["x"], "q": ["y"], "r": ["x"]}, "Try a='p' b='q' winner='r'"),
        ({"a": ["x", "x"], "b": ["y", "y"], "winner": ["x", "z"]}, "row 1: .*skip_bad_rows=True"),
        ({"winner": ["x", "X"], "loser": ["y", "y"]}, "names='fold'"),
        ({"winner": ["x", "x"], "loser": ["y", "y"], "board": ["m", "n"]}, "'m', 'n'"),
        ({"winner": [], "loser": []}, "nothing in it could be used"),
    ],
)
def test_a_message_speaks_of_keywords_and_nothing_is_counted(columns, cause):
    board = Board("b")
    for count in (streamrank.rank, board.apply):
        with pytest.raises(StreamrankError, match=cause):
            count(pd.DataFrame(columns))
    assert board.ranking().events == 0


def test_rows_that_were_left_out_are_told_of():
    with pytest.warns(UserWarning, match=r"with itself \(1\)") as caught:
        streamrank.rank(pl.DataFrame({"winner": ["x", "x"], "loser": ["x", "y"]}))
    assert caught[0].filename == __file__


@pytest.fixture
def ranking():
    return streamrank.rank(
        pl.DataFrame({"winner": ["x", "$y$", "p"], "loser": ["$y$", "x", "q"], "count": [3000, 1000, 1]})
    )


def test_it_is_still_a_ranking(ranking):
    plain = msgspec.json.decode(codec.encode(ranking), type=Ranking)
    assert (isinstance(ranking, Ranking), plain == ranking, ranking != plain) == (True, True, False)
    assert ranking != msgspec.structs.replace(plain, offset=0)


def test_frames_out(ranking):
    expected = [(entry.entity, entry.rank, entry.rating) for entry in ranking.entries]
    assert ranking.to_polars().select("entity", "rank", "rating").rows() == expected
    assert list(ranking.to_pandas()[["entity", "rank", "rating"]].itertuples(index=False)) == expected
    assert list(Board("b").ranking().to_pandas().columns) == ranking.to_polars().columns


def test_chances(ranking, monkeypatch):
    assert ranking.predict("x", "$y$") == pytest.approx(0.75, abs=0.001)
    matrix = ranking.win_matrix()
    assert (matrix.loc["$y$", "x"], matrix.loc["x", "x"]) == (ranking.predict("$y$", "x"), 0.5)
    assert np.isnan(matrix.loc["x", "p"])
    for other, cause in (("p", "no votes link"), ("z", "no entity 'z'")):
        with pytest.raises(StreamrankError, match=cause):
            ranking.predict("x", other)
    monkeypatch.setitem(sys.modules, "pandas", None)
    np.testing.assert_array_equal(ranking.win_matrix().to_numpy(), matrix.to_numpy())


def test_a_plot_has_a_row_for_each_leader(ranking, tmp_path):
    [axes] = ranking.plot(tmp_path / "top.png", top=3).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [e.entity for e in ranking.entries[:3]]
    assert (tmp_path / "top.png").read_bytes().startswith(b"\x89PNG")
