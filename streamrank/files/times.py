"""A column of dates or times, however they are spelled, as epoch milliseconds."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, partial

import polars as pl

from streamrank.files.layout import plain
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile
from streamrank.files.table import Table, cell

_DAY_OR_MONTH_FIRST = r"^(?:\pL+\.?,? +)?([0-9]{1,2})[-/., ]+([0-9]{1,2})[-/., ]+\d\d"
_ISO = ["%Y-%m-%d", *(f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "Z", "%#z"))]
# The number that a spreadsheet shows for 1970-01-01 in a cell that has lost its format.
_SPREADSHEET_EPOCH = 25_569
_CLOCKS = ["", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p"]
# Each spelling is brought to numbers and month names with one space between them.
_TIDYING = [
    (r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"(?i)(\d)(?:st|nd|rd|th)\b", "$1"),
    (r"(?i)\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", "$1"),
    (r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3"),
    (r"^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)(?:[Tt]|,? +(?:at )?|$)", "$1 $2 $3 "),
    (r"(?i)\s*(?:UTC|GMT|Z)$", "+00:00"),
    (r"(?i)\s*(?:UTC|GMT)?([+-]\d\d:?(?:\d\d)?)$", "$1"),
    (r"(?i)\s*([ap]m)$", " $1"),
    (r"(:\d\d),(\d)", "$1.$2"),
    (r" +$", ""),
]


def holds_no_dates(table: Table, column: str) -> bool:
    """A column called `time` may as well hold durations or times of day."""
    small = cell(column).str.contains(r"(?i)^(\d{1,7}([.,]\d+)?|\d+:[\d:.]+ ?([ap]m)?)$")
    return plain(column) == "time" and all(frame.select(small.all()).item() for frame in table.frames())


def read_times(table: Table, column: str, options: ReadOptions) -> Iterator[pl.Series]:
    """One series for each frame. A time without a zone is in UTC."""
    day_first = cache(lambda: _is_day_first(table, column, options))
    for frame in table.frames():
        texts = frame.select(cell(column)).to_series()
        times = pl.Series(dtype=pl.Int64).extend_constant(None, len(texts))
        # The usual spellings come first, since they are many times quicker.
        for read in (_from_iso, partial(_from_numbers, name=plain(column))):
            if times.null_count() > texts.null_count():
                times = times.fill_null(read(texts))
        if times.null_count() > texts.null_count():
            spelled = texts.filter(times.is_null()).drop_nulls().unique()
            parsed = _from_dates(spelled, day_first())
            times = times.fill_null(
                texts.replace_strict(spelled, parsed, default=None, return_dtype=pl.Int64)
            )
        cause = "which is not a date: write it as 2024-01-31, or keep the column as a tag with --time ''"
        table.refuse(frame, times.is_null() & texts.is_not_null(), column, cause)
        yield times


def _is_day_first(table: Table, column: str, options: ReadOptions) -> bool:
    if options.day_first and options.month_first:
        raise BadFile("give only one of --day-first and --month-first")
    if options.day_first or options.month_first:
        return options.day_first
    first, second = (cell(column).str.extract(_DAY_OR_MONTH_FIRST, n).cast(pl.Int8) for n in (1, 2))
    for frame in table.frames():
        if len(telling := frame.filter((first > 12) | (second > 12))):
            return bool(telling.select(first > 12).item(0, 0))
    for frame in table.frames():
        table.refuse(
            frame, first != second, column, "which could be two dates: give --day-first or --month-first"
        )
    return True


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
        texts = texts.str.replace(pattern, replacement)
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
