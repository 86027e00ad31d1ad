"""Runs of a table's votes as events: columns for a fold, or JSON for a log."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import orjson
import polars as pl

from streamrank.arrays import Ints, by_first_appearance
from streamrank.files.layouts.winners import SKIP, TIE, A, B
from streamrank.messages import kinds
from streamrank.messages.events import id_identity
from streamrank.store.batch import NO_TIME, EventBatch

_OUTCOMES = {A: "a", B: "b", TIE: "tie", SKIP: "skip"}
_COLUMNS = [
    ("weight", "weights", 1.0),
    ("time", "times", NO_TIME),
    ("judge", "judges", ""),
    ("tags", "tags", ""),
]
_ESCAPES = {chr(code): orjson.dumps(chr(code))[1:-1].decode() for code in (*range(32), *b'"\\')}


def as_batch(votes: pl.DataFrame, entities: Any, boards: list[str]) -> EventBatch:
    """`entities` is an array of the names, by their codes."""
    batch, mentions = _orderings(votes) if "tiers" in votes.columns else _comparisons(votes)
    if "board" not in votes.columns:
        mentions, batch.codes = by_first_appearance(mentions)
    batch.boards, batch.names = boards, entities[mentions].tolist()
    for column, field, blank in _COLUMNS:
        if column in votes.columns:
            setattr(batch, field, votes[column].fill_null(blank).to_list())
    if "id" in votes.columns:
        batch.identities = list(map(id_identity, boards, votes["id"]))
    return batch


def as_records(votes: pl.DataFrame, default_board: str) -> pl.Series:
    start = {"type": "ordering" if "tiers" in votes.columns else "comparison"}
    start |= {} if "board" in votes.columns else {"board": default_board}
    pieces = pl.lit(orjson.dumps(start)[:-1].decode()), *_members(_fields(votes)), pl.lit("}")
    return pl.select(pl.concat_str(pieces, ignore_nulls=True)).to_series()


def tag_objects(names: list[str], cells: pl.DataFrame) -> pl.Series:
    """As JSON, or null for a row without tags."""
    fields = dict(zip(names, map(_quoted, cells.get_columns()), strict=True))
    members = pl.concat_str(_members(fields), ignore_nulls=True).str.strip_prefix(",")
    return pl.select(pl.when(members != "").then("{" + members + "}")).to_series()


def _comparisons(votes: pl.DataFrame) -> tuple[EventBatch, Ints]:
    codes = np.column_stack([votes[side].to_physical().to_numpy() for side in "ab"])
    outcomes = votes["outcome"].to_numpy()
    kind = np.full(len(votes), kinds.SHARE)
    for outcome, word in _OUTCOMES.items():
        kind[outcomes == outcome] = kinds.OF_OUTCOME[word]
    batch = EventBatch([], kind.tolist(), [2] * len(votes), [])
    shared = np.flatnonzero(kind == kinds.SHARE)
    batch.shares = dict(zip(shared.tolist(), outcomes[shared].tolist(), strict=True))
    if "features" in votes.columns:
        batch.features = {index: found for index, found in enumerate(_features(votes)) if found}
    return batch, codes.ravel()


def _orderings(votes: pl.DataFrame) -> tuple[EventBatch, Ints]:
    marks = {place: tier for place, tier in enumerate(votes["tiers"].explode().to_list()) if tier}
    batch = EventBatch([], [kinds.ORDERING] * len(votes), votes["tiers"].list.len().to_list(), [], marks)
    return batch, votes["entities"].explode().to_physical().to_numpy()


def _features(votes: pl.DataFrame) -> list[dict[str, tuple[float, float]]]:
    """Without those that lack a number."""
    rows = votes["features"].to_list()
    return [{name: (a, b) for name, (a, b) in row.items() if a is not None and b is not None} for row in rows]


def _fields(votes: pl.DataFrame) -> dict[str, list[pl.Series | str]]:
    """Each field's JSON, in pieces. Polars builds records twice as fast this way as with its own writer."""
    fields: dict[str, list[pl.Series | str]] = {
        key: _quoted(votes[key]) for key in ("board", "a", "b", "judge", "id") if key in votes.columns
    }
    if "tiers" in votes.columns:
        orders = [
            [[name for name, _ in tier] for _, tier in groupby(zip(*vote, strict=True), lambda pair: pair[1])]
            for vote in votes.select("entities", "tiers").rows()
        ]
        fields["order"] = [_dumped(orders)]
    else:
        fields["outcome"] = [_outcomes(votes["outcome"])]
    if "features" in votes.columns:
        fields["features"] = [_dumped(_features(votes))]
    if "time" in votes.columns:
        time = votes["time"]
        # As a number, a time in the first months of 1970 would be taken for epoch seconds.
        spelled = pl.from_epoch(time.filter(early := time.is_between(0, 1e10).fill_null(False)), "ms")
        fields["time"] = [
            time.cast(pl.String).scatter(early.arg_true(), spelled.dt.to_string('"%FT%T%.3fZ"'))
        ]
    return fields | {key: [votes[key].cast(pl.String)] for key in ("weight", "tags") if key in votes.columns}


def _outcomes(outcomes: pl.Series) -> pl.Series:
    words = {outcome: f'"{word}"' for outcome, word in _OUTCOMES.items()}
    spelled = outcomes.replace_strict(words, default=None, return_dtype=pl.String)
    return spelled.fill_null(outcomes.cast(pl.String)) if spelled.has_nulls() else spelled


def _dumped(values: list[Any]) -> pl.Series:
    return pl.Series([orjson.dumps(value).decode() if value else None for value in values], dtype=pl.String)


def _quoted(texts: pl.Series) -> list[pl.Series | str]:
    texts = texts.cast(pl.String)
    joined = texts.str.join().item()
    # Looking first is quicker, since few columns need it.
    if len(orjson.dumps(joined)) > len(joined.encode()) + len('""'):
        texts = texts.str.replace_many(_ESCAPES)
    return ['"', texts, '"']


def _members(fields: dict[str, list[pl.Series | str]]) -> Iterator[pl.Expr]:
    """Each starts with a comma. A null is no member at all."""
    for key, pieces in fields.items():
        member = [pl.lit(piece) for piece in (f",{orjson.dumps(key).decode()}:", *pieces)]
        has_nulls = any(isinstance(piece, pl.Series) and piece.has_nulls() for piece in pieces)
        yield from [pl.concat_str(member)] if has_nulls else member
