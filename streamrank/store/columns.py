"""Append-only columns of numbers."""

import struct
from array import array
from collections.abc import Reversible, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints

T = TypeVar("T")
_FEW = 50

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

    __slots__ = ("_values", "default", "take", "typecode")

    def __init__(self, code: str, default: float = 0) -> None:
        self.typecode, self.default = code, default
        # Always ends with one default, which stands for every later index.
        self._values = Column(code, [default])
        self.take = self._values.take

    def __bool__(self) -> bool:
        """Whether anything was ever written."""
        return len(self._values) > 1

    def __getitem__(self, index: int) -> Any:
        return self._values[index] if index < len(self._values) else self.default

    def slice(self, start: int, end: int) -> list[Any]:
        stored = self._values[start:end].tolist()
        return stored + [self.default] * (end - start - len(stored))

    def write(self, start: int, items: Sequence[Any]) -> None:
        self._cut_or_pad(start).add(items)
        self._values.append(self.default)

    def dump(self, start: int) -> bytes:
        return self._values[start:-1].tobytes()

    def load(self, start: int, data: bytes | memoryview) -> None:
        if data:
            self._cut_or_pad(start).frombytes(data)
            self._values.append(self.default)

    def _cut_or_pad(self, length: int) -> Column:
        values = self._values
        if length < len(values):
            values.pop()
        else:
            values.extend(values[-1:] * (length - len(values)))
        return values


def newest(items: Reversible[T], wanted: int) -> list[T]:
    """The last `wanted` in order, without walking the rest."""
    return list(islice(reversed(items), wanted))[::-1]
