"""Tables whose cells have types, Parquet and JSON, with every cell spelled out as text."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import msgspec
import polars as pl

from streamrank.files.layout import column_names
from streamrank.files.records import BadFile, quoted
from streamrank.files.table import Table
from streamrank.messages.codec import UNREADABLE

_PARQUET_ROWS = 250_000
# A number keeps its spelling: `1.0` and `1.00` are two names.
_read_row = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode


def parquet_table(file: BinaryIO) -> Table:
    table = Table("Parquet", "row")
    try:
        scan = pl.scan_parquet(file)
        schema = scan.collect_schema()
        flat = {name: kind for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary}
        rows = scan.select(pl.len()).collect().item()
        table.left_out.update({_nested(name): rows for name in schema if name not in flat})
        names = column_names(list(flat))
        table.columns = dict.fromkeys(names)
        cells = scan.select(_as_text(pl.nth(schema.names().index(name)), kind) for name, kind in flat.items())
        for start in range(0, rows if flat else 0, _PARQUET_ROWS):
            frame = cells.slice(start, _PARQUET_ROWS).collect()
            table.add(names, frame, range(start + 1, start + 1 + len(frame)))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise BadFile(f"not a readable Parquet file: {str(error).splitlines()[0]}") from None
    return table


def json_table(batches: Iterable[tuple[Sequence[int], list[bytes]]]) -> Table:
    table = Table("JSON", "line")
    for lines, records in batches:
        rows = []
        for line, record in zip(lines, records, strict=True):
            try:
                rows.append(_read_row(record))
            except UNREADABLE as error:
                raise BadFile(f"line {line}: not a JSON object: {error}") from None
        keys = list({key: None for row in rows for key in row})
        columns = [_column(table, key, [row.get(key) for row in rows]) for key in keys]
        if keys:
            table.add(column_names(keys), pl.DataFrame(columns), lines)
    return table


def _as_text(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind.is_float():
        # pandas writes a missing number as NaN.
        column = column.fill_nan(None)
    return column.dt.to_string("iso") if kind.is_temporal() else column.cast(pl.String)


def _column(table: Table, key: str, values: list[Any]) -> pl.Series:
    if not set(map(type, values)) <= {str, type(None)}:
        table.left_out[_nested(key)] += sum(type(value) in (list, dict) for value in values)
        values = list(map(_spelled, values))
    return pl.Series(f":{key}", values, pl.String)


def _spelled(value: Any) -> str | None:
    if value is None or type(value) in (list, dict):
        return None
    return str(value).lower() if type(value) is bool else str(value)


def _nested(column: str) -> str:
    return f"cells of {quoted(column)} that hold a list, an object or bytes"
