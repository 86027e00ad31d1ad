"""A ledger as a series of deltas, each holding only what was added since the one before."""

import sys
from collections.abc import Iterable

import msgspec

from streamrank.store.columns import Column, OptionalColumn, Symbols, newest
from streamrank.store.keys import KeyIndex
from streamrank.store.ledger import LINK, Ledger

# Raise the number whenever a delta changes shape.
FORMAT = f"3-{sys.byteorder}"


class _BoardDelta(msgspec.Struct, array_like=True, gc=False):
    rows: memoryview
    control_rows: memoryview
    entities: list[str]
    mentions: int
    offset: int
    as_of: int
    hashed: tuple[int, bytes]


class _Delta(msgspec.Struct, array_like=True):
    size: int
    columns: list[memoryview]
    links: memoryview
    symbols: list[list[str]]
    details: list[tuple[int, str]]
    boards: dict[str, _BoardDelta]


class Snapshots:
    """Remembers how much of a ledger the deltas so far hold."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._boards: dict[str, tuple[int, int, int]] = {}
        self._mark(())

    def delta(self, changed_boards: Iterable[str]) -> bytes:
        ledger, boards = self._ledger, {}
        with ledger.lock:
            for board in changed_boards:
                own = ledger.boards[board]
                rows, controls, entities = self._boards.get(board, (0, 0, 0))
                new_rows = memoryview(own.rows[rows:]), memoryview(own.control_rows[controls:])
                names = own.entities.texts[entities:]
                boards[board] = _BoardDelta(*new_rows, names, own.mentions, own.offset, own.as_of, own.hashed)
            delta = _Delta(
                ledger.size,
                [memoryview(column.dump(start)) for column, start in self._columns],
                memoryview(ledger.links[self._clicks * LINK.itemsize :]),
                [symbols.texts[start:] for symbols, start in self._symbols],
                newest(ledger.details.items(), len(ledger.details) - self._details),
                boards,
            )
            self._mark(tuple(boards))
        return msgspec.msgpack.encode(delta)

    def load(self, data: bytes | bytearray) -> None:
        ledger, delta = self._ledger, msgspec.msgpack.decode(data, type=_Delta)
        for (column, start), values in zip(self._columns, delta.columns, strict=True):
            column.load(start, values)
        for (symbols, _), texts in zip(self._symbols, delta.symbols, strict=True):
            symbols.extend(texts)
        ledger.size = delta.size
        ledger.links += delta.links
        ledger.details.update(delta.details)
        for board, added in delta.boards.items():
            own = ledger.boards[board]
            own.rows.frombytes(added.rows)
            own.control_rows.frombytes(added.control_rows)
            own.entities.extend(added.entities)
            own.mentions = added.mentions
            own.offset, own.as_of, own.hashed = added.offset, added.as_of, added.hashed
        self._mark(tuple(delta.boards))

    def _mark(self, boards: tuple[str, ...]) -> None:
        """Notes where the part of each column that is not saved yet starts."""
        ledger = self._ledger
        self._clicks, self._details = len(ledger.click_rows), len(ledger.details)
        by_row = (
            ledger.keys,
            ledger.appended,
            ledger.time,
            ledger.weight,
            ledger.share,
            ledger.judge,
            ledger.tags,
        )
        whole = (ledger.kind, ledger.answers_request, ledger.bound, ledger.members, ledger.click_rows)
        features = (ledger.feature_rows, ledger.feature_name, ledger.feature_values)
        self._columns: list[tuple[Column | OptionalColumn | KeyIndex, int]] = [
            *((column, ledger.size) for column in by_row),
            *((column, len(column)) for column in whole + features),
            (ledger.marks, len(ledger.members)),
            (ledger.action, self._clicks),
        ]
        self._symbols: list[tuple[Symbols, int]] = [
            (symbols, len(symbols.numbers))
            for symbols in (ledger.judges, ledger.tag_sets, ledger.actions, ledger.feature_names)
        ]
        for board in boards:
            own = ledger.boards[board]
            self._boards[board] = (len(own.rows), len(own.control_rows), len(own.entities.numbers))
