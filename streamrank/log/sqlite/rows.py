"""The SQL. Each partition of a topic is a table, such as `events_0`, and `partitions` has their ends."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain

from streamrank.log.base import BATCH_BYTES
from streamrank.log.port import COMPACTION_LAG_MS, RETENTION_MS, TABLES, Batch, Pruning, Record, Topic

REQUEST_PARTITIONS = 1
TOMBSTONE_MS = 600_000
# Requests and rejects are capped by number as well as by age.
KEPT_RECORDS = 1_000_000
COUNT_PARTITIONS = f"SELECT count(*) FROM partitions WHERE topic = '{Topic.EVENTS}'"

_BATCH_ROWS = 20_000
_ROWS_A_STATEMENT = 256


def create(db: sqlite3.Connection) -> None:
    db.execute(
        "CREATE TABLE partitions (topic TEXT, number INTEGER, next_offset INTEGER, last_time INTEGER,"
        " compacted_to INTEGER, PRIMARY KEY (topic, number)) WITHOUT ROWID"
    )


def missing_topics(db: sqlite3.Connection) -> list[Topic]:
    present = {topic for (topic,) in db.execute("SELECT topic FROM partitions")}
    return [topic for topic in Topic if topic not in present]


def add_topics(db: sqlite3.Connection, partitions: int) -> None:
    for topic in missing_topics(db):
        for partition in range(REQUEST_PARTITIONS if topic is Topic.REQUESTS else partitions):
            table = _table(topic, partition)
            db.execute("INSERT INTO partitions VALUES (?, ?, 0, 0, 0)", (topic.value, partition))
            db.execute(
                f"CREATE TABLE {table} (offset INTEGER PRIMARY KEY, time INTEGER, key BLOB, value BLOB)"
            )
            if topic in TABLES:
                db.execute(f"CREATE INDEX {table}_keys ON {table} (key)")
                db.execute(f"CREATE INDEX {table}_tombstones ON {table} (time) WHERE value IS NULL")


def bounds(db: sqlite3.Connection, topic: Topic, partition: int) -> tuple[int, int]:
    first, end = db.execute(
        f"SELECT coalesce((SELECT min(offset) FROM {_table(topic, partition)}), next_offset), next_offset"
        " FROM partitions WHERE topic = ? AND number = ?",
        (topic.value, partition),
    ).fetchone()
    return first, end


def select(db: sqlite3.Connection, topic: Topic, partition: int, start: int, end: int) -> Batch | None:
    """The first records of a range, up to a bounded size."""
    key = "" if topic is Topic.EVENTS else ", key"
    query = (
        f"SELECT coalesce(value, x''), offset, time{key} FROM {_table(topic, partition)}"
        f" WHERE offset >= ? AND offset < ? ORDER BY offset LIMIT {_BATCH_ROWS}"
    )
    found, size = [], 0
    with closing(db.execute(query, (start, end))) as cursor:
        for row in cursor:
            found.append(row)
            size += len(row[0])
            if size >= BATCH_BYTES:
                break
    if not found:
        return None
    values, offsets, times, *keys = zip(*found, strict=True)
    return Batch(offsets, times, keys[0] if keys else (), values)


def insert(db: sqlite3.Connection, topic: Topic, partition: int, records: Sequence[Record]) -> range:
    table, where = _table(topic, partition), (topic.value, partition)
    first, last_time, compacted_to = db.execute(
        "SELECT next_offset, last_time, compacted_to FROM partitions WHERE topic = ? AND number = ?", where
    ).fetchone()
    end, now = first + len(records), max(last_time, now_ms())
    _insert_rows(db, topic, table, first, now, records)
    # Tidy with the first write of each second.
    if now // 1000 != last_time // 1000:
        if topic in TABLES:
            compacted_to = _compact(db, table, compacted_to, now)
        elif topic in RETENTION_MS:
            expired = _first_since(db, table, 0, now - RETENTION_MS[topic])
            db.execute(f"DELETE FROM {table} WHERE offset < ?", (max(expired, end - KEPT_RECORDS),))
    db.execute(
        "UPDATE partitions SET next_offset = ?, last_time = ?, compacted_to = ?"
        " WHERE topic = ? AND number = ?",
        (end, now, compacted_to, *where),
    )
    return range(first, end)


def pruned_to(db: sqlite3.Connection, partition: int) -> int:
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'pruned'").fetchone():
        return 0
    return int(
        db.execute("SELECT coalesce(max(until), 0) FROM pruned WHERE number = ?", (partition,)).fetchone()[0]
    )


def intact_to(db: sqlite3.Connection, partition: int) -> int:
    """`pruned_to` if as many rows lie before it as the prune left there, and otherwise 0."""
    found = f"SELECT count(*) FROM {_table(Topic.EVENTS, partition)} WHERE offset < until"
    query = f"SELECT coalesce(max(until), 0) FROM pruned WHERE number = ? AND survivors = ({found})"
    return int(db.execute(query, (partition,)).fetchone()[0])


def prune(db: sqlite3.Connection, partition: int, pruning: Pruning) -> None:
    table = _table(Topic.EVENTS, partition)
    delete(db, Topic.EVENTS, partition, pruning.removed)
    changes = [(value, offset) for offset, value in pruning.replaced.items()]
    db.executemany(f"UPDATE {table} SET value = ? WHERE offset = ?", changes)
    db.execute(
        "CREATE TABLE IF NOT EXISTS pruned (number INTEGER PRIMARY KEY, until INTEGER, survivors INTEGER)"
    )
    db.execute(
        f"REPLACE INTO pruned SELECT ?, ?, count(*) FROM {table} WHERE offset < ?",
        (partition, pruning.pruned_to, pruning.pruned_to),
    )


def delete(db: sqlite3.Connection, topic: Topic, partition: int, offsets: Iterable[int]) -> None:
    """The offsets are in order, and mostly in long runs."""
    runs: list[list[int]] = []
    for offset in offsets:
        if runs and runs[-1][1] == offset - 1:
            runs[-1][1] = offset
        else:
            runs.append([offset, offset])
    db.executemany(f"DELETE FROM {_table(topic, partition)} WHERE offset BETWEEN ? AND ?", runs)


def drop_replaced(db: sqlite3.Connection, topic: Topic, partition: int) -> None:
    """Compacts a table now, whoever may be reading it."""
    table = _table(topic, partition)
    db.execute(f"DELETE FROM {table} WHERE offset NOT IN (SELECT max(offset) FROM {table} GROUP BY key)")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def _table(topic: Topic, partition: int) -> str:
    return f"{topic}_{partition}"


def _insert_rows(
    db: sqlite3.Connection, topic: Topic, table: str, first: int, now: int, records: Sequence[Record]
) -> None:
    """Many rows a statement: `executemany` takes twice as long, and gives up the GIL at every row."""
    # An event's key is never read.
    keyed = topic is not Topic.EVENTS
    # The sqlite3 module binds a bytearray at once, but first seeks an adapter for bytes.
    cells = [*chain.from_iterable(records)] if keyed else [value and bytearray(value) for _, value in records]
    width, marks = (2, "?, ?") if keyed else (1, "NULL, ?")
    statements: dict[int, str] = {}
    done = 0
    while left := len(records) - done:
        # Powers of two, so that a few prepared statements serve every length.
        count = min(_ROWS_A_STATEMENT, 1 << left.bit_length() - 1)
        if count not in statements:
            tuples = ", ".join(f"(?1 + {row}, ?2, {marks})" for row in range(count))
            statements[count] = f"INSERT INTO {table} VALUES {tuples}"
        db.execute(statements[count], [first + done, now, *cells[done * width : (done + count) * width]])
        done += count


def _first_since(db: sqlite3.Connection, table: str, start: int, since: int) -> int:
    """Times never fall, so this reads only the rows that are older."""
    query = f"SELECT offset FROM {table} WHERE offset >= ? AND time >= ? ORDER BY offset LIMIT 1"
    row = db.execute(query, (start, since)).fetchone()
    return int(row[0]) if row else start


def _compact(db: sqlite3.Connection, table: str, start: int, now: int) -> int:
    """Deletes what the records from `start` on replaced long enough ago, and says how far it came."""
    end = _first_since(db, table, start, now - COMPACTION_LAG_MS)
    db.execute(
        f"DELETE FROM {table} WHERE offset IN (SELECT old.offset FROM"
        f" (SELECT key, max(offset) AS last FROM {table} NOT INDEXED"
        "  WHERE offset >= ? AND offset < ? GROUP BY key) AS new"
        f" CROSS JOIN {table} AS old ON old.key = new.key AND old.offset < new.last)",
        (start, end),
    )
    db.execute(
        f"DELETE FROM {table} INDEXED BY {table}_tombstones WHERE value IS NULL AND time < ? AND offset < ?",
        (now - TOMBSTONE_MS, end),
    )
    return end
