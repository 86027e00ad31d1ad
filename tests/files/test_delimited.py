import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrank.files import table, text
from streamrank.files.records import CHUNK, BadFile
from tests.files.reading import events_of, imported, read_path, votes_of

CLEAN = "left,right,winner\nZoë,Bo,left\nBo,Cy,tie\nCy,Zoë,right\n"
VOTES = [("Zoë", "Bo", "a"), ("Bo", "Cy", "tie"), ("Cy", "Zoë", "b")]
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header case": CLEAN.replace("left,right,winner", "Left,RIGHT, Winner "),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": 'Votes, week 3\n"exported\nby hand"\n\n' + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("Bo", '"Bo"'),
    "space before quotes": CLEAN.replace(",Bo", ', "Bo"'),
    "joined files": CLEAN.replace("Cy,Zoë", "left,right,winner\nCy,Zoë"),
    "spaces between": CLEAN.replace(",", "  "),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_gives_the_same_events_and_ids(read, content):
    assert votes_of(read(content)) == VOTES
    renamed = read(content, "copy.txt", with_ids=True, board="x")
    assert imported(renamed) == imported(read(CLEAN, with_ids=True, board="x"))


def test_identical_rows_all_count_and_other_files_share_no_id(read):
    first = [event["id"] for event in imported(read("winner,loser\nx,y\nx,y\n", with_ids=True))]
    other = [event["id"] for event in imported(read("winner,loser\nx,y\nx,y\nx,z\n", with_ids=True))]
    assert len({*first, *other}) == 5


def test_ids_are_the_same_in_every_release(read):
    assert imported(read(CLEAN, with_ids=True))[2]["id"] == "324c6e4a352d29e4c9ad-3"


def test_names_and_tags_are_never_retyped(read):
    events = events_of(read("a,b,winner,*,^n$\nNA,null,NA,1.50,TRUE\n007,1.0,1.0,,0010\n"))
    assert [(e["a"], e["b"], e["outcome"], e["tags"]) for e in events] == [
        ("NA", "null", "a", {"*": "1.50", "^n$": "TRUE"}),
        ("007", "1.0", "b", {"^n$": "0010"}),
    ]


def test_a_row_that_resembles_the_header_counts(read):
    assert votes_of(read("winner,a,b\na,a,b\n")) == [("a", "b", "a")]


def test_a_quote_inside_a_cell_joins_no_rows(read):
    assert votes_of(read('winner,loser\n5" disk,tape\n3" disk,tape\n')) == [
        ('5" disk', "tape", "a"),
        ('3" disk', "tape", "a"),
    ]


@pytest.mark.parametrize("block", [16, text.BLOCK])
@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("x,y,banana,", "line 7: column 'winner' holds 'banana'"),
        (",y,a,", "line 7: column 'a' is empty"),
        ("x,y,a", "line 7: the header has 4 cells, and this row has 3"),
        ("x,y,a,b,c", "line 7: the header has 4 cells, and this row has 5"),
        ('x,y,a,"open\nx,y,a,', "line 7: a quoted cell is not closed"),
        ("caf\udce9,y,a,", "line 7 is not utf-8 text.*--encoding"),
    ],
)
def test_an_error_names_the_line_that_an_editor_shows(read, monkeypatch, block, row, cause):
    monkeypatch.setattr(text, "BLOCK", block)
    content = f'Title\na,b,winner,note\nx,y,a,"a long note\non two lines"\n\nx,y,b,\n{row}\n'
    with pytest.raises(BadFile, match=cause):
        read(content.encode(errors="surrogateescape"))


def test_the_summary_and_places_account_for_every_row(read):
    source = read("Cup\nhome,away,home score,away score,city\nx,y,NA,NA,\n\nx,y,1,0,Rome\n")
    assert (source.count, source.where(0)) == (1, "line 5")
    assert source.summary == (
        "Took 1 row of CSV, with a='home', b='away', score-a='home score', score-b='away score' "
        "(the higher score wins). Tags: 'city'. "
        "Left out: lines above the header (1); rows without a score (1)."
    )


def test_a_legacy_encoding_is_read_when_named(read):
    assert votes_of(read(CLEAN.encode("cp1252"), encoding="cp1252")) == VOTES
    with pytest.raises(BadFile, match="'klingon' is unknown"):
        read(CLEAN, encoding="klingon")


def test_a_file_too_large_for_memory_gives_the_same_records(read, monkeypatch):
    content = "winner,loser,date\n" + "".join(f"x{n},y,2024-01-{n % 28 + 1:02}\n" for n in range(CHUNK + 5))
    whole = read(content, with_ids=True)
    assert [len(chunk.records) for chunk in whole.chunks()] == [CHUNK, 5]
    monkeypatch.setattr(text, "BLOCK", 50_000)
    monkeypatch.setattr(table, "_ROWS_KEPT_AS_FRAMES", 5_000)
    spilled = read(content, with_ids=True)
    assert imported(spilled) == imported(whole)
    assert spilled.where(CHUNK + 4) == f"line {CHUNK + 6}"


CELL = st.text('ab ,;"\\\n\t\0é:{}', min_size=1, max_size=6).map(lambda cell: f"<{cell}>")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(rows=st.lists(st.tuples(CELL, CELL | st.just(""), CELL | st.just("")), min_size=1, max_size=4))
def test_any_cell_survives(tmp_path_factory, rows):
    csv.writer(saved := io.StringIO()).writerows([("winner", "judge", 'a "tag"', "loser")])
    csv.writer(saved).writerows((*row, "other") for row in rows)
    path = tmp_path_factory.mktemp("cells") / "votes.csv"
    path.write_bytes(saved.getvalue().encode())
    events = events_of(read_path(path))
    assert [(e["a"], e.get("judge", ""), e.get("tags", {}).get('a "tag"', "")) for e in events] == [
        (" ".join(a.split()), *rest) for a, *rest in rows
    ]
