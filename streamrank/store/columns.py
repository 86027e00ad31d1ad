"""Append-only storage: columns of numbers, and numbers for strings."""

import hashlib
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterable, Reversible, Sequence
from itertools import count, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints
from streamrank.store.keys import KeyIndex, keys_of

T = TypeVar("T")
HASH = np.dtype("V16")
_FEW, _MANY = 50, 1_000
_OUTGROWS_CACHE = 30_000

# `array` takes a type argument at run time only from Python 3.12.
if TYPE_CHECKING:
    _Array = array[Any]
else:
    _Array = array


class Column(_Array):
    """Numbers by index."""

    __slots__ = ()

    def take(self, indexes: Ints) -> NDArray[Any]:
        """An index past the end gives the last number."""
        return np.frombuffer(self, self.typecode).take(indexes, mode="clip")

    def add(self, items: Sequence[Any]) -> None:
        """For many items `extend` takes twice as long as packing them first."""
        if len(items) <= _FEW:
            self.extend(items)
        elif type(items) is range:
            self.add_array(np.arange(items.start, items.stop, items.step))
        elif self.typecode == "B":
            self.frombytes(bytes(items))
        else:
            self.frombytes(struct.pack(f"{len(items)}{self.typecode}", *items))

    def add_array(self, items: NDArray[Any]) -> None:
        self.frombytes(items.astype(self.typecode, copy=False).tobytes())

    def dump(self, start: int) -> bytes:
        return self[start:].tobytes()

    def load(self, start: int, data: bytes | memoryview) -> None:
        self.frombytes(data)


class OptionalColumn:
    """A tail of defaults takes no space, so an unused column costs nothing."""

    __slots__ = ("_default", "_values", "take")

    def __init__(self, code: str, default: float = 0) -> None:
        self._default = default
        # Always ends with one default, which stands for every later index.
        self._values = Column(code, [default])
        self.take = self._values.take

    def __getitem__(self, index: int) -> Any:
        return self._values[index] if index < len(self._values) else self._default

    def slice(self, start: int, end: int) -> list[Any]:
        stored = self._values[start:end].tolist()
        return stored + [self._default] * (end - start - len(stored))

    def write(self, start: int, items: Sequence[Any]) -> None:
        self._cut_or_pad(start).add(items)
        self._values.append(self._default)

    def dump(self, start: int) -> bytes:
        return self._values[start:-1].tobytes()

    def load(self, start: int, data: bytes | memoryview) -> None:
        if data:
            self._cut_or_pad(start).frombytes(data)
            self._values.append(self._default)

    def _cut_or_pad(self, length: int) -> Column:
        values = self._values
        if length < len(values):
            values.pop()
        else:
            values.extend(values[-1:] * (length - len(values)))
        return values


class Symbols:
    """Numbers strings in order of first use: looking one up in `numbers` adds it."""

    __slots__ = ("_hashes", "_index", "_texts", "numbers")

    def __init__(self, *first: str) -> None:
        self.numbers: defaultdict[str, int] = defaultdict()
        self.extend(first)
        self._texts: list[str] = []
        self._hashes = bytearray()
        self._index: KeyIndex | None = None

    @property
    def texts(self) -> list[str]:
        if missing := len(self.numbers) - len(self._texts):
            self._texts += newest(self.numbers, missing) if self._texts else self.numbers
        return self._texts

    def add_numbers(self, texts: list[str], column: Column) -> None:
        """Adds the number of each to a column of type "I"."""
        numbers = self.numbers
        if len(texts) < _MANY or len(numbers) < _OUTGROWS_CACHE:
            return column.add(itemgetter(*texts)(numbers) if len(texts) > 1 else [numbers[t] for t in texts])
        # A large dict waits for memory at every lookup. Arrays wait for many at once, and are twice as fast.
        index = self._index = self._index or KeyIndex()
        index.add(self.texts[index.count :], index.count)
        found = index.find_all(keys_of(texts))
        missing = np.flatnonzero(found < 0)
        found[missing] = [numbers[texts[place]] for place in missing.tolist()]
        return column.add_array(found)

    def hashes(self) -> bytearray:
        """The `text_hash` of each, one after another."""
        self._hashes += b"".join(map(text_hash, self.texts[len(self._hashes) // HASH.itemsize :]))
        return self._hashes

    def forget(self) -> None:
        """Frees what can be derived again from `numbers`."""
        self._texts, self._hashes = [], bytearray()

    def extend(self, texts: Iterable[str]) -> None:
        """Takes texts that are all new."""
        # The table's own `__len__` would serve, but as a cycle would keep it until the collector ran.
        unused = count(len(self.numbers))
        self.numbers.update(zip(texts, unused, strict=False))
        self.numbers.default_factory = unused.__next__


def text_hash(text: str) -> bytes:
    """The start of the SHA-256, or zeros for no text."""
    return hashlib.sha256(text.encode()).digest()[:16] if text else bytes(16)


def newest(items: Reversible[T], wanted: int) -> list[T]:
    """The last `wanted` in order, without walking the rest."""
    return list(islice(reversed(items), wanted))[::-1]
