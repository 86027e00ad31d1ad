"""CSV and its kin: commas, semicolons, tabs, bars or spaces, under a header that need not come first."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import polars as pl

from streamrank.files.columns import Columns, Header, column_names
from streamrank.files.records import BadFile
from streamrank.files.table import TOP_ROWS, Table
from streamrank.files.text import UNKNOWN_KIND, Text, line_ends
from streamrank.messages import limits

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_JSON_STARTS = ('{"', "[{", "[\n")
_WIDEST_FOR_POLARS = 250
_FULL_ROWS = 10


class _Candidate(NamedTuple):
    """A row that may be the header, from line `start` up to `end`, counted from 0."""

    start: int
    end: int
    separator: str
    columns: Columns
    # A row needs a cell for each column up to the last that has a name.
    least_cells: int


def delimited_table(text: Text, wanted: Header, skip_bad_rows: bool) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.EVENT_BYTES))
    lines = [f"{line.decode()}\n" for line in text.peek().split(b"\n", TOP_ROWS)[:TOP_ROWS]]
    header = _header(lines, wanted)
    text.unread(text.block().split(b"\n", header.end)[-1])
    separator, names = header.separator, header.columns.names
    table = Table("TSV" if separator == "\t" else "CSV", "line", typed_by_hand=True)
    table.columns = dict.fromkeys(names)
    titles = [line for line in lines[: header.start] if line.strip(f"{separator} \n")]
    table.left_out["lines above the header"] = len(titles)
    schema = {str(number): pl.String for number in range(len(names))}
    for line, block in text.blocks():
        if separator != " " and _is_regular(block, separator, len(names)):
            cells = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
            table.add(names, cells, range(line, line + len(cells)))
            continue
        rows = {}
        for number, row in _rows(text, block, separator):
            if len(row) >= header.least_cells and not "".join(row[len(names) :]).strip():
                rows[number] = (row + [""] * (len(names) - len(row)))[: len(names)]
            elif "".join(row).strip():
                hint = f"; put quotes around a cell that holds {separator!r}" if len(row) > len(names) else ""
                cause = f"the header has {len(names)} cells, and this row has {len(row)}{hint}"
                table.refuse_row(number, cause, skip_bad_rows)
        table.add_columns(names, zip(*rows.values(), strict=True), list(rows))
    return table


def _header(lines: list[str], wanted: Header) -> _Candidate:
    found = [header for separator in _SEPARATORS for header in _candidates(lines, separator)]
    found = [header for header in found if not lines[header.start].startswith(_JSON_STARTS)]
    found.sort(key=lambda header: header.start)
    try:
        return found[wanted.among([header.columns for header in found])]
    except BadFile:
        if "\0" in "".join(lines):
            raise BadFile(UNKNOWN_KIND) from None
        if any(line.startswith(_JSON_STARTS) for line in lines):
            raise BadFile("line 1 is not JSON, though later lines seem to be: remove it") from None
        # Last, since any title has spaces.
        for header in _candidates(lines, " "):
            if wanted.fits(header.columns):
                return header
        raise


def _candidates(lines: list[str], separator: str) -> Iterator[_Candidate]:
    readings = {}
    for start in range(len(lines)):
        reader = _reader(iter(lines[start:]), separator, strict=False)
        with suppress(csv.Error):
            readings[start] = next(reader), start + reader.line_num
    filled = {start: sum(map(bool, cells)) for start, (cells, _) in readings.items()}
    full = [start for start, count in filled.items() if count == max(filled.values())]
    for start, (cells, end) in readings.items():
        # Titles are narrower than the table, so no header comes after that many of its rows.
        if len(full) > _FULL_ROWS and start > full[_FULL_ROWS] and max(filled.values()) > 2:
            return
        rows, line = [], end
        while line in readings:
            row, line = readings[line]
            rows += [row] if any(row) else []
        # R writes no header over the names of the rows.
        is_from_r = separator == " " or lines[start].startswith('"')
        if (
            is_from_r
            and rows
            and all(len(row) == len(cells) + 1 for row in rows)
            and any(row[-1] for row in rows)
        ):
            cells = ["", *cells]
        least_cells = max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)
        yield _Candidate(start, end, separator, Columns(column_names(cells), rows), least_cells)


def _is_regular(block: bytes, separator: str, width: int) -> bool:
    """Whether each line is one full row, strictly quoted.

    Only those go to polars, which pads a short row in silence and knows no line numbers.
    """
    if b'"' not in block:
        ends = line_ends(block)
        is_line_end = ends.take(np.flatnonzero(ends | (np.frombuffer(block, np.uint8) == ord(separator))))
        return bool(is_line_end.sum() * width == len(is_line_end) and is_line_end[width - 1 :: width].all())
    field = rf'(?:[^"\n{separator}]*|"(?:[^"\n]|"")*")'
    rows = rf"\A(?:{field}(?:[{separator}]{field}){{{width - 1}}}\n)*\z"
    return width <= _WIDEST_FOR_POLARS and bool(pl.Series([block]).cast(pl.String).str.contains(rows).item())


def _rows(text: Text, block: bytes, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that start in a block, with their lines. The last may run on into later blocks."""
    count = block.count(b"\n")
    first = text.line - count
    source = io.BytesIO(block)

    def lines() -> Iterator[str]:
        nonlocal source
        while line := source.readline() or (source := io.BytesIO(text.block())).readline():
            yield line.decode()

    reader = _reader(lines(), separator, strict=True)
    while reader.line_num < count:
        line = first + reader.line_num
        try:
            yield line, next(reader)
        except csv.Error as error:
            raise BadFile(
                f"line {line}: a quoted cell is not closed properly, or a cell is too long ({error})"
            ) from None
    text.unread(source.read())


def _reader(lines: Iterator[str], separator: str, *, strict: bool) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
