"""A table's rows while a layout reads them: cells as names or numbers, and which rows still count."""

from collections.abc import Callable
from typing import Any

import polars as pl

from streamrank.files import names
from streamrank.files.columns import MISSING
from streamrank.files.options import ReadOptions
from streamrank.files.records import SKIP_HINT, BadFile, quoted
from streamrank.files.table import UNREADABLE_ROWS, Table
from streamrank.messages import limits

_THOUSANDS = r"^[1-9]\d{0,2}([.,'\s]\d{3})+$"


def mapped(texts: pl.Series, meaning: Callable[[str], Any], kind: Any) -> pl.Series:
    """Looks at each distinct text once."""
    distinct, codes = _coded(texts)
    return pl.Series([*map(meaning, distinct)], dtype=kind, strict=False).gather(codes)


def _coded(texts: pl.Series) -> tuple[list[str], pl.Series]:
    if isinstance(texts.dtype, pl.Enum):
        return texts.dtype.categories.to_list(), texts.to_physical()
    distinct = pl.Categories.random()
    coded = texts.cast(pl.Categorical(distinct))
    return distinct.to_series().to_list(), coded.to_physical()


def tidied(texts: pl.Series) -> pl.Series:
    """As an `Enum`, which is quick to compare."""
    distinct, codes = _coded(texts)
    tidy = [names.tidy(text) or None for text in distinct]
    return pl.Series(tidy, dtype=pl.Enum(list(dict.fromkeys(filter(None, tidy))))).gather(codes)


def as_numbers(texts: pl.Series) -> pl.Series:
    """Null unless a text is a finite number. A decimal comma is read where it cannot mark thousands."""
    values = texts.cast(pl.Float64, strict=False)
    if values.null_count() > texts.null_count():
        comma = r"^(-?\d+),(\d{1,2}|\d{4,})$|^(-?0),(\d+)$"
        texts = texts.str.strip_chars().str.replace(comma, "${1}${3}.${2}${4}").str.replace("½$", ".5")
        values = texts.cast(pl.Float64, strict=False)
    return values.set(~values.is_finite(), None)


class Rows:
    """Every series has one value for each row of the table, whether or not that row is still `kept`."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.options, self.text = table, options, table.column
        self.kept = pl.repeat(True, table.rows, eager=True)
        self.index = pl.int_range(table.rows, dtype=pl.UInt32, eager=True)
        self._key = names.folded if options.names == "fold" else names.tidy
        self._spellings: dict[str, str] = {}

    def is_missing(self, column: str) -> pl.Series:
        return self.text(column).is_in(MISSING).fill_null(True)

    def counts(self, column: str) -> pl.Series:
        """These may have marks between their thousands."""
        texts = self.text(column)
        if texts.str.contains(r"^\d+$").any() and texts.str.contains(rf"^\d+$|{_THOUSANDS}").all():
            cause = "where the point could mark thousands or decimals: write the count without it"
            self.stop_at(texts.str.contains(r"^[1-9]\d{0,2}\.\d{3}$"), column, cause)
            texts = texts.str.replace_all(r"\D", "")
        return self.numbers(column, "a count", 0, limits.WEIGHT, texts)

    def numbers(
        self, column: str, what: str, low: float, high: float, texts: pl.Series | None = None
    ) -> pl.Series:
        """Null where the cell is missing. Refuses any other cell that is not a number in range."""
        values = as_numbers(self.text(column) if texts is None else texts)
        fits = values.is_between(low, high).fill_null(False)
        self.refuse(~fits & ~self.is_missing(column), column, f"where {what} is needed")
        return values.set(~fits, None)

    def entities(self, *columns: pl.Series) -> list[pl.Series]:
        """Names with one spelling each, in one `Enum`. Of names that fold together, the first is kept."""
        columns = tuple(map(tidied, columns))
        firsts = [(texts, texts.to_physical().arg_unique()) for texts in columns]
        mentions = pl.concat(
            pl.DataFrame({"row": rows, "text": texts[rows].cast(pl.String)}) for texts, rows in firsts
        )
        for text in mentions.drop_nulls().sort("row", maintain_order=True)["text"].to_list():
            self._spellings.setdefault(self._key(text), text)
        kind = pl.Enum(list(self._spellings.values()))
        return [mapped(texts, self.spelling, kind) for texts in columns]

    def spelling(self, text: str) -> str | None:
        """Of the entity that a text names, if it names one."""
        return self._spellings.get(self._key(text))

    def check_names(self, found: pl.Series, column: str, what: str = "a name", needed: bool = True) -> None:
        if needed:
            self.refuse(found.is_null(), column, f"where {what} is needed")
        distinct = found.unique().cast(pl.String)
        if len(long := distinct.filter(distinct.str.len_chars() > limits.NAME_LENGTH)):
            cause = f"but {what} has at most {limits.NAME_LENGTH:,} characters"
            self.refuse(found.cast(pl.String).is_in(long.implode()), column, cause)

    def leave_out(self, rows: pl.Series, cause: str) -> None:
        rows = rows.fill_null(False) & self.kept
        self.table.left_out[cause] += int(rows.sum())
        self.kept &= ~rows

    def refuse(self, wrong: pl.Series, column: str, cause: str) -> None:
        """Stops at the first row that cannot be read, unless such rows are to be left out."""
        others_remain = (self.kept & ~wrong.fill_null(False)).any()
        if not (self.options.skip_bad_rows and others_remain):
            self.stop_at(wrong, column, cause + (SKIP_HINT if others_remain else ""))
        self.leave_out(wrong, UNREADABLE_ROWS)

    def stop_at(self, doubtful: pl.Series, column: str, cause: str) -> None:
        if len(rows := (doubtful & self.kept).arg_true()):
            text = self.text(column)[rows[0]]
            what = "is empty" if text is None else f"holds {quoted(text)}"
            place = f"{self.table.unit} {self.table.places[rows[0]]}"
            raise BadFile(f"{place}: column {quoted(column)} {what}, {cause}")
