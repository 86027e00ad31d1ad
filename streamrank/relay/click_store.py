"""Finds each relayed click's list. It lives in a temporary file, so no click is given up to save memory."""

import sqlite3
import time
from collections.abc import Iterable, Iterator

import msgspec

from streamrank.files.events.telemetry import NEAREST_LISTS, Action, Piece, Shown, source_id
from streamrank.messages import codec, events

# A `list` is the id that a list came with. `part` and `place` are a partition and an offset of the source.
_TABLES = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -32768;
CREATE TABLE lists (list TEXT, board TEXT, id TEXT, time, shown, UNIQUE (list, board, id));
CREATE INDEX lists_by_time ON lists (list, time);
CREATE TABLE logged (list TEXT, entity TEXT, action TEXT, PRIMARY KEY (list, entity, action)) WITHOUT ROWID;
CREATE TABLE waiting (part, place, list TEXT, action, PRIMARY KEY (part, place)) WITHOUT ROWID;
CREATE INDEX waiting_by_list ON waiting (list);
CREATE TABLE pieces (part, place, list TEXT, piece, PRIMARY KEY (part, place)) WITHOUT ROWID;
CREATE INDEX pieces_by_list ON pieces (list);
CREATE TABLE unfinished (list TEXT PRIMARY KEY, last_piece) WITHOUT ROWID;
CREATE INDEX unfinished_by_age ON unfinished (last_piece);
BEGIN;
"""
_LISTS_AT_ONCE = 5_000

# The source's partition and offset, and a record for the log.
Placed = tuple[int, int, bytes]

_encode, _decode = msgspec.json.encode, msgspec.json.decode


class ClickStore:
    def __init__(self) -> None:
        # SQLite deletes a database without a name, even when the process is killed.
        self._db = sqlite3.connect("", isolation_level=None)
        self._db.executescript(_TABLES)
        self.waiting = 0

    def learn(self, records: Iterable[bytes], *, clicks_too: bool = False) -> list[Placed]:
        """Notes the lists among records of the log, and gives the clicks that waited for them."""
        released = []
        for event in codec.decode_all([record for record in records if b'"impression"' in record])[0]:
            if isinstance(event, events.Impression):
                when = None if event.time is None else events.milliseconds(event.time)
                released += self._keep(
                    Shown(board=event.board, id=event.id, shown=event.shown, judge=event.judge, time=when)
                )
            elif isinstance(event, events.Click | events.Conversion) and clicks_too:
                row = source_id(event.impression), event.entity, getattr(event, "action", "click")
                self._db.execute("INSERT OR IGNORE INTO logged VALUES (?, ?, ?)", row)
        return released

    def add_list(self, partition: int, offset: int, shown: Shown) -> list[Placed]:
        """Gives the list, and the clicks that waited for it. Raises InvalidEvent before it releases any."""
        query = "SELECT shown FROM lists WHERE list = ? AND board = ? AND id = ?"
        if first := self._db.execute(query, (source_id(shown.id), shown.board, shown.id)).fetchone():
            shown = shown.beside(_decode(first[0], type=Shown))
        return [(partition, offset, shown.record()), *self._keep(shown)]

    def add_action(self, partition: int, offset: int, action: Action, board: str | None) -> list[Placed]:
        """Gives the click if its list or board is known, and keeps it otherwise."""
        query = "SELECT shown FROM lists WHERE list = ? AND time <= ? ORDER BY time DESC, rowid DESC LIMIT ?"
        later = "SELECT shown FROM lists WHERE list = ? AND time > ? ORDER BY time LIMIT ?"
        where = (
            source_id(action.list_id),
            events.YEAR_10000 if action.time is None else action.time,
            NEAREST_LISTS,
        )
        if lists := [
            _decode(row[0], type=Shown) for sql in (query, later) for row in self._db.execute(sql, where)
        ]:
            return [(partition, offset, _on(action.list_among(lists), action))]
        if board is not None:
            return [(partition, offset, action.record(board, action.list_id))]
        row = partition, offset, source_id(action.list_id), _encode(action)
        self._db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?)", row)
        self.waiting += 1
        return []

    def add_piece(self, partition: int, offset: int, piece: Piece) -> None:
        """Keeps it until its list is whole, unless that list has been given already."""
        if not self._has_list(piece.list_id):
            self._db.execute(
                "INSERT INTO pieces VALUES (?, ?, ?, ?)", (partition, offset, piece.list_id, _encode(piece))
            )
            self._db.execute("REPLACE INTO unfinished VALUES (?, ?)", (piece.list_id, time.monotonic()))

    def has_pieces(self, quiet_s: float) -> bool:
        return bool(self._quiet_lists(quiet_s, 1))

    def take_pieces(self, quiet_s: float) -> Iterator[tuple[int, int, list[Piece]]]:
        """For some lists that have had no piece for that long: a place in the source, and the pieces."""
        for key in self._quiet_lists(quiet_s, _LISTS_AT_ONCE):
            query = "SELECT part, place, piece FROM pieces WHERE list = ? ORDER BY part, place"
            rows = self._db.execute(query, key).fetchall()
            for table in ("pieces", "unfinished"):
                self._db.execute(f"DELETE FROM {table} WHERE list = ?", key)
            if not self._has_list(key[0]):
                yield rows[0][0], rows[0][1], [_decode(piece, type=Piece) for *_, piece in rows]

    def was_logged(self, action: Action) -> bool:
        query = "SELECT 1 FROM logged WHERE list = ? AND entity = ? AND action = ?"
        return bool(
            self._db.execute(query, (source_id(action.list_id), action.entity, action.action)).fetchone()
        )

    def first_waiting(self, partition: int) -> int | None:
        """The offset of the first click or piece that is kept here."""
        queries = (f"SELECT min(place) FROM {table} WHERE part = ?" for table in ("waiting", "pieces"))
        offsets: list[int | None] = [self._db.execute(query, (partition,)).fetchone()[0] for query in queries]
        return min((offset for offset in offsets if offset is not None), default=None)

    def close(self) -> None:
        self._db.close()

    def _keep(self, shown: Shown) -> list[Placed]:
        """Gives the clicks that waited for it."""
        key = source_id(shown.id)
        row = key, shown.board, shown.id, shown.time or 0, _encode(shown)
        if not (
            self._db.execute("INSERT OR IGNORE INTO lists VALUES (?, ?, ?, ?, ?)", row).rowcount
            and self.waiting
        ):
            return []
        rows = self._db.execute("SELECT part, place, action FROM waiting WHERE list = ?", (key,)).fetchall()
        if rows:
            self.waiting -= self._db.execute("DELETE FROM waiting WHERE list = ?", (key,)).rowcount
        return [(part, place, _on(shown, _decode(action, type=Action))) for part, place, action in rows]

    def _has_list(self, list_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM lists WHERE list = ?", (source_id(list_id),)).fetchone())

    def _quiet_lists(self, quiet_s: float, limit: int) -> list[tuple[str]]:
        query = "SELECT list FROM unfinished WHERE last_piece <= ? ORDER BY last_piece LIMIT ?"
        return self._db.execute(query, (time.monotonic() - quiet_s, limit)).fetchall()


def _on(shown: Shown, action: Action) -> bytes:
    return action.record(shown.board, shown.id)
