"""A column of dates or times, however they are spelled, as epoch milliseconds."""

import re
from datetime import UTC, datetime
from functools import partial

import polars as pl

from streamrank.files.layouts.rows import Rows
from streamrank.files.names import plain
from streamrank.files.records import BadFile
from streamrank.messages.events import YEAR_1, YEAR_10000

_NOT_OF_THE_VOTE = re.compile("birth|born|dob|release|founded|expir|deadline|cutoff|version")
_DATED_NAME = re.compile(
    r"(?<![a-z])date|(?<!candi)(?<!vali)date$|stamp|time$|[\W_](at|on|ts)$|^(ts|day|when)$"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_FULL_DATE = re.compile(
    rf"(?i)(\(?[a-z]{{3,9}}\)?,? )?(\d{{4}}([-/.])\d\d?\3\d\d?|\d\d?([-/.])\d\d?\4\d{{4}}"
    rf"|\d\d?[a-z]*[- ]{_MONTH}[-, ]+\d{{4}}|{_MONTH}\.? \d\d?[a-z]*,? \d{{4}})($|[T, ]+(at |- )?\d\d?:| \()"
)
# With two-digit years, 20240131, and epoch seconds or finer.
_ANY_DATE = re.compile(
    rf"{_FULL_DATE.pattern}|\d\d?[-/. ](\d\d?|{_MONTH})[-/. ]\d\d\b|(1[89]|20)\d\d[01]\d[0-3]\d([.,]0+)?$"
    r"|(\d{9}|1\d{9}(\d{3}){0,3})([.,]\d+)?$"
)
_DAY_OR_MONTH_FIRST = r"^(?:\pL+\.?,? +)?([0-9]{1,2})[-/., ]+([0-9]{1,2})[-/., ]+\d\d"
_ISO = ["%Y-%m-%d", *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "Z", "%#z"))]
# The number that a spreadsheet shows for 1970-01-01 in a cell that has lost its format.
_SPREADSHEET_EPOCH = 25_569
_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p"]
# Each spelling is brought to numbers and month names with one space between them.
_TIDYING = [
    (r"^\(\pL+\) +| +\(.*\)$", ""),
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"(?i)(\d)(?:st|nd|rd|th)\b", "$1"),
    (r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "$1"),
    (r"^(\d{4})(\d\d)(\d\d)(?:[.,]0+)?$", "$1 $2 $3"),
    (r"^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)(?:[Tt]|,? +(?:at |- )?|$)", "$1 $2 $3 "),
    (r"(?i)\s*(?:UTC|GMT|Z)$", "+00:00"),
    (r"(?i)\s*(?:UTC|GMT)?([+-]\d\d:?(?:\d\d)?)$", "$1"),
    (r"(?i)\s*([ap]m)$", " $1"),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r" +$", ""),
]


def holds_dates(name: str, cells: list[str]) -> bool:
    """Of a column that has none of the usual names. One called `time` may as well hold durations."""
    key = plain(name)
    if _NOT_OF_THE_VOTE.search(key):
        return False
    dated = _DATED_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    spelled = sum(bool((_ANY_DATE if dated else _FULL_DATE).match(cell)) for cell in cells)
    if dated and "date" in key:
        # A spreadsheet's days, from 1982 to 2036.
        spelled += sum(bool(re.fullmatch(r"[34]\d{4}([.,]\d+)?", cell)) for cell in cells)
    return (spelled > 0 or not cells) if key == "time" else spelled > len(cells) / 2


def read_times(rows: Rows, column: str, day_first: bool | None) -> pl.Series:
    """A time without a zone is in UTC. `day_first` is what the layout knows, if anything."""
    texts = rows.text(column)
    texts = texts.set(~rows.kept | rows.is_missing(column), None)
    times = pl.Series(dtype=pl.Int64).extend_constant(None, len(texts))
    # The usual spellings come first, since they are many times quicker.
    for read in (_from_iso, partial(_from_numbers, name=plain(column))):
        if times.null_count() > texts.null_count():
            times = times.fill_null(read(texts))
    if times.null_count() > texts.null_count():
        spelled = texts.filter(times.is_null()).drop_nulls().unique()
        parsed = _from_dates(spelled, _is_day_first(rows, column, texts, day_first))
        times = times.fill_null(texts.replace_strict(spelled, parsed, default=None, return_dtype=pl.Int64))
    cause = "which is not a date: write it as 2024-01-31, or keep the column as a tag with --time ''"
    is_time = times.is_between(YEAR_1, YEAR_10000, closed="left").fill_null(False)
    rows.refuse(~is_time & texts.is_not_null(), column, cause)
    return times


