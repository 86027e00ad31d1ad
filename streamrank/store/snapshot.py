"""A ledger as a series of deltas, each holding only what was added since the one before."""

import sys
from collections.abc import Iterable

import msgspec
import numpy as np

from streamrank.store.columns import Column, OptionalColumn, newest
from streamrank.store.keys import KeyIndex
from streamrank.store.ledger import LINK, BoardRows, Horizon, Ledger
from streamrank.store.symbols import Symbols

# Raise the number whenever a delta changes shape.
FORMAT = f"6-{sys.byteorder}"


class _BoardDelta(msgspec.Struct, array_like=True, gc=False):
    rows: memoryview
    control_rows: memoryview
    entities: list[str]
    mentions: int
    offset: int
    as_of: int
    hashed: tuple[int, bytes, bytes]
    horizon: Horizon | None
    # Whether an expiry made the board start again, on other rows.
    replaces: bool


class _Delta(msgspec.Struct, array_like=True):
    size: int
    columns: list[memoryview]
    members: tuple[str, memoryview]
    links: memoryview
    symbols: list[list[str]]
    details: list[tuple[int, str]]
    boards: dict[str, _BoardDelta]
    dead_rows: memoryview


class Snapshots:
    """Remembers how much of a ledger the deltas so far hold."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._boards: dict[str, tuple[BoardRows, int, int, int]] = {}
        self._mark((), Ledger())

    def delta(self, changed_boards: Iterable[str]) -> bytes:
        ledger, boards = self.ledger, {}
        with ledger.lock:
            for board in changed_boards:
                own = ledger.boards[board]
                saved, rows, controls, entities = self._boards.get(board, (own, 0, 0, 0))
                if saved is not own:
                    rows = controls = entities = 0
                new_rows = memoryview(own.rows[rows:]), memoryview(own.control_rows[controls:])
                names = own.entities.texts[entities:]
                boards[board] = _BoardDelta(
                    *new_rows,
                    names,
                    own.mentions,
                    own.offset,
                    own.as_of,
                    own.hashed,
                    ledger.horizons.get(board),
                    saved is not own,
                )
            delta = _Delta(
                ledger.size,
                [memoryview(column.dump(start)) for column, start in self._columns],
                (ledger.members.typecode, memoryview(ledger.members.dump(self._members))),
                memoryview(ledger.links[self._clicks * LINK.itemsize :]),
                [symbols.since(start) for symbols, start in self._symbols],
                newest(ledger.details.items(), len(ledger.details) - self._details),
                boards,
                memoryview(ledger.dead_rows[self._dead_rows :]),
            )
            self._mark(tuple(boards), ledger)
        return msgspec.msgpack.encode(delta)

    def load(self, data: bytes | bytearray) -> None:
        ledger, delta = self.ledger, msgspec.msgpack.decode(data, type=_Delta)
        for (column, start), values in zip(self._columns, delta.columns, strict=True):
            column.load(start, values)
        for (symbols, _), texts in zip(self._symbols, delta.symbols, strict=True):
            symbols.extend(texts)
        ledger.size = delta.size
        ledger.add_members(np.frombuffer(delta.members[1], delta.members[0]))
        ledger.links += delta.links
        ledger.details.update(delta.details)
        for board, added in delta.boards.items():
            if added.replaces:
                del ledger.boards[board]
            if added.horizon:
                ledger.horizons[board] = added.horizon
            own = ledger.boards[board]
            own.rows.frombytes(added.rows)
            own.control_rows.frombytes(added.control_rows)
            own.entities.extend(added.entities)
            own.mentions = added.mentions
            own.offset, own.as_of, own.hashed = added.offset, added.as_of, added.hashed
        ledger.abandon(np.frombuffer(delta.dead_rows, np.uint32))
        self._mark(tuple(delta.boards), ledger)

    def _mark(self, boards: tuple[str, ...], saved: Ledger) -> None:
        """Notes where the part of each column that is not saved yet starts: at the end of that in `saved`."""
        self._clicks, self._details = len(saved.click_rows), len(saved.details)
        self._members, self._dead_rows = len(saved.members), len(saved.dead_rows)
        ours, theirs = _columns(self.ledger), _columns(saved)
        self._columns = [(column, end) for (column, _), (_, end) in zip(ours, theirs, strict=True)]
        self._symbols = list(zip(_symbols(self.ledger), map(len, _symbols(saved)), strict=True))
        for board in boards:
            own = saved.boards[board]
            self._boards[board] = (own, len(own.rows), len(own.control_rows), len(own.entities))


def _columns(ledger: Ledger) -> list[tuple[Column | OptionalColumn | KeyIndex, int]]:
    """Each with the number of items that it stands for."""
    by_row: tuple[OptionalColumn | KeyIndex, ...] = (
        ledger.keys,
        ledger.judge,
        ledger.tags,
        *ledger.plain_columns(),
    )
    whole = (ledger.kind, ledger.answers_request, ledger.bound, ledger.click_rows)
    features = (ledger.feature_rows, ledger.feature_name, ledger.feature_values)
    return [
        *((column, ledger.size) for column in by_row),
        *((column, len(column)) for column in whole + features),
        (ledger.marks, len(ledger.members)),
        (ledger.action, len(ledger.click_rows)),
    ]


def _symbols(ledger: Ledger) -> tuple[Symbols, ...]:
    return ledger.judges, ledger.tag_sets, ledger.actions, ledger.feature_names
