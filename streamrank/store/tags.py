"""The value of one tag in each of a ledger's sets of tags."""

from collections.abc import Iterable

import numpy as np
import orjson
from numpy.typing import NDArray

from streamrank.arrays import Ints
from streamrank.store.columns import Column
from streamrank.store.symbols import Symbols, text_hash

_MOST_KEYS = 64


def label(text: str) -> int:
    """A number that stands for a name in every log. No name has 0."""
    return int.from_bytes(text_hash(text)[:8], "little", signed=True) if text else -1


def labels(texts: Iterable[str]) -> NDArray[np.int64]:
    return np.array(list(map(label, texts)), np.int64)


class TagIndex:
    def __init__(self, tag_sets: Symbols) -> None:
        self._tag_sets = tag_sets
        self._columns: dict[tuple[str, bool], Column] = {}

    def values(self, key: str, tag_sets: Ints, *, any_case: bool = False) -> Ints:
        """The `label` of each set's value, or 0 where it lacks the tag."""
        if (key, any_case) not in self._columns and len(self._columns) >= _MOST_KEYS:
            self._columns.clear()
        column = self._columns.setdefault((key, any_case), Column("q"))
        if new := self._tag_sets.texts.since(len(column)):
            if any_case:
                key, new = key.lower(), list(map(str.lower, new))
            needle = orjson.dumps(key).decode() + ":"
            found = [orjson.loads(text).get(key) if needle in text else None for text in new]
            known = {value: 0 if value is None else label(value) for value in set(found)}
            column.add(list(map(known.__getitem__, found)))
        return column.take(tag_sets)
