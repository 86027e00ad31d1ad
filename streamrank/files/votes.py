"""A table as a source: the votes that its layout finds, with what any vote may have."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from streamrank.files import names
from streamrank.files.columns import Columns
from streamrank.files.layouts import find_layout
from streamrank.files.layouts.base import Layout
from streamrank.files.layouts.rows import Rows, mapped
from streamrank.files.layouts.times import read_times
from streamrank.files.options import NOT_AN_EXPORT, ReadOptions
from streamrank.files.records import (
    CHUNK,
    WHOLE_ROW,
    BadFile,
    Chunk,
    Source,
    counted,
    left_out,
    listed,
    position,
    quoted,
)
from streamrank.files.table import UNREADABLE_ROWS, Table
from streamrank.files.vote_events import as_batch, as_records, tag_objects
from streamrank.messages import codec, limits
from streamrank.messages.events import EVERY_BOARD
from streamrank.store.batch import EventBatch

# Counts become that many events while they add up to no more than this, and weights beyond it.
_MOST_REPEATED = 200_000


class TableSource(Source):
    def __init__(self, table: Table, default_board: str, options: ReadOptions) -> None:
        if options.rejected:
            raise BadFile(NOT_AN_EXPORT)
        if options.map:
            raise BadFile("--map is for JSON: name a table's columns with flags such as --a and --b")
        options = replace(options, **{k: v for k, v in table.presets.items() if getattr(options, k) is None})
        layout = find_layout(Columns(*table.top()), options)
        self._table, self._roles, rows = table, layout.roles, Rows(table, options)
        self._board = default_board if options.board is None else options.board
        if "board_column" not in layout.roles:
            codec.parse({"type": "entity", "board": self._board, "entity": "-"})
        votes = layout.read(rows)
        by_row = dict(self._by_row(rows))
        if not rows.kept.all():
            votes = votes.filter(rows.kept.gather(votes["row"]))
        by_vote = {name: values.gather(votes["row"]) for name, values in by_row.items()}
        if "count" in votes.columns:
            by_vote["count"] = votes["count"].fill_null(1) * by_vote.get("count", 1)
        votes = votes.with_columns(**by_vote)
        self._votes = self._counted(votes)
        self._check_spellings(options)
        self._tags = layout.tags(rows)
        table.left_out["columns past the limit on tags"] += len(self._tags[limits.TAGS :])
        self._tags = sorted(self._tags[: limits.TAGS])
        self.count = len(self._votes)
        self.has_times = "time" in by_row and votes["time"].count() > 0
        self.boards = set(votes["board"].unique()) if "board" in by_row else {self._board}
        cast = round(votes["count"].sum()) if "count" in votes.columns else len(votes)
        self._summarise(layout, int(rows.kept.sum()), cast)

    def where(self, index: int) -> str:
        return f"{self._table.unit} {self._table.places[self._votes['row'][index]]}"

    def contents(self, by_row: bool) -> Iterator[Iterable[bytes]]:
        for blocks in self._table.contents():
            yield (line for block in blocks for line in block.splitlines(keepends=True)) if by_row else blocks

    def check_resumes(self, reached: int) -> None:
        if "first_row" in self._votes.columns:
            last = reached // position(1, 0) - 1
            if len(split := ((self._votes["first_row"] <= last) & (self._votes["row"] > last)).arg_true()):
                raise BadFile(
                    f"{self.where(split[0])} adds to an ordering that an earlier import may have counted "
                    "without it: import the file to another --board"
                )

    def batches(self) -> Iterator[EventBatch]:
        entities = np.array(self._entities, object)
        # Each batch looks its names up once, but other texts take an object for each vote.
        size = (
            CHUNK if {"board", "id", "judge", "tiers", "features"} & set(self._votes.columns) else 10 * CHUNK
        )
        return (as_batch(votes, entities, self._boards(votes)) for votes in self._parts(size))

    def chunks(self) -> Iterator[Chunk]:
        for votes in self._parts(CHUNK):
            records = as_records(votes, self._board)
            text = records.str.join("\n").cast(pl.Binary).item()
            if "id" in votes.columns:
                yield Chunk(text, np.zeros(len(votes), np.int64))
                continue
            parts = votes["part"].fill_null(WHOLE_ROW).to_numpy() if "part" in votes.columns else WHOLE_ROW
            positions = position(votes["row"].to_numpy().astype(np.int64) + 1, parts)
            # The codec has the last word on a record that nears its limit.
            is_valid = (records.str.len_bytes() < limits.EVENT_BYTES // 2).all()
            yield Chunk(text, positions, self._boards(votes) if is_valid else None)

    def _by_row(self, rows: Rows) -> Iterator[tuple[str, pl.Series]]:
        """What any vote may have."""
        roles = self._roles
        if column := roles.get("count"):
            yield "count", (count := rows.counts(column))
            rows.leave_out(count.fill_null(0) == 0, "rows with no count")
        if column := roles.get("weight"):
            what = f"a number from 0 to {limits.WEIGHT:,.0f}"
            yield "weight", (weight := rows.numbers(column, what, 0, limits.WEIGHT))
            rows.refuse(weight.is_null(), column, f"where {what} is needed")
        if column := roles.get("time"):
            # football-data.co.uk's dates.
            day_first = True if {"ftr", "fthg", "hg"} & set(map(names.plain, self._table.columns)) else None
            yield "time", read_times(rows, column, day_first)
        if column := roles.get("judge"):
            yield "judge", (judge := rows.text(column))
            rows.check_names(judge, column, needed=False)
        if column := roles.get("id"):
            yield "id", (ids := rows.text(column))
            rows.check_names(ids, column, "an id")
        if column := roles.get("board_column"):
            board = rows.text(column)
            if rows.options.names == "fold":
                board = mapped(board, lambda text: names.folded(text) or None, pl.String)
            rows.check_names(board, column, "a board")
            rows.refuse(
                (board == EVERY_BOARD) | board.str.contains("\0"), column, "which no board may be called"
            )
            yield "board", board

    def _counted(self, votes: pl.DataFrame) -> pl.DataFrame:
        """Turns counts into events or weights, and numbers the events of each row that has several."""
        if "count" in votes.columns:
            count = votes["count"]
            if count.sum() <= _MOST_REPEATED and (count == count.round()).all():
                votes = votes[np.arange(len(votes)).repeat(count.cast(pl.Int64))]
            else:
                self.has_counts_as_weights = (count >= 2).any()
                votes = votes.with_columns(weight=count * votes.get_column("weight", default=1))
                if len(heavy := votes.filter(pl.col("weight") > limits.WEIGHT)):
                    place = f"{self._table.unit} {self._table.places[heavy['row'][0]]}"
                    raise BadFile(f"{place}: its count times its weight is over {limits.WEIGHT:,.0f}")
        if (votes["row"].diff() == 0).any():
            part = pl.when(~pl.col("row").is_last_distinct()).then(pl.col("row").cum_count().over("row"))
            votes = votes.with_columns(part=part)
            if "id" in votes.columns:
                votes = votes.with_columns(pl.concat_str("id", "part", separator=".", ignore_nulls=True))
        return votes

    def _summarise(self, layout: Layout, taken: int, cast: int) -> None:
        table = self._table
        used = [f"{role.replace('_', '-')}={quoted(column)}" for role, column in layout.roles.items()]
        used += [f"{name}={quoted(a)}:{quoted(b)}" for name, (a, b) in layout.features.items()]
        self.left_out_votes = taken < table.rows or table.left_out[UNREADABLE_ROWS] > 0
        self.summary = f"Took {counted(taken, 'row')} of {table.kind}"
        self.summary += f" as {counted(cast, 'vote')}" if cast != taken else ""
        self.summary += f", with {', '.join(used)} ({layout.reading})."
        if self.has_counts_as_weights:
            self.summary += (
                f" The counts became the weights of {counted(self.count, 'event')}, which do not suit Elo."
            )
        self.summary += (f" Tags: {listed(self._tags)}." if self._tags else "") + left_out(table.left_out)

    @property
    def _entities(self) -> list[str]:
        schema: Any = self._votes.schema
        return list((schema["entities"].inner if "entities" in schema else schema["a"]).categories)

    def _check_spellings(self, options: ReadOptions) -> None:
        """Names on different boards never meet."""
        spelled = self._entities
        if options.names or len(set(map(names.folded, spelled))) == len(spelled):
            return
        votes = self._votes.with_columns(board=self._votes.get_column("board", default=pl.lit("")))
        named = pl.col("entities") if "entities" in votes.columns else pl.concat_list("a", "b")
        names.check_case(votes.select("board", name=named).explode("name").unique(maintain_order=True).rows())

    def _boards(self, votes: pl.DataFrame) -> list[str]:
        return votes["board"].to_list() if "board" in votes.columns else [self._board] * len(votes)

    def _parts(self, size: int) -> Iterator[pl.DataFrame]:
        """Runs of votes, with their tags as JSON. Tags may be long, so they stay in the table until now."""
        if not self._tags:
            yield from self._votes.iter_slices(size)
            return
        start, rows = 0, self._votes["row"].to_numpy()
        for frame in self._table.frames(self._tags):
            first, end = rows.searchsorted([start, start + len(frame)])
            for votes in self._votes[int(first) : int(end)].iter_slices(CHUNK):
                yield votes.with_columns(tags=tag_objects(self._tags, frame[votes["row"] - start]))
            start += len(frame)
