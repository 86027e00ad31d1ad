"""A ledger as a series of deltas, each holding only what was added since the one before."""

import sys

import msgspec
import numpy as np

from streamrank.store.columns import Column, OptionalColumn, newest, undumped
from streamrank.store.keys import KeyIndex
from streamrank.store.ledger import LINK, Hashed, Horizon, Ledger

# Raise the number whenever a delta changes shape.
FORMAT = f"7-{sys.byteorder}"

# A column that widens as its numbers grow, with the type that it had.
_Typed = tuple[str, memoryview]


class _Delta(msgspec.Struct, array_like=True):
    size: int
    columns: list[memoryview]
    links: memoryview
    board: _Typed
    bound: _Typed
    members: _Typed
    symbols: list[tuple[bytes, bytes]]
    details: list[tuple[int, str]]
    board_names: list[str]
    entity_names: tuple[bytes, bytes]
    entity_boards: _Typed
    dead_rows: memoryview
    # The boards that records have named since, and the offset of the last for each.
    named: memoryview
    offsets: memoryview
    horizons: dict[str, Horizon]
    hashed: dict[int, Hashed]


class Snapshots:
    """Remembers how much of a ledger the deltas so far hold. The ledger must not be in need of compaction."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._mark(Ledger())

    def delta(self) -> bytes:
        ledger = self.ledger
        with ledger.lock:
            offsets, last = np.array(ledger.boards.offset), self._last_offset
            named = np.flatnonzero(offsets > last)
            delta = _Delta(
                ledger.size,
                [memoryview(column.dump(start)) for column, start in self._columns],
                memoryview(ledger.links[self._clicks * LINK.itemsize :]),
                _typed(ledger.board, self._size),
                _typed(ledger.bound, self._size + 1),
                _typed(ledger.members, self._members),
                [symbols.texts.dump(start) for symbols, start in self._symbols],
                newest(ledger.details.items(), len(ledger.details) - self._details),
                ledger.boards.names[self._boards :],
                ledger.entities.texts.dump(self._entities),
                _typed(ledger.entities.board, self._entities),
                memoryview(ledger.dead_rows.dump(self._dead_rows)),
                memoryview(named.tobytes()),
                memoryview(offsets[named].tobytes()),
                {board: horizon for board, horizon in ledger.horizons.items() if horizon.offset > last},
                dict(ledger.hashed),
            )
            self._mark(ledger)
        return msgspec.msgpack.encode(delta)

    def load(self, data: bytes | bytearray) -> None:
        ledger, delta = self.ledger, msgspec.msgpack.decode(data, type=_Delta)
        for (column, start), values in zip(self._columns, delta.columns, strict=True):
            column.load(start, values)
        for (symbols, _), texts in zip(self._symbols, delta.symbols, strict=True):
            symbols.extend(undumped(texts))
        ledger.size = delta.size
        ledger.links += delta.links
        ledger.board = ledger.board.extended(_numbers(delta.board))
        ledger.bound = ledger.bound.extended(_numbers(delta.bound))
        ledger.members = ledger.members.extended(_numbers(delta.members))
        ledger.details.update(delta.details)
        ledger.boards.numbers_of(delta.board_names)
        ledger.entities.numbered(_numbers(delta.entity_boards), undumped(delta.entity_names))
        ledger.boards.offset.view()[np.frombuffer(delta.named, np.int64)] = np.frombuffer(
            delta.offsets, np.int64
        )
        ledger.attach(np.arange(self._size, ledger.size))
        ledger.drop(np.frombuffer(delta.dead_rows, np.uint32))
        ledger.horizons |= delta.horizons
        ledger.hashed = delta.hashed
        self._mark(ledger)

    def _mark(self, saved: Ledger) -> None:
        """Notes where the part of each column that is not saved yet starts: at the end of that in `saved`."""
        self._size, self._clicks, self._details = saved.size, len(saved.click_rows), len(saved.details)
        self._members, self._dead_rows = len(saved.members), len(saved.dead_rows)
        self._boards, self._entities = len(saved.boards.names), len(saved.entities.texts)
        self._last_offset = int(saved.boards.offset.view().max())
        ours, theirs = _columns(self.ledger), _columns(saved)
        self._columns = [(column, end) for (column, _), (_, end) in zip(ours, theirs, strict=True)]
        self._symbols = list(zip(self.ledger.symbols(), map(len, saved.symbols()), strict=True))


def _columns(ledger: Ledger) -> list[tuple[Column | OptionalColumn | KeyIndex, int]]:
    """Each with the number of items that it stands for."""
    by_row: tuple[OptionalColumn | KeyIndex, ...] = (
        ledger.keys,
        ledger.judge,
        ledger.tags,
        *ledger.plain_columns(),
    )
    whole = (ledger.kind, ledger.answers_request, ledger.click_rows)
    features = (ledger.feature_bound, ledger.feature_name, ledger.feature_values)
    return [
        *((column, ledger.size) for column in by_row),
        *((column, len(column)) for column in whole + features),
        (ledger.marks, len(ledger.members)),
        (ledger.action, len(ledger.click_rows)),
    ]


def _typed(column: Column, start: int) -> _Typed:
    return column.typecode, memoryview(column.dump(start))


def _numbers(typed: _Typed) -> np.ndarray:
    return np.frombuffer(typed[1], typed[0])
