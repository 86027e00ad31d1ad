"""The sheet of a workbook that holds the votes."""

from typing import BinaryIO

import polars as pl

from streamrank.files.layout import HEADER_ROWS, column_names, find_header, is_header
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, listed, quoted
from streamrank.files.table import Table


def workbook_table(file: BinaryIO, options: ReadOptions) -> Table:
    sheets = _sheets(file, options.sheet)
    tops = {name: _top_rows(cells) for name, cells in sheets.items()}
    with_votes = [name for name, rows in tops.items() if any(is_header(row, options) for row in rows)]
    if len(with_votes) > 1:
        raise BadFile(f"sheets {listed(with_votes)} each hold votes: choose one with --sheet")
    name = (with_votes or [name for name in tops if tops[name]] or list(tops))[0]
    header = find_header(tops[name], options)
    cells = sheets[name][header + 1 :]
    table = Table(f"sheet {quoted(name)}", "row", typed_by_hand=True)
    table.add(column_names(tops[name][header]), cells, range(header + 2, header + 2 + len(cells)))
    table.left_out["rows above the header"] = sum(map(any, tops[name][:header]))
    table.left_out["other sheets"] = sum(bool(rows) for other, rows in tops.items() if other != name)
    return table


def _sheets(file: BinaryIO, only: str | None) -> dict[str, pl.DataFrame]:
    try:
        import fastexcel
    except ImportError:
        raise BadFile(
            'a workbook needs the xlsx extra: pip install ".[xlsx]" in streamrank\'s folder'
        ) from None
    try:
        book = fastexcel.read_excel(file.read())
        if only is not None and only not in book.sheet_names:
            raise BadFile(f"--sheet {quoted(only)} is not one of the sheets: {listed(book.sheet_names)}")
        # Empty rows at the top stay, so that rows have the numbers that a spreadsheet shows.
        return {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
            if only in (None, name)
        }
    except fastexcel.FastExcelError as error:
        raise BadFile(f"not a readable workbook: {str(error).splitlines()[0]}") from None


def _top_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[text or "" for text in row] for row in cells.head(HEADER_ROWS).iter_rows()]
