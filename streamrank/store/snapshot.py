"""A ledger as a series of deltas, each holding only what was added since the one before."""

import sys
from collections.abc import Iterable

import msgspec

from streamrank.store.columns import Column, OptionalColumn, newest
from streamrank.store.keys import KeyIndex
from streamrank.store.ledger import LINK, Ledger

# Raise the number whenever a delta changes shape.
FORMAT = f"2-{sys.byteorder}"


class _TrackDelta(msgspec.Struct, array_like=True, gc=False):
    rows: memoryview
    rules: memoryview
    entities: list[str]
    offset: int
    now: int
    hashed: tuple[int, bytes]


class _Delta(msgspec.Struct, array_like=True):
    size: int
    columns: list[memoryview]
    click_rows: memoryview
    links: memoryview
    judges: list[str]
    tag_sets: list[str]
    details: list[tuple[int, str]]
    tracks: dict[str, _TrackDelta]


class Snapshots:
    """Remembers how much of a ledger the deltas so far hold."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._tracks: dict[str, tuple[int, int, int]] = {}
        self._mark(())

    def delta(self, changed_boards: Iterable[str]) -> bytes:
        ledger = self._ledger
        tracks = {}
        for board in changed_boards:
            track = ledger.tracks[board]
            rows, rules, entities = self._tracks.get(board, (0, 0, 0))
            new_rows, new_rules = memoryview(track.rows[rows:]), memoryview(track.rules[rules:])
            names = track.entities.texts[entities:]
            tracks[board] = _TrackDelta(new_rows, new_rules, names, track.offset, track.now, track.hashed)
        delta = _Delta(
            ledger.size,
            [memoryview(column.dump(start)) for column, start in self._columns()],
            memoryview(ledger.click_rows[self._clicks :]),
            memoryview(ledger.links[self._clicks * LINK.itemsize :]),
            ledger.judges.texts[self._judges :],
            ledger.tag_sets.texts[self._tag_sets :],
            newest(ledger.details.items(), len(ledger.details) - self._details),
            tracks,
        )
        self._mark(tuple(tracks))
        return msgspec.msgpack.encode(delta)

    def load(self, data: bytes | bytearray) -> None:
        ledger, delta = self._ledger, msgspec.msgpack.decode(data, type=_Delta)
        for (column, start), values in zip(self._columns(), delta.columns, strict=True):
            column.load(start, values)
        ledger.size = delta.size
        ledger.click_rows.frombytes(delta.click_rows)
        ledger.links += delta.links
        ledger.judges.extend(delta.judges)
        ledger.tag_sets.extend(delta.tag_sets)
        ledger.details.update(delta.details)
        for board, added in delta.tracks.items():
            track = ledger.tracks[board]
            track.rows.frombytes(added.rows)
            track.rules.frombytes(added.rules)
            track.entities.extend(added.entities)
            track.offset, track.now, track.hashed = added.offset, added.now, added.hashed
        self._mark(tuple(delta.tracks))

    def _columns(self) -> list[tuple[Column | OptionalColumn | KeyIndex, int]]:
        """Each column, and where the part of it that is not saved yet starts."""
        ledger, row = self._ledger, self._size
        by_row = (
            ledger.keys,
            ledger.kind,
            ledger.time,
            ledger.weight,
            ledger.solicited,
            ledger.judge,
            ledger.tags,
        )
        member = ledger.bound[row]
        starts = [row] * len(by_row) + [row + 1, member, member]
        return list(zip((*by_row, ledger.bound, ledger.members, ledger.marks), starts, strict=True))

    def _mark(self, boards: tuple[str, ...]) -> None:
        ledger = self._ledger
        self._size, self._clicks, self._details = ledger.size, len(ledger.click_rows), len(ledger.details)
        self._judges, self._tag_sets = len(ledger.judges.numbers), len(ledger.tag_sets.numbers)
        for board in boards:
            track = ledger.tracks[board]
            self._tracks[board] = (len(track.rows), len(track.rules), len(track.entities.numbers))
