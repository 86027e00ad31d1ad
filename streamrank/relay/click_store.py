"""Finds each relayed click's board. It lives in a temporary file, so no click is given up to save memory."""

import sqlite3
from collections.abc import Iterable

import msgspec

from streamrank.files.telemetry import Clicked
from streamrank.messages.codec import UNREADABLE

_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32768;
CREATE TABLE lists (id TEXT PRIMARY KEY, board TEXT) WITHOUT ROWID;
CREATE TABLE logged (list TEXT, entity TEXT, PRIMARY KEY (list, entity)) WITHOUT ROWID;
CREATE TABLE waiting (part, place, list TEXT, entity TEXT, time, PRIMARY KEY (part, place)) WITHOUT ROWID;
CREATE INDEX waiting_by_list ON waiting (list);
BEGIN;
"""

# The source's partition and offset, and a record for the log.
Placed = tuple[int, int, bytes]


class _Logged(msgspec.Struct, gc=False):
    type: str
    board: str | int
    id: str | int | None = None
    impression: str | int | None = None
    entity: str | int | None = None


_read_logged = msgspec.json.Decoder(_Logged).decode


class ClickStore:
    def __init__(self) -> None:
        # SQLite deletes a database without a name, even when the process is killed.
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(_TABLES)
        self.waiting = 0

    def learn(self, records: Iterable[bytes], *, clicks_too: bool = False) -> list[Placed]:
        """Notes the lists among records of the log, and gives the clicks that waited for them."""
        released = []
        for record in records:
            if b'"impression"' not in record:
                continue
            try:
                event = _read_logged(record)
            except UNREADABLE:
                continue
            if event.type == "impression" and event.id is not None:
                released += self.add_list(str(event.id), str(event.board))
            elif event.type == "click" and clicks_too:
                click = str(event.impression), str(event.entity)
                self._db.execute("INSERT OR IGNORE INTO logged VALUES (?, ?)", click)
        return released

    def add_list(self, list_id: str, board: str) -> list[Placed]:
        """Gives the clicks that waited for it."""
        is_new = self._db.execute("INSERT OR IGNORE INTO lists VALUES (?, ?)", (list_id, board)).rowcount
        if not (is_new and self.waiting):
            return []
        rows = self._db.execute("SELECT part, place, entity, time FROM waiting WHERE list = ?", (list_id,))
        released = [(part, place, Clicked(list_id, *click).record(board)) for part, place, *click in rows]
        if released:
            self.waiting -= self._db.execute("DELETE FROM waiting WHERE list = ?", (list_id,)).rowcount
        return released

    def add_click(self, partition: int, offset: int, click: Clicked) -> list[Placed]:
        """Gives the click if its list is known, and keeps it otherwise."""
        if found := self._db.execute("SELECT board FROM lists WHERE id = ?", (click.impression,)).fetchone():
            return [(partition, offset, click.record(found[0]))]
        row = partition, offset, click.impression, click.entity, click.time
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?)", row)
        self.waiting += 1
        return []

    def was_logged(self, click: Clicked) -> bool:
        query = "SELECT 1 FROM logged WHERE list = ? AND entity = ?"
        return self._db.execute(query, (click.impression, click.entity)).fetchone() is not None

    def first_waiting(self, partition: int) -> int | None:
        query = "SELECT min(place) FROM waiting WHERE part = ?"
        offset: int | None = self._db.execute(query, (partition,)).fetchone()[0]
        return offset

    def close(self) -> None:
        self._db.close()
