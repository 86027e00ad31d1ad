"""A table's rows as `comparison` events."""

import io
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from streamrank import limits
from streamrank.files import outcomes, times
from streamrank.files.layout import Layout, find_layout
from streamrank.files.options import ReadOptions
from streamrank.files.records import CHUNK, BadFile, Source, counted, left_out, listed, quoted, row_id_prefix
from streamrank.files.table import PLACE, Table, cell


def read_comparisons(table: Table, default_board: str, options: ReadOptions, with_ids: bool) -> Source:
    layout = find_layout(list(table.columns), options)
    if layout.time and not options.time and times.holds_no_dates(table, layout.time):
        layout = replace(layout, time=None)
    if options.board is not None:
        layout = replace(layout, board_column=None)
    _check_cells(table, layout)
    outcome, reading = _outcome(table, layout, options)
    stamps = list(times.read_times(table, layout.time, options)) if layout.time else None
    tags = _tag_columns(table, layout)
    board = default_board if options.board is None else options.board
    fields = _fields(layout, board, tags, outcome)
    id_prefix = row_id_prefix(table.fingerprint()) if with_ids and not layout.id else None

    # Only scores can leave a row without an outcome.
    played = outcome.is_not_null() if layout.score_a else pl.lit(True)
    places = pl.Series(dtype=pl.UInt32)
    for frame in table.frames():
        taken = frame.filter(played)[PLACE]
        table.left_out["rows without a score"] += len(frame) - len(taken)
        places.append(taken)

    def chunks() -> Iterator[list[bytes]]:
        rows = 0
        for number, frame in enumerate(table.frames()):
            events = frame.with_columns(**fields).select(*fields)
            if stamps:
                events = events.with_columns(time=stamps[number])
            if id_prefix:
                numbers = pl.int_range(rows + 1, rows + 1 + len(frame)).cast(pl.String)
                events = events.with_columns(id=id_prefix + numbers)
            rows += len(frame)
            for part in events.filter(pl.col("outcome").is_not_null()).iter_slices(CHUNK):
                yield _records(part)

    used = [f"{role.replace('_', ' ')}={quoted(column)}" for role, column in layout.used().items()]
    summary = f"Took {counted(len(places), 'row')} of {table.kind}, with {', '.join(used)} ({reading})."
    summary += f" Tags: {listed(tags)}." if tags else ""
    return Source(
        len(places), summary + left_out(table.left_out), chunks, lambda i: f"{table.unit} {places[i]}"
    )


def _check_cells(table: Table, layout: Layout) -> None:
    needed = {layout.a: "a name", layout.b: "a name", layout.board_column: "a board", layout.id: "an id"}
    for frame in table.frames():
        for column, what in needed.items():
            if column:
                table.refuse(frame, cell(column).is_null(), column, f"where {what} is needed")
        if layout.weight:
            table.refuse(
                frame, outcomes.number(layout.weight).is_null(), layout.weight, "where a number is needed"
            )


def _outcome(table: Table, layout: Layout, options: ReadOptions) -> tuple[pl.Expr, str]:
    if layout.winner:
        outcome, reading = outcomes.from_winner(table, layout, layout.winner, options.winner_is)
        return outcome, f"the winner column: {reading}"
    if layout.score_a and layout.score_b:
        return outcomes.from_scores(table, layout.score_a, layout.score_b), "the higher score wins"
    return pl.lit("a"), "a is the winner"


def _tag_columns(table: Table, layout: Layout) -> list[str]:
    others = [column for column in table.columns if column not in layout.used().values()]
    filled = set[str]()
    for frame in table.frames() if others else ():
        any_cell = frame.select(cell(column).is_not_null().any() for column in others).row(0)
        filled.update(column for column, has_one in zip(others, any_cell, strict=True) if has_one)
    if len(filled) > limits.TAGS:
        raise BadFile(f"{len(filled):,} other columns would become tags; the limit is {limits.TAGS}")
    return [column for column in others if column in filled]


def _fields(layout: Layout, board: str, tags: list[str], outcome: pl.Expr) -> dict[str, pl.Expr]:
    fields = {
        "type": pl.lit("comparison"),
        "board": cell(layout.board_column) if layout.board_column else pl.lit(board),
        "a": cell(layout.a),
        "b": cell(layout.b),
        "outcome": outcome,
    }
    if layout.weight:
        fields["weight"] = outcomes.number(layout.weight)
    if layout.judge:
        fields["judge"] = cell(layout.judge)
    if layout.id:
        fields["id"] = cell(layout.id)
    if tags:
        fields["tags"] = pl.struct(map(cell, tags)).struct.rename_fields(tags)
    return fields


def _records(events: pl.DataFrame) -> list[bytes]:
    events.write_ndjson(buffer := io.BytesIO())
    lines = buffer.getvalue()
    if b'":null' in lines:
        # An empty cell is no field at all. Inside a string every quote is escaped, so these match only keys.
        key = r'"(?:[^"\\]|\\.)*":null'
        text = pl.Series([lines]).cast(pl.String).str.replace_all(rf"(\{{)(?:{key},?)+|,{key}", "$1")
        lines = text.cast(pl.Binary).item()
    return lines[:-1].split(b"\n")
