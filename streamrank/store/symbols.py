"""Numbers for strings, in order of first use, without an object for each string that is seldom used."""

import hashlib
from collections.abc import Iterable, Sequence
from itertools import count, islice

import numpy as np

from streamrank.arrays import Ints
from streamrank.store.columns import Texts
from streamrank.store.keys import KeyIndex, key_of

HASH = np.dtype("V16")

_RECENT = 2**14
_MOST_HASHES = 2**14


def text_hash(text: str) -> bytes:
    """The start of the SHA-256, or zeros for no text."""
    return hashlib.sha256(text.encode()).digest()[:16] if text else bytes(16)


class _Hashes(dict[str, bytes]):
    """Of the names hashed lately. Three times as quick as `lru_cache` once they outgrow the processor's."""

    def __missing__(self, name: str) -> bytes:
        if len(self) >= _MOST_HASHES:
            self.clear()
        self[name] = found = text_hash(name)
        return found


_HASHED = _Hashes()


def name_hashes(names: Iterable[str]) -> bytes:
    """The `text_hash` of each, one after another."""
    return b"".join(map(_HASHED.__getitem__, names))


class Symbols:
    """A ledger's judges, or its sets of tags. There may be millions. The empty text is number 0."""

    def __init__(self) -> None:
        self.texts = Texts()
        self.texts.add([""])
        self._hashes = bytearray()
        # All of them until there are too many, and from then on a cache in front of the index.
        self._recent = {"": 0}
        self._index: KeyIndex | None = None

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, number: int) -> str:
        return self.texts[number]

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
                map(text_hash, self.texts.take(range(done, min(done + _RECENT, len(self)))))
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
        self.texts.add(new)
