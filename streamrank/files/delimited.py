"""CSV and its kin: commas, semicolons, tabs or bars, under a header that need not come first."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from streamrank.files.layout import HEADER_ROWS, column_names, find_header
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile
from streamrank.files.table import Table
from streamrank.files.text import UNKNOWN_KIND, Text
from streamrank.messages import limits

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = ",;\t|"
_WIDEST_FOR_POLARS = 250


def delimited_table(text: Text, options: ReadOptions) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.EVENT_BYTES))
    separator, names, titles = _header(text, options)
    table = Table("TSV" if separator == "\t" else "CSV", "line", typed_by_hand=True)
    table.columns = dict.fromkeys(names)
    table.left_out["lines above the header"] = titles
    schema = {str(number): pl.String for number in range(len(names))}
    for line, block in text.blocks():
        if _is_regular(block, separator, len(names)):
            cells = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
            table.add(names, cells, range(line, line + len(cells)))
        elif rows := dict(_full_rows(text, block, separator, len(names))):
            columns = zip(*rows.values(), strict=True)
            table.add(names, pl.DataFrame(dict(zip(schema, columns, strict=True)), schema), list(rows))
    return table


def _header(text: Text, options: ReadOptions) -> tuple[str, list[str], int]:
    """The separator, the column names, and how many lines have text above them. Reads past the header."""
    lines = [f"{line.decode()}\n" for line in text.peek().split(b"\n", HEADER_ROWS)[:HEADER_ROWS]]
    readings = []
    for start, separator in product(range(len(lines)), _SEPARATORS):
        reader = _reader(iter(lines[start:]), separator, strict=False)
        with suppress(csv.Error):
            readings.append((next(reader), separator, start, start + reader.line_num))
    try:
        cells, separator, start, end = readings[find_header([reading[0] for reading in readings], options)]
    except BadFile:
        if "\0" in "".join(lines):
            raise BadFile(UNKNOWN_KIND) from None
        if any(line.startswith(('{"', "[{", "[\n")) for line in lines):
            raise BadFile("line 1 is not JSON, though later lines seem to be: remove it") from None
        raise
    text.unread(text.block().split(b"\n", end)[-1])
    return separator, column_names(cells), sum(bool(line.strip(f"{separator} \n")) for line in lines[:start])


def _is_regular(block: bytes, separator: str, width: int) -> bool:
    """Whether each line is one full row, strictly quoted.

    Only those go to polars, which pads a short row in silence and knows no line numbers.
    """
    field = rf'(?:[^"\n{separator}]*|"(?:[^"\n]|"")*")'
    rows = rf"\A(?:{field}(?:[{separator}]{field}){{{width - 1}}}\n)*\z"
    return width <= _WIDEST_FOR_POLARS and bool(pl.Series([block]).cast(pl.String).str.contains(rows).item())


def _full_rows(text: Text, block: bytes, separator: str, width: int) -> Iterator[tuple[int, list[str]]]:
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
            cells = next(reader)
        except csv.Error as error:
            raise BadFile(
                f"line {line}: a quoted cell is not closed properly, or a cell is too long ({error})"
            ) from None
        if len(cells) == width:
            yield line, cells
        elif len(cells) > width and not "".join(cells[width:]).strip():
            yield line, cells[:width]
        elif "".join(cells).strip():
            hint = f"; put quotes around a cell that holds {separator!r}" if len(cells) > width else ""
            raise BadFile(f"line {line}: the header has {width} cells, and this row has {len(cells)}{hint}")
    text.unread(source.read())


def _reader(lines: Iterator[str], separator: str, *, strict: bool) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
