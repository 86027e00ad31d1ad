"""Append-only storage: columns of numbers, and numbers for strings."""

import hashlib
import struct
from array import array
from collections import defaultdict
from collections.abc import Reversible, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrank.votes.arrays import Ints
from streamrank.votes.keys import KeyIndex, keys_of

T = TypeVar("T")
HASH = np.dtype("V16")
_FEW, _MANY = 50, 1_000
_OUTGROWS_CACHE = 30_000


class Column:
    """Numbers by index. A tail of defaults takes no space, so an unused column costs nothing."""

    __slots__ = ("_code", "_default", "_values")

    def __init__(self, code: str, default: float = 0) -> None:
        self._code, self._default = code, default
        # Always ends with one default, which stands for every later index.
        self._values: array[Any] = array(code, [default])

    def __getitem__(self, index: int) -> Any:
        values = self._values
        return values[index] if index < len(values) else self._default

    def slice(self, start: int, end: int) -> list[Any]:
        stored = self._values[start:end].tolist()
        return stored + [self._default] * (end - start - len(stored))

    def take(self, indexes: Ints) -> NDArray[Any]:
        return np.frombuffer(self._values, self._code).take(indexes, mode="clip")

    def write(self, start: int, items: Sequence[Any]) -> None:
        if items and (items[0] != self._default or items.count(self._default) < len(items)):
            self.load(start, packed(self._code, items))

    def dump(self, start: int) -> bytes:
        return self._values[start:-1].tobytes()

    def load(self, start: int, data: bytes | memoryview) -> None:
        if data:
            values = self._values
            values.pop()
            if start > len(values):
                values.extend(array(self._code, [self._default]) * (start - len(values)))
            values.frombytes(data)
            values.append(self._default)


class Symbols:
    """Numbers strings in order of first use: looking one up in `numbers` adds it."""

    __slots__ = ("_hashes", "_index", "_texts", "numbers")

    def __init__(self, *first: str) -> None:
        self.numbers: defaultdict[str, int] = defaultdict(None, {text: n for n, text in enumerate(first)})
        self.numbers.default_factory = self.numbers.__len__
        self._texts: list[str] = []
        self._hashes = bytearray()
        self._index: KeyIndex | None = None

    @property
    def texts(self) -> list[str]:
        if missing := len(self.numbers) - len(self._texts):
            self._texts += newest(self.numbers, missing) if self._texts else self.numbers
        return self._texts

    def packed_numbers(self, texts: list[str]) -> bytes:
        """The number of each, new ones added, as an array of type "I"."""
        numbers = self.numbers
        if len(numbers) < _OUTGROWS_CACHE or len(texts) < _MANY:
            return packed("I", list(map(numbers.__getitem__, texts)))
        # A large dict waits for memory at every lookup. Arrays wait for many at once, and are twice as fast.
        index = self._index = self._index or KeyIndex()
        index.add(self.texts[index.count :], index.count)
        found = index.find_all(keys_of(texts))
        missing = np.flatnonzero(found < 0)
        found[missing] = [numbers[texts[place]] for place in missing.tolist()]
        return found.astype(np.uint32).tobytes()

    def hashes(self) -> bytearray:
        """The `text_hash` of each, one after another."""
        self._hashes += b"".join(map(text_hash, self.texts[len(self._hashes) // HASH.itemsize :]))
        return self._hashes

    def forget(self) -> None:
        """Frees what can be derived again from `numbers`."""
        self._texts, self._hashes = [], bytearray()

    def extend(self, texts: list[str]) -> None:
        start = len(self.numbers)
        self.numbers.update(zip(texts, range(start, start + len(texts)), strict=True))


def packed(code: str, items: Sequence[Any]) -> bytes:
    """The bytes of an array of that type. `array` itself takes twice as long to convert."""
    if len(items) > _FEW:
        if type(items) is range:
            return np.arange(items.start, items.stop, items.step, dtype=np.dtype(code)).tobytes()
        if code == "B":
            return bytes(items)
    return struct.pack(f"{len(items)}{code}", *items)


def text_hash(text: str) -> bytes:
    """The start of the SHA-256, or zeros for no text."""
    return hashlib.sha256(text.encode()).digest()[:16] if text else bytes(16)


def newest(items: Reversible[T], count: int) -> list[T]:
    """The last `count` in order, without walking the rest."""
    return list(islice(reversed(items), count))[::-1]
