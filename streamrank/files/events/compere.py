"""A compere database as events. Each id comes from its row, so a grown database adds only what is new."""

import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import xxhash

from streamrank.files.events.record_source import RecordSource
from streamrank.files.options import ReadOptions
from streamrank.files.records import (
    BadFile,
    Source,
    counted,
    left_out,
    quoted,
    utc_milliseconds,
)
from streamrank.messages.jsonbytes import dumps

BOARD = "compere"
_ENTITIES = "SELECT id, name, description, image_urls FROM entities ORDER BY id"
_COMPARISONS = (
    "SELECT id, entity1_id, entity2_id, selected_entity_id, created_at FROM comparisons ORDER BY id"
)
_MALFORMED = "the PostgreSQL URL is malformed: percent-encode any @, /, ? or % in its password"

_Query = Callable[[str], Iterable[Any]]


def read_sqlite(database: Path | BinaryIO, options: ReadOptions) -> Source:
    try:
        address = f"{database.resolve().as_uri()}?mode=ro" if isinstance(database, Path) else ":memory:"
        with closing(sqlite3.connect(address, uri=True)) as connection:
            if not isinstance(database, Path):
                connection.deserialize(database.read())
            # Both tables as of one moment, even while compere runs.
            connection.execute("BEGIN")
            return _Database(connection.execute, options)
    except sqlite3.Error as error:
        raise BadFile(
            f"not a readable compere database: {error}. For a streamrank log, use `streamrank export`"
        ) from None


def read_postgres(url: str, options: ReadOptions) -> Source:
    try:
        import psycopg
    except ImportError:
        raise BadFile(
            'PostgreSQL needs the postgres extra: pip install ".[postgres]" in streamrank\'s folder'
        ) from None
    # Where such a character cuts a password short, the rest is taken for a host or a name that errors quote.
    if "@" in re.sub(r"^postgresql://[^@/?]*@", "", url):
        raise BadFile(_MALFORMED)
    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.Error:
        # The driver's message quotes the URL.
        raise BadFile(_MALFORMED) from None
    try:
        with psycopg.connect(url, connect_timeout=given.get("connect_timeout") or 10) as connection:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            return _Database(lambda query: connection.cursor().stream(query), options)
    except psycopg.Error as error:
        raise BadFile(f"cannot read the compere database: {str(error).splitlines()[0]}") from None


class _Database(RecordSource):
    def __init__(self, query: _Query, options: ReadOptions) -> None:
        super().__init__()
        self._board = BOARD if options.board is None else options.board
        self._names: dict[int, str | None] = {}
        self._deleted: set[int] = set()
        self._left_out = Counter[str]()
        try:
            self._read(query)
        except TypeError as error:
            raise BadFile(f"not a compere database: a column holds the wrong type ({error})") from None
        self.flush()
        entities = len(self._names)
        self._votes = range(1 + entities, self.count - len(self._deleted))
        votes = counted(len(self._votes), "comparison")
        self.summary = f"Took {votes} of {entities:,} entities from a compere database."
        if self._deleted:
            self.summary += f" Deleted entities, now retired: {len(self._deleted):,}."
        if repeats := entities - len(set(self._names.values())):
            self.summary += f" Entities that repeat a name, kept apart by their ids: {repeats:,}."
        self.summary += left_out(self._left_out)

    def where(self, index: int) -> str:
        return f"{'comparison' if index in self._votes else 'entity'} {self.places[index]}"

    def _read(self, query: _Query) -> None:
        self._add("settings", 0, settings={"model": "elo", "strategy": "ucb1"})
        for row_id, name, description, images in query(_ENTITIES):
            self._names[row_id] = name
            details = {"name": name, "description": description, "image_urls": _urls(row_id, images)}
            self._add("entity", row_id, entity=str(row_id), **details, retired=False)
        for row_id, first, second, winner, created in query(_COMPARISONS):
            if first is None or second is None or winner not in (first, second):
                self._left_out["comparisons that lack an entity or a winner"] += 1
            elif first == second:
                self._left_out["comparisons of an entity with itself"] += 1
            else:
                self._deleted.update(entity for entity in (first, second) if entity not in self._names)
                vote = {"a": str(first), "b": str(second), "outcome": "a" if winner == first else "b"}
                self._add("comparison", row_id, **vote, **_time(row_id, created))
        for row_id in sorted(self._deleted):
            self._add("entity", row_id, entity=str(row_id), retired=True)

    def _add(self, kind: str, row_id: int, **fields: Any) -> None:
        # SQLite gives a deleted row's id to the next row, so the id alone would not do.
        event_id = f"compere-{kind}-{row_id}-{xxhash.xxh3_64_hexdigest(dumps(fields))}"
        self.add(dumps({"type": kind, "board": self._board, "id": event_id} | fields), row_id)


def _urls(row_id: int, images: Any) -> Any:
    try:
        return (orjson.loads(images) if images and isinstance(images, str) else images) or []
    except orjson.JSONDecodeError:
        raise BadFile(f"entity {row_id}: image_urls holds {quoted(images)}, which is not JSON") from None


def _time(row_id: int, created: Any) -> dict[str, int]:
    if created is None:
        return {}
    try:
        return {"time": utc_milliseconds(str(created))}
    except ValueError:
        raise BadFile(f"comparison {row_id}: created_at holds {quoted(str(created))}, not a time") from None
