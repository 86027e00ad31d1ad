"""Append-only columns of numbers and texts."""

import struct
from array import array
from collections.abc import Iterable, Reversible, Sequence
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints

T = TypeVar("T")
_FEW = 50
_WIDTHS = "BHIq"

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
        return self.view().take(indexes, mode="clip")

    def view(self) -> NDArray[Any]:
        """The column cannot grow while this is kept."""
        # numpy tells `q` from its own 64-bit type, and has its quick loops only for that.
        return np.frombuffer(self, np.int64 if self.typecode == "q" else self.typecode)

    def extended(self, items: Sequence[int] | Ints) -> "Column":
        """Itself with the items added, or a wider copy if one of them needs it. None is negative."""
        if not isinstance(items, np.ndarray) and len(items) > _FEW:
            items = (
                np.arange(items.start, items.stop, items.step) if type(items) is range else np.array(items)
            )
        largest = int(items.max(initial=0)) if isinstance(items, np.ndarray) else max(items, default=0)
        column = self
        if largest >> 8 * self.itemsize:
            column = Column(next(code for code in _WIDTHS if not largest >> 8 * array(code).itemsize))
            column.add_array(self.view())
        if isinstance(items, np.ndarray):
            column.add_array(items)
        else:
            column.extend(items)
        return column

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

    def reset(self, indexes: Ints) -> None:
        self._values.view()[indexes] = self.default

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


class Texts:
    """Strings by index, without an object for each."""

    def __init__(self) -> None:
        self._data, self._ends = bytearray(), Column("I", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> str:
        return self._data[self._ends[index] : self._ends[index + 1]].decode()

    def take(self, indexes: Iterable[int]) -> list[str]:
        data, ends = self._data, self._ends
        return [data[ends[index] : ends[index + 1]].decode() for index in indexes]

    def since(self, start: int) -> list[str]:
        return self.take(range(start, len(self)))

    def dump(self, start: int) -> tuple[bytes, bytes]:
        """The texts from that one on, for `undumped`. It makes no object for each."""
        sizes = np.diff(self._ends.view()[start:]).astype(np.uint32)
        return bytes(self._data[self._ends[start] :]), sizes.tobytes()

    def add(self, texts: Sequence[str]) -> None:
        encoded = list(map(str.encode, texts))
        self._ends = self._ends.extended([*accumulate(map(len, encoded), initial=len(self._data))][1:])
        self._data += b"".join(encoded)


def undumped(texts: tuple[bytes, bytes]) -> list[str]:
    data, ends = texts[0], np.frombuffer(texts[1], np.uint32).cumsum().tolist()
    return [data[start:end].decode() for start, end in pairwise([0, *ends])]


def newest(items: Reversible[T], wanted: int) -> list[T]:
    """The last `wanted` in order, without walking the rest."""
    return list(islice(reversed(items), wanted))[::-1]
