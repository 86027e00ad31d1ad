"""A table's rows as `comparison` events."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from streamrank.files import json_rows, outcomes, times
from streamrank.files.layout import Layout, find_layout
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.files.records import CHUNK, BadFile, Source, counted, left_out, listed, quoted, row_id_prefix
from streamrank.files.table import Table, cell
from streamrank.messages import limits


def read_comparisons(table: Table, default_board: str, options: ReadOptions, with_ids: bool) -> Source:
    layout = _layout(table, options)
    _check_cells(table, layout)
    winners, reading = outcomes.read_outcomes(table, layout, options.winner_is)
    stamps = list(times.read_times(table, layout.time, options)) if layout.time else None
    tags = _tag_columns(table, layout)
    id_prefix = row_id_prefix(table.fingerprint()) if with_ids and not layout.id else None
    constants = {"type": "comparison"}
    if not layout.board_column:
        constants["board"] = default_board if options.board is None else options.board

    places = pl.Series(dtype=pl.UInt32)
    for some, won in zip(table.places, winners, strict=True):
        places.append(some.filter(won.is_not_null()))
        table.left_out["rows without a score"] += won.null_count()

    def chunks() -> Iterator[list[bytes]]:
        rows = 0
        for number, frame in enumerate(table.frames()):
            fields = _fields(layout) | {"outcome": pl.lit(winners[number].cast(pl.String))}
            if stamps:
                fields["time"] = pl.lit(stamps[number])
            if id_prefix:
                fields["id"] = id_prefix + pl.int_range(rows + 1, rows + 1 + len(frame)).cast(pl.String)
            rows += len(frame)
            events = frame.select(*map(cell, tags), **fields).drop_nulls("outcome")
            for part in events.iter_slices(CHUNK):
                columns = dict(zip(tags, part.get_columns(), strict=False))
                yield json_rows.records(constants, {name: part[name] for name in fields}, columns)

    used = [f"{role.replace('_', '-')}={quoted(column)}" for role, column in layout.used().items()]
    summary = f"Took {counted(len(places), 'row')} of {table.kind}, with {', '.join(used)} ({reading})."
    summary += f" Tags: {listed(tags)}." if tags else ""
    summary += left_out(table.left_out)
    return Source(len(places), summary, chunks, lambda i: f"{table.unit} {places[i]}", bool(layout.id))


def _layout(table: Table, options: ReadOptions) -> Layout:
    if options.rejected:
        raise BadFile(NOT_AN_EXPORT)
    layout = find_layout(list(table.columns), options)
    if layout.time and not options.time and times.holds_no_dates(table, layout.time):
        layout = replace(layout, time=None)
    return layout if options.board is None else replace(layout, board_column=None)


def _check_cells(table: Table, layout: Layout) -> None:
    needed = {layout.a: "a name", layout.b: "a name", layout.board_column: "a board", layout.id: "an id"}
    lacking = {
        column: what for column, what in needed.items() if column and table.filled[column] < table.rows
    }
    for frame in table.frames() if lacking or layout.weight else ():
        for column, what in lacking.items():
            table.refuse(frame, cell(column).is_null(), column, f"where {what} is needed")
        if weight := layout.weight:
            table.refuse(frame, outcomes.number(weight).is_null(), weight, "where a finite number is needed")


def _tag_columns(table: Table, layout: Layout) -> list[str]:
    tags = [
        column for column in table.columns if table.filled[column] and column not in layout.used().values()
    ]
    if len(tags) > limits.TAGS:
        raise BadFile(f"{len(tags):,} other columns would become tags; the limit is {limits.TAGS}")
    return tags


def _fields(layout: Layout) -> dict[str, pl.Expr]:
    columns = {
        "board": layout.board_column,
        "a": layout.a,
        "b": layout.b,
        "judge": layout.judge,
        "id": layout.id,
    }
    fields = {field: cell(column) for field, column in columns.items() if column}
    return fields | ({"weight": outcomes.number(layout.weight)} if layout.weight else {})
