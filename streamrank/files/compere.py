"""A compere database as events. Each id comes from its row, so a grown database adds only what is new."""

import re
import sqlite3
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import xxhash

from streamrank.files.options import ReadOptions
from streamrank.files.records import (
    BadFile,
    Source,
    Spool,
    batched,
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
            return _read(connection.execute, options)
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
            return _read(lambda query: connection.cursor().stream(query), options)
    except psycopg.Error as error:
        raise BadFile(f"cannot read the compere database: {str(error).splitlines()[0]}") from None


def _read(query: _Query, options: ReadOptions) -> Source:
    board = BOARD if options.board is None else options.board
    spool, row_ids = Spool(), array("q")
    names: dict[int, str | None] = {}
    deleted: set[int] = set()
    omitted = Counter[str]()

    def record(kind: str, row_id: int, **fields: Any) -> bytes:
        # SQLite gives a deleted row's id to the next row, so the id alone would not do.
        content = xxhash.xxh3_64_hexdigest(dumps(fields))
        row_ids.append(row_id)
        return dumps({"type": kind, "board": board, "id": f"compere-{kind}-{row_id}-{content}"} | fields)

    def records() -> Iterator[bytes]:
        yield record("settings", 0, settings={"model": "elo", "strategy": "ucb1"})
        for row_id, name, description, images in query(_ENTITIES):
            names[row_id] = name
            details = {"name": name, "description": description, "image_urls": _urls(row_id, images)}
            yield record("entity", row_id, entity=str(row_id), **details, retired=False)
        for row_id, first, second, winner, created in query(_COMPARISONS):
            if first is None or second is None or winner not in (first, second):
                omitted["comparisons that lack an entity or a winner"] += 1
            elif first == second:
                omitted["comparisons of an entity with itself"] += 1
            else:
                deleted.update(entity for entity in (first, second) if entity not in names)
                vote = {"a": str(first), "b": str(second), "outcome": "a" if winner == first else "b"}
                yield record("comparison", row_id, **vote, **_time(row_id, created))
        for row_id in sorted(deleted):
            yield record("entity", row_id, entity=str(row_id), retired=True)

    try:
        for batch in batched(records()):
            spool.add(b"\n".join(batch))
    except TypeError as error:
        raise BadFile(f"not a compere database: a column holds the wrong type ({error})") from None
    votes = len(row_ids) - 1 - len(names) - len(deleted)

    def where(index: int) -> str:
        return f"{'comparison' if len(names) < index <= len(names) + votes else 'entity'} {row_ids[index]}"

    summary = f"Took {counted(votes, 'comparison')} of {len(names):,} entities from a compere database."
    if deleted:
        summary += f" Deleted entities, now retired: {len(deleted):,}."
    if repeats := len(names) - len(set(names.values())):
        summary += f" Entities that repeat a name, kept apart by their ids: {repeats:,}."
    return Source(len(row_ids), summary + left_out(omitted), lambda: (b.split(b"\n") for b in spool), where)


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
