"""The boards of a ledger, and the names of their entities.

A batch may touch thousands of boards. What it changes lies in columns that they share, because a visit to
each board's own objects would wait for memory several times an event.
"""

import struct
from array import array
from collections.abc import Iterable, Sequence
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints, constant, grouped, places_in, starts_of
from streamrank.store.batch import NO_TIME
from streamrank.store.columns import Column, Texts
from streamrank.store.keys import KEY, KeyIndex
from streamrank.store.symbols import HASH, name_hashes

_ODD = 0x9E3779B97F4A7C15
_VECTORISE_FROM = 40
_pack_key = struct.Struct("<QI").pack


def _keys(names: Sequence[str], boards: Ints | int = 2**32 - 1) -> NDArray[np.void]:
    """Python's hash of each name, and its board.

    The hash has 64 bits and a random key: among a million names, two agree in one process out of 37 million.
    """
    keys, hashes = np.empty(len(names), KEY), np.fromiter(map(hash, names), np.int64, len(names))
    keys["head"], keys["tail"] = (
        hashes.view(np.uint64) + np.asarray(boards, np.uint64) * np.uint64(_ODD),
        boards,
    )
    return keys


class BoardRows:
    """One board's part of the ledger."""

    __slots__ = ("control_rows", "entities", "found_ids", "has_gaps", "hashes", "names", "number", "rows")

    def __init__(self, number: int) -> None:
        self.number = number
        # An expiry replaces these two, so that a thread can go on with the old ones.
        self.rows = Column("I")
        self.control_rows: tuple[int, ...] | array[int] = ()
        # The place in `Entities` of each of its entities, in order of first mention.
        self.entities = Column("I")
        # Whether some of those mentions have expired.
        self.has_gaps = False
        # Caches: how many of the ids that `*` retractions name were looked up here, and the rows found;
        self.found_ids: tuple[int, dict[str, int]] | None = None
        # and the first entities' names, and their hashes.
        self.names: list[str] | None = None
        self.hashes: bytes | bytearray = b""

    def add_control(self, row: int) -> None:
        if isinstance(self.control_rows, tuple):
            self.control_rows = array("I")
        self.control_rows.append(row)


class BoardIndex(dict[str, BoardRows]):
    """Looking a name up adds it. The lists and columns are by number, from 1."""

    def __init__(self) -> None:
        self.names, self.numbered = [""], [BoardRows(0)]
        # A large dict waits for memory at each name. Arrays wait for many at once.
        self._index = KeyIndex()
        # The last record that named the board, accepted or not.
        self.offset = Column("q", [-1])
        # The latest append time among its rows, and how often they mention an entity.
        self.as_of, self.mentions = Column("q", [-NO_TIME]), Column("q", [0])

    def __missing__(self, name: str) -> BoardRows:
        own = self[name] = BoardRows(len(self.names))
        self.names.append(name)
        self.numbered.append(own)
        for column in (self.offset, self.as_of, self.mentions):
            column.append(column[0])
        return own

    def numbers_of(self, names: Sequence[str]) -> Ints:
        """Adds those that are new."""
        if unindexed := self.names[self._index.count + 1 :]:
            self._index.add_keys(_keys(unindexed), self._index.count + 1)
        numbers = self._index.find_all(_keys(names))
        missing = np.flatnonzero(numbers < 0)
        numbers[missing] = [self[names[place]].number for place in missing.tolist()]
        return numbers

    def with_numbers(self, numbers: Ints) -> list[BoardRows]:
        return list(map(self.numbered.__getitem__, numbers.tolist()))

    def deal(self, field: str, owners: Ints, values: Ints) -> None:
        """Appends each value to that column of its board, in ascending order."""
        packed = owners.astype(np.int64) << 32 | values
        packed.sort()
        owners, data = packed >> 32, packed.astype(np.uint32).tobytes()
        starts = np.append(0, np.flatnonzero(owners[1:] != owners[:-1]) + 1)
        columns, bounds = map(attrgetter(field), self.with_numbers(owners[starts])), (4 * starts).tolist()
        for column, start, end in zip(columns, bounds, [*bounds[1:], len(data)], strict=True):
            column.frombytes(data[start:end])


def rows_of(boards: Iterable[BoardRows]) -> Ints:
    """In order."""
    return np.sort(np.frombuffer(b"".join([own.rows for own in boards]), np.uint32))


class Entities:
    """Each board numbers its own. An entity also has a place among those of all boards."""

    def __init__(self, boards: BoardIndex) -> None:
        self._boards, self._index = boards, KeyIndex()
        # By place.
        self.texts, self.board, self._number = Texts(), Column("B"), Column("B")
        # How many the largest board has.
        self.most = 0

    def find(self, own: BoardRows, name: str) -> int:
        """Its number on the board, or -1."""
        place = self._index.find(_pack_key((hash(name) + own.number * _ODD) % 2**64, own.number))
        return -1 if place is None else self._number[place]

    def numbered_on(self, own: BoardRows, names: Sequence[str]) -> Sequence[int] | Ints:
        if len(names) < _VECTORISE_FROM and -1 not in (found := [self.find(own, name) for name in names]):
            return found
        return self.numbered(constant(own.number, len(names)), names)

    def numbered(self, boards: Ints, names: Sequence[str]) -> Ints:
        """The number of each name on the board beside it. A new name gets the next."""
        places = self._index.find_all(keys := _keys(names, boards))
        if len(missing := np.flatnonzero(places < 0)):
            places[missing], is_new = self._index.add_keys(keys[missing], len(self.texts))
            new = missing[is_new]
            distinct, which = grouped(boards[new].astype(np.int64), len(self._boards.names))
            known = np.array([len(own.entities) for own in self._boards.with_numbers(distinct)])
            numbers = known[which] + places_in(which, len(distinct))
            self._boards.deal("entities", boards[new], places[new])
            self.texts.add(list(map(names.__getitem__, new.tolist())))
            self.board, self._number = self.board.extended(boards[new]), self._number.extended(numbers)
            self.most = max(self.most, int(numbers.max()) + 1)
        return self._number.take(places)

    def places_of(self, boards: Ints, sizes: Ints, numbers: Ints) -> Ints:
        """The numbers come in runs of those sizes, each on one of those boards."""
        distinct, which = grouped(boards, len(self._boards.names))
        columns = [own.entities for own in self._boards.with_numbers(distinct)]
        starts = starts_of(np.fromiter(map(len, columns), np.int64))[which].repeat(sizes)
        return np.frombuffer(b"".join(columns), np.uint32).take(starts + numbers).astype(np.int64)

    def names(self, own: BoardRows) -> list[str]:
        if own.names is None:
            own.names = []
        if len(own.names) < len(own.entities):
            own.names += self.texts.take(own.entities[len(own.names) :])
        return own.names

    def hashes(self, own: BoardRows) -> bytes | bytearray:
        """The `text_hash` of each name, one after another."""
        if (done := len(own.hashes) // HASH.itemsize) < len(own.entities):
            own.hashes = own.hashes or bytearray()
            own.hashes += name_hashes(self.names(own)[done:])
        return own.hashes
