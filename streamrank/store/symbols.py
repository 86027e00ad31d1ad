"""Numbers for strings, in order of first use, without an object for each string that is seldom used."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, count, islice, pairwise
from operator import itemgetter

import numpy as np

from streamrank.arrays import Ints
from streamrank.store.columns import Column, newest
from streamrank.store.keys import KeyIndex, key_of, keys_of

HASH = np.dtype("V16")

_RECENT = 2**14
_MANY, _OUTGROWS_CACHE = 1_000, 30_000
# A board's names are searched in one string until it is this long, or each was sought this often.
_LONGEST_SEARCHED, _SEARCHES_A_NAME = 4_000, 40
_END = "\0"


def text_hash(text: str) -> bytes:
    """The start of the SHA-256, or zeros for no text."""
    return hashlib.sha256(text.encode()).digest()[:16] if text else bytes(16)


class Symbols:
    """A ledger's judges, or its sets of tags. There may be millions. The empty text is number 0."""

    def __init__(self) -> None:
        self._data, self._ends = bytearray(), Column("Q", [0, 0])
        self._hashes = bytearray()
        # All of them until there are too many, and from then on a cache in front of the index.
        self._recent = {"": 0}
        self._index: KeyIndex | None = None

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> str:
        return self._data[self._ends[number] : self._ends[number + 1]].decode()

    def since(self, start: int) -> list[str]:
        return [self._data[first:end].decode() for first, end in pairwise(self._ends[start:])]

    def find(self, text: str) -> int:
        """-1 for a text that has no number."""
        number = self._recent.get(text)
        if number is None and self._index:
            number = self._index.find(key_of(text))
        return -1 if number is None else number

    def numbered(self, texts: Sequence[str]) -> list[int]:
        try:
            return list(map(self._recent.__getitem__, texts))
        except KeyError:
            self._learn([text for text in dict.fromkeys(texts) if text not in self._recent])
        numbers = list(map(self._recent.__getitem__, texts))
        if len(self._recent) > _RECENT:
            if self._index is None:
                self._index = KeyIndex()
                self._index.add(list(self._recent), 0)
            self._recent = {"": 0}
        return numbers

    def hashes(self) -> bytearray:
        """The `text_hash` of each, one after another."""
        while (done := len(self._hashes) // HASH.itemsize) < len(self):
            self._hashes += b"".join(
                [text_hash(self[n]) for n in range(done, min(done + _RECENT, len(self)))]
            )
        return self._hashes

    def with_hashes(self, hashes: Sequence[bytes]) -> Ints:
        return np.flatnonzero(np.isin(np.frombuffer(self.hashes(), HASH), np.array(hashes, HASH)))

    def extend(self, texts: Iterable[str]) -> None:
        waiting = iter(texts)
        while some := list(islice(waiting, _RECENT)):
            self.numbered(some)

    def _learn(self, texts: list[str]) -> None:
        known = self._index.add(texts, len(self)) if self._index else {}
        self._recent.update({texts[place]: number for place, number in known.items()})
        new = [text for place, text in enumerate(texts) if place not in known]
        self._recent.update(zip(new, count(len(self))))
        encoded = list(map(str.encode, new))
        self._data += b"".join(encoded)
        self._ends.add([*accumulate(map(len, encoded), initial=self._ends.pop())])


class Entities:
    """One board's names. Most boards are small and quiet, and a dict would be most of their memory."""

    __slots__ = ("_hashes", "_index", "_joined", "_searches", "_texts", "table")

    def __init__(self, names: Sequence[str] = ()) -> None:
        # Each name stands between two ends, until there is a table. Looking a name up in that adds it.
        self._joined, self._searches = _END, 0
        self.table: defaultdict[str, int] | None = None
        self._texts: list[str] | None = None
        self._hashes: bytes | bytearray = b""
        self._index: KeyIndex | None = None
        if names:
            self.extend(names)

    def __len__(self) -> int:
        # Another thread may be making the table, which it does before it clears the string.
        joined, table = self._joined, self.table
        return joined.count(_END) - 1 if table is None else len(table)

    @property
    def texts(self) -> list[str]:
        if self.table is None:
            return self._joined.split(_END)[1:-1]
        if self._texts is None:
            self._texts = list(self.table)
        elif missing := len(self.table) - len(self._texts):
            self._texts += newest(self.table, missing)
        return self._texts

    def find(self, name: str) -> int:
        """-1 for a name that has no number."""
        joined, table = self._joined, self.table
        if table is not None:
            return table.get(name, -1)
        at = -1 if _END in name else joined.find(f"\0{name}\0")
        return joined.count(_END, 0, at) if at >= 0 else -1

    def numbered(self, names: Sequence[str]) -> Sequence[int]:
        if self.table is None:
            self._searches += len(names)
            joined, numbers = self._joined, []
            if self._searches <= _MANY or self._searches <= _SEARCHES_A_NAME * len(self):
                for name in names:
                    if _END in name:
                        break
                    if (at := joined.find(f"\0{name}\0")) < 0:
                        at, joined = len(joined) - 1, f"{joined}{name}\0"
                        if len(joined) > _LONGEST_SEARCHED:
                            break
                    numbers.append(joined.count(_END, 0, at))
                else:
                    self._joined = joined
                    return numbers
        table = self._table()
        return itemgetter(*names)(table) if len(names) > 1 else [table[name] for name in names]

    def numbered_in_bulk(self, names: list[str]) -> Sequence[int] | Ints:
        if len(names) < _MANY or len(self) < _OUTGROWS_CACHE:
            return self.numbered(names)
        # A large dict waits for memory at every lookup. Arrays wait for many at once, and are twice as fast.
        index, table = self._index or KeyIndex(), self._table()
        self._index = index
        index.add(self.texts[index.count :], index.count)
        found = index.find_all(keys_of(names))
        missing = np.flatnonzero(found < 0)
        found[missing] = [table[names[place]] for place in missing.tolist()]
        return found

    def hashes(self) -> bytes | bytearray:
        """The `text_hash` of each, one after another."""
        if (done := len(self._hashes) // HASH.itemsize) < len(self):
            self._hashes = self._hashes or bytearray()
            self._hashes += b"".join(map(text_hash, self.texts[done:]))
        return self._hashes

    def forget(self) -> None:
        """Frees what can be derived again."""
        self._texts, self._hashes = None, b""

    def extend(self, names: Sequence[str]) -> None:
        """Takes names that are all new."""
        if self.table is None and names:
            added = _END.join(names) + _END
            if added.count(_END) == len(names) and len(self._joined) + len(added) <= _LONGEST_SEARCHED:
                self._joined += added
                return
        if names:
            self._fill(self._table(), names)

    def _table(self) -> defaultdict[str, int]:
        if self.table is None:
            table: defaultdict[str, int] = defaultdict()
            self._fill(table, self.texts)
            self.table, self._joined = table, _END
        return self.table

    @staticmethod
    def _fill(table: defaultdict[str, int], names: Sequence[str]) -> None:
        # The table's own `__len__` would serve, but as a cycle would keep it until the collector ran.
        unused = count(len(table))
        table.update(zip(names, unused, strict=False))
        table.default_factory = unused.__next__
