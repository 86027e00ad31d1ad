"""Tables whose cells have types: Parquet, workbooks and data frames, with every cell spelled out as text."""

from datetime import date
from typing import Any, BinaryIO

import polars as pl

from streamrank.files.columns import Columns, Header, column_names
from streamrank.files.records import BadFile, listed, quoted
from streamrank.files.table import TOP_ROWS, Table, nested_cells

_ROWS_AT_ONCE = 250_000


def parquet_table(file: BinaryIO) -> Table:
    try:
        return _typed_table("Parquet", pl.scan_parquet(file), first_row=1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BadFile(f"not a readable Parquet file: {str(error).splitlines()[0]}") from None


def frame_table(frame: Any) -> Table:
    """Of pandas or polars. Rows are numbered from 0, as `iloc` numbers them."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = _from_pandas(frame)
    # One missing value makes pandas turn a column of integers into floats.
    frame = pl.DataFrame([_whole(column) for column in frame.lazy().collect()])
    return _typed_table("a data frame", frame.lazy(), first_row=0)


def workbook_table(file: BinaryIO, wanted: Header, sheet: str | None) -> Table:
    sheets = _sheets(file, sheet)
    tops = {
        name: [[text or "" for text in row] for row in cells.head(TOP_ROWS).rows()]
        for name, cells in sheets.items()
    }
    headers = {
        name: [Columns(column_names(row), list(filter(any, rows[n:]))) for n, row in enumerate(rows, 1)]
        for name, rows in tops.items()
    }
    with_votes = [name for name in sheets if any(map(wanted.fits, headers[name]))]
    if len(with_votes) > 1:
        raise BadFile(f"sheets {listed(with_votes)} each hold votes: choose one with --sheet")
    name = (with_votes or [name for name in tops if tops[name]] or list(tops))[0]
    header = wanted.among(headers[name])
    cells = sheets[name][header + 1 :]
    table = Table(f"sheet {quoted(name)}", "row", typed_by_hand=True)
    table.add(headers[name][header].names, cells, range(header + 2, header + 2 + len(cells)))
    table.left_out["rows above the header"] = sum(map(any, tops[name][:header]))
    table.left_out["other sheets"] = sum(bool(rows) for other, rows in tops.items() if other != name)
    return table


def _typed_table(kind: str, scan: pl.LazyFrame, first_row: int) -> Table:
    table, schema = Table(kind, "row"), scan.collect_schema()
    flat = {
        name: of for name, of in schema.items() if not of.is_nested() and of not in (pl.Binary, pl.Object)
    }
    rows = scan.select(pl.len()).collect().item()
    table.left_out.update({nested_cells(name): rows for name in schema if name not in flat})
    names = column_names(list(flat))
    table.columns = dict.fromkeys(names)
    cells = scan.select(_as_text(pl.nth(schema.names().index(name)), of) for name, of in flat.items())
    for start in range(0, rows if flat else 0, _ROWS_AT_ONCE):
        frame = cells.slice(start, _ROWS_AT_ONCE).collect()
        table.add(names, frame, range(start + first_row, start + first_row + len(frame)))
    return table


def _as_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind.is_float():
        # pandas writes a missing number as NaN.
        column = column.fill_nan(None)
    return column.dt.to_string("iso") if kind.is_temporal() else column.cast(pl.String)


def _whole(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column == column.round()) & (column.abs() < 2**53)).all():
            return column.cast(pl.Int64)
    return column


def _from_pandas(frame: Any) -> pl.DataFrame:
    """`pl.from_pandas` needs pyarrow, and fails on a column of mixed types."""
    index = frame.index
    if (
        any(name is not None for name in index.names)
        or index.dtype.kind not in "iu"
        or index.equals(frame.columns)
    ):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for name, (_, column) in zip(column_names(list(map(str, frame.columns))), frame.items(), strict=True):
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)
        if (values := column.to_numpy()).dtype.kind == "M":
            columns.append(pl.Series(name, values.astype("datetime64[us]")))
        elif values.dtype.kind in "biuf":
            columns.append(pl.Series(name, values))
        else:
            cells = column.astype(object).where(column.notna(), None).tolist()
            columns.append(pl.Series(name, [c if type(c) is str else _spelled(c) for c in cells], pl.String))
    return pl.DataFrame(columns)


def _spelled(value: Any) -> str | None:
    if value is None or (hasattr(value, "__len__") and not isinstance(value, str)):
        return None
    return (
        value.isoformat()
        if isinstance(value, date)
        else str(value).lower()
        if type(value) is bool
        else str(value)
    )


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