def _is_day_first(rows: Rows, column: str, texts: pl.Series, known: bool | None) -> bool:
    options = rows.options
    if options.day_first and options.month_first:
        raise BadFile("give only one of --day-first and --month-first")
    if options.day_first or options.month_first:
        return options.day_first
    first, second = (texts.str.extract(_DAY_OR_MONTH_FIRST, n).cast(pl.Int8) for n in (1, 2))
    if len(telling := first.filter((first > 12) | (second > 12))):
        return bool(telling[0] > 12)
    if known is None:
        rows.stop_at(first != second, column, "which could be two dates: give --day-first or --month-first")
    return known is not False


def _from_iso(texts: pl.Series) -> pl.Series:
    """In the spelling of the first cell, if that is one of ISO 8601's."""
    first = texts.drop_nulls()[:1]
    spelling = next((iso for iso in _ISO if not _parsed(first, iso).has_nulls()), None)
    is_iso = texts.str.contains(r"^[0-9]{4}-") if spelling else pl.repeat(False, len(texts), eager=True)
    return _parsed(texts.set(~is_iso, None), spelling or _ISO[0])


def _from_numbers(texts: pl.Series, name: str) -> pl.Series:
    """Epoch seconds, or thousandths of them down to nanoseconds: from 1973 on, the size tells which."""
    value = pl.first().str.replace(r"^(\d{5,}),", "$1.").cast(pl.Float64, strict=False)
    size = value.abs()
    milliseconds = (
        pl.when(value.is_between(1e4, 1e5) & ("date" in name)).then((value - _SPREADSHEET_EPOCH) * 86_400_000)
        .when(size < (0 if name == "tstamp" else 1e8)).then(None)
        .when(size < 1e11).then(value * 1e3)
        .when(size < 1e13).then(value)
        .when(size.is_between(1e14, 1e16)).then(value / 1e3)
        .when(size.is_between(1e17, 1e19)).then(value / 1e6)
    )  # fmt: skip
    return texts.to_frame().select(milliseconds.round().cast(pl.Int64)).to_series()


def _from_dates(texts: pl.Series, day_first: bool) -> pl.Series:
    times = pl.Series(dtype=pl.Int64).extend_constant(None, len(texts))
    for pattern, replacement in _TIDYING:
        texts = texts.str.replace_all(pattern, replacement)
    numeric = "%d %m" if day_first else "%m %d"
    shapes = {
        r"^\d{4} \d+ \d+": "%Y %m %d",
        r"^\d\d? \d\d? \d{4}\b": f"{numeric} %Y",
        r"^\d\d? \d\d? \d\d\b": f"{numeric} %y",
        r"^\d\d? \pL+ \d{4}\b": "%d %b %Y",
        r"^\d\d? \pL+ \d\d\b": "%d %b %y",
        r"^\pL+ \d\d? \d{4}\b": "%b %d %Y",
    }
    for shape, date in shapes.items():
        for clock in _CLOCKS:
            unread = texts.str.contains(shape) & times.is_null()
            if not unread.any():
                break
            times = times.fill_null(_parsed(texts.set(~unread, None), date + clock))
    return times


def _parsed(texts: pl.Series, spelling: str) -> pl.Series:
    moments = texts.str.to_datetime(spelling, time_unit="ms", strict=False, cache=False)
    if "%y" in spelling:
        # Results lie in the past: `68` is 1968.
        is_future = (moments.dt.year() > datetime.now(UTC).year + 1).fill_null(False)
        moments = moments.dt.offset_by("-100y").zip_with(is_future, moments)
    return moments.dt.epoch("ms")
