"""The top of a table: which row is its header, and what its columns seem to hold."""

import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from streamrank.files.names import plain
from streamrank.files.options import flag
from streamrank.files.records import BadFile, listed, quoted

# What programs and people write in a cell that should hold a result, when there is none.
MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "\\N", "-", "\u2013", "\u2014", "?", "*"]
_NUMBER = re.compile(r"-?\d+([.,]\d+)?([eE][-+]?\d+)?|\d*½")
_YES_AND_NO = {"true", "false", "yes", "no"}


def column_names(cells: Sequence[str]) -> list[str]:
    """A header's cells, with a name for each that is empty and another spelling for each repeat."""
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for number, cell in enumerate(cells, 1):
        name = cell.strip() or f"column {number}"
        # The mark leaves the repeat the same to `plain`, so that it is never chosen by chance.
        while (marked := name + "_" * repeats[name]) in names:
            repeats[name] += 1
        names[marked] = None
    return list(names)


class Columns:
    """A header, and the first rows under it."""

    def __init__(self, names: Sequence[str], rows: Sequence[Sequence[str | None]]) -> None:
        self.names, self.rows = list(names), rows
        self._numbers = {name: number for number, name in enumerate(names)}

    @cached_property
    def by_key(self) -> dict[str, list[str]]:
        """By their `plain` spelling."""
        found = defaultdict(list)
        for name in self.names:
            found[plain(name)].append(name)
        return dict(found)

    def cells(self, name: str) -> list[str]:
        """Without those that are missing."""
        number = self._numbers[name]
        cells = ((row[number] or "").strip() for row in self.rows if number < len(row))
        return [cell for cell in cells if cell and cell not in MISSING]

    def holds_numbers(self, name: str, but: int = 0) -> bool:
        """In at least one cell, and in all but that many."""
        numbers = sum(map(bool, map(_NUMBER.fullmatch, cells := self.cells(name))))
        return numbers >= max(1, len(cells) - but)

    def holds_yes_or_no(self, name: str) -> bool:
        return set(map(str.lower, self.cells(name))) <= _YES_AND_NO

    def numbers_the_rows(self, name: str) -> bool:
        cells = self.cells(name)
        numbering = list(map(str, range(len(cells) + 1)))
        return len(cells) > 1 and cells in (numbering[1:], numbering[:-1])

    def named(self, option: str, name: str) -> str:
        matches = [name] if name in self._numbers else self.by_key.get(plain(name), [])
        if len(matches) != 1:
            raise BadFile(f"{flag(option)} {quoted(name)} is not one of the columns: {listed(self.names)}")
        return matches[0]


class Header(ABC):
    """Tells the row that heads the table from any titles above it."""

    @abstractmethod
    def fits(self, columns: Columns) -> bool: ...

    @abstractmethod
    def fault(self, columns: Columns) -> BadFile:
        """Why those columns do not fit."""

    def among(self, candidates: Sequence[Columns]) -> int:
        """The index of the first that fits."""
        for index, columns in enumerate(candidates):
            if self.fits(columns):
                return index
        named = [sum(name != f"column {n}" for n, name in enumerate(each.names, 1)) for each in candidates]
        if not any(named):
            raise BadFile("it is empty")
        # The first full row is the likeliest header, and the one to complain of. Its corner may be empty.
        enough = max(named) - (max(named) > 2)
        raise self.fault(next(each for each, count in zip(candidates, named, strict=True) if count >= enough))
