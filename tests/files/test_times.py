import pytest

from streamrank.files.records import BadFile, utc_milliseconds
from tests.files.reading import events_of

DAY, AFTERNOON = utc_milliseconds("2024-01-31"), utc_milliseconds("2024-01-31T15:00")
SPELLINGS = {
    DAY: "2024-01-31|2024/1/31|31.01.2024|1/31/2024|1/31/24|31 Jan 2024|31-Jan-24"
    "|January 31st, 2024|20240131|20240131.0|45322|(Wed) 31 Jan 2024 (W5)",
    AFTERNOON: "2024-01-31T15:00:00Z|2024-01-31 15:00|2024-01-31 16:00:00+01:00|2024-01-31T10:00:00.000-0500"
    "|2024-01-31 15:00:00 UTC|1/31/2024 3:00 PM|Wed, 31 Jan 2024 15:00:00 GMT|1706713200|1706713200000"
    "|1706713200000000|1706713200000000000|45322,625|31 Jan 2024 - 15:00",
}


def times(read, cells, **options):
    source = read("winner;loser;date\n" + "".join(f"x;y;{cell}\n" for cell in cells), **options)
    return [event.get("time") for event in events_of(source)]


@pytest.mark.parametrize(
    ("cell", "time"), [(c, t) for t, cells in SPELLINGS.items() for c in cells.split("|")]
)
def test_spellings(read, cell, time):
    assert times(read, [cell]) == [time]


def test_one_column_may_mix_spellings_and_gaps(read):
    cells = ["2024-01-31", "", "2024-01-31T15:00:00Z", "1706713200", "31/01/2024", "1872-11-30"]
    assert times(read, cells) == [DAY, None, AFTERNOON, AFTERNOON, DAY, utc_milliseconds("1872-11-30")]


def test_the_order_of_day_and_month_comes_from_the_column_or_a_flag(read):
    february, january = utc_milliseconds("2024-02-01"), utc_milliseconds("2024-01-02")
    assert times(read, ["01/02/2024", "31/01/2024"])[0] == february
    assert times(read, ["01/02/2024", "01/31/2024"])[0] == january
    assert times(read, ["01/02/2024"], day_first=True) == [february]
    assert times(read, ["01/02/2024"], month_first=True) == [january]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("01/02/2024", "--day-first or --month-first"),
        ("Thu 01 02 2024", "--day-first or --month-first"),
        ("2024-02-30", "not a date"),
        ("2024-01-31 15:00 EST", "not a date"),
        ("yesterday", "not a date"),
        ("2024", "not a date"),
        ("inf", "not a date"),
    ],
)
def test_a_doubtful_date_names_its_line(read, cell, cause):
    with pytest.raises(BadFile, match=f"line 3: column 'date' holds '{cell}'.*{cause}"):
        times(read, ["2024-01-31", cell])


def test_a_two_digit_year_lies_in_the_past(read):
    assert times(read, ["31/01/68", "31/01/24"]) == [utc_milliseconds("1968-01-31"), DAY]


def test_an_empty_flag_keeps_the_column_as_a_tag(read):
    assert events_of(read("winner,loser,date\nx,y,soon", time=""))[0]["tags"] == {"date": "soon"}


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("tourney_date", "20240131"),
        ("playedAt", "1706659200"),
        ("Datum", "31.01.2024"),
        ("when", "31/1/24"),
        ("match_date", "45322"),
    ],
)
def test_a_column_of_dates_is_found_under_any_name_and_stays_a_tag(read, name, cell):
    [event] = events_of(read(f"winner,loser,{name}\nx,y,{cell}"))
    assert (event["time"], event["tags"]) == (DAY, {name: cell})


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("winner_dob", "1990-01-31"),
        ("build", "1.2.10"),
        ("row", "2008-9.31"),
        ("match_id", "20240131"),
        ("candidate", "20240131"),
    ],
)
def test_what_only_resembles_the_date_of_a_vote_is_not_taken(read, name, cell):
    assert "time" not in events_of(read(f"winner,loser,{name}\nx,y,{cell}"))[0]


def test_a_date_early_in_1970_is_not_taken_for_epoch_seconds(read):
    assert times(read, ["1970-02-01", "2024-01-31"]) == ["1970-02-01T00:00:00.000Z", DAY]
