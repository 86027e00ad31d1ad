import io
import json
import sys
from datetime import UTC, date, datetime

import polars as pl
import pytest
import xlsxwriter

from streamrank.files.records import BadFile
from tests.files.reading import events_of, json_lines, votes_of

ARENA = {"model_a": "x", "model_b": "y", "winner": "model_b"}


def workbook(**sheets):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return saved.getvalue()


def test_json_rows_keep_their_spelling_and_say_what_was_left_out(read):
    row = '{"model_a": 7, "model_b": 1.50, "winner": "tie", "anony": true, "chat": [{}], "tstamp": 1.5e9}'
    source = read(f"[\n{row},\n{json.dumps(ARENA | {'judge': 'j'}, indent=1)}\n]", "arena.json")
    first, second = events_of(source)
    assert (first["a"], first["b"], first["tags"], first["time"]) == (
        "7",
        "1.50",
        {"anony": "true"},
        15 * 10**11,
    )
    assert (second["judge"], source.where(1)) == ("j", "line 3")
    assert "cells of 'chat' that hold a list, an object or bytes (1)" in source.summary


def test_a_column_may_first_appear_late(read):
    events = events_of(read(json_lines(*[ARENA] * 20_000, ARENA | {"judge": "j"})))
    assert ("judge" in events[0], events[-1]["judge"]) == (False, "j")


def test_a_bad_json_row_names_its_line(read):
    with pytest.raises(BadFile, match="line 3: column 'winner' holds 'banana'"):
        read(json_lines(ARENA) + b"\n" + json_lines(ARENA | {"winner": "banana"}))
    with pytest.raises(BadFile, match="line 2: not a JSON object"):
        read(json_lines(ARENA, [1]))


def test_parquet(read):
    when = datetime(2024, 1, 1, tzinfo=UTC)
    frame = pl.DataFrame({"a": [7], "b": ["NA"], "winner": [False], "timestamp": [when], "chat": [["hi"]]})
    frame = frame.with_columns(pl.col("timestamp").dt.convert_time_zone("Asia/Tokyo"), day=date(2024, 5, 6))
    frame.write_parquet(saved := io.BytesIO())
    source = read(saved.getvalue(), "votes.parquet")
    vote = {"type": "comparison", "board": "votes", "a": "7", "b": "NA", "outcome": "b"}
    assert events_of(source) == [vote | {"time": 1704067200000, "tags": {"day": "2024-05-06"}}]
    assert "'chat'" in source.summary
    with pytest.raises(BadFile, match="not a readable Parquet file"):
        read(saved.getvalue()[:-20])


def test_a_workbook_is_read_from_its_sheet_of_votes(read):
    rows = [[], ["Cup"], ["Winner", "Loser", "Date"], ["007", 12, date(2024, 2, 1)], [], ["NA", "x", None]]
    source = read(workbook(notes=[["read me"]], empty=[], votes=rows), "cup.xlsx")
    assert votes_of(source) == [("007", "12", "a"), ("NA", "x", "a")]
    assert (events_of(source)[0]["time"], source.where(1)) == (1706745600000, "row 6")
    assert "rows above the header (1); other sheets (1)" in source.summary


def test_two_sheets_of_votes_need_a_choice(read):
    book = workbook(one=[["winner", "loser"], ["x", "y"]], two=[["winner", "loser"], ["y", "x"]])
    with pytest.raises(BadFile, match="'one', 'two' each hold votes: choose one with --sheet"):
        read(book)
    assert votes_of(read(book, sheet="two")) == [("y", "x", "a")]
    with pytest.raises(BadFile, match="not a readable workbook"):
        read(book[:-50])


def test_a_workbook_without_the_extra_gives_the_remedy(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastexcel", None)
    with pytest.raises(BadFile, match=r"pip install \"\.\[xlsx\]\""):
        read(workbook(one=[]))
