"""What every layout is: a way to recognise a table's columns, and to read votes from them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import ClassVar

import polars as pl

from streamrank.files.columns import Columns
from streamrank.files.layouts import times
from streamrank.files.layouts.rows import Rows
from streamrank.files.names import plain
from streamrank.files.options import ReadOptions, flag
from streamrank.files.records import BadFile, listed

# The options that name a column, whatever the layout.
COMMON_ROLES = ("judge", "time", "board_column", "count", "weight", "id")
_JUDGES = ["judge", "worker", "annotator", "rater", "voter", "judgeid", "workerid", "performer"]
_TIMES = ["tstamp", "timestamp", "datetime", "date", "createdat"]
_COUNTS = ["freq", "frequency", "count", "counts", "nvotes", "numvotes", "ngames", "numgames"]
# These could mean much else, so they count only in a table that has little else.
_TERSE_COUNTS, _FEW_COLUMNS = ["n", "wins", "times", "votes"], 5


class Layout(ABC):
    """One way in which a table holds votes."""

    # For the message that lists the layouts.
    about: ClassVar[str]
    # The options that this layout takes. It is not tried if another layout's are given.
    flags: ClassVar[tuple[str, ...]]

    def __init__(self, columns: Columns, options: ReadOptions) -> None:
        self.columns, self.options = columns, options
        # Column names by role, and the columns that were guessed at, which therefore stay tags too.
        self.roles: dict[str, str] = {}
        self.still_tags: set[str] = set()
        # For each feature, the column of `a` and that of `b`.
        self.features: dict[str, tuple[str, str]] = {}
        # How the votes were read, in a few words.
        self.reading = ""
        for role in (*self.flags, *COMMON_ROLES):
            if name := getattr(options, role):
                self._name(role, name)

    @abstractmethod
    def fits(self) -> bool:
        """Finds the columns of the votes, and says whether it found all that it needs."""

    @abstractmethod
    def read(self, rows: Rows) -> pl.DataFrame:
        """One line a vote, in order of `row`, with an optional `count` of how often it was cast.

        A comparison has `a`, `b` and `outcome`. An ordering has the lists `entities` and `tiers`.
        """

    @classmethod
    def guesses(cls, columns: Columns, options: ReadOptions) -> Iterator[dict[str, str]]:
        """Options that might make this layout fit, the likeliest first."""
        return iter(())

    def find_the_rest(self) -> None:
        """The columns that any vote may have."""
        self.take("judge", _JUDGES)
        self.take("board_column", ["board"])
        if self.options.board is not None and (column := self.roles.pop("board_column", None)):
            self.still_tags.add(column)
        if not self.take("time", _TIMES) and self.options.time is None:
            self._find_dates()

    def find_count(self) -> None:
        for key in _COUNTS + _TERSE_COUNTS * (len(self.columns.names) <= _FEW_COLUMNS):
            for name in self.free(key):
                is_index = key == "n" and self.columns.numbers_the_rows(name)
                faults = len(self.columns.rows) if key in _COUNTS else 0
                if self.columns.holds_numbers(name, but=faults) and not is_index:
                    self.take("count", [key])

    @property
    def essential(self) -> list[str]:
        """The columns without which there is no vote."""
        return [column for role, column in self.roles.items() if role not in COMMON_ROLES]

    def tags(self, rows: Rows) -> list[str]:
        used = set(self.roles.values()) - self.still_tags
        return [name for name in self.columns.names if rows.table.filled[name] and name not in used]

    def free(self, key: str) -> list[str]:
        """The columns of that `plain` name which have no role yet."""
        return [name for name in self.columns.by_key.get(key, ()) if name not in self.roles.values()]

    def take(self, role: str, keys: Iterable[str]) -> bool:
        """Gives the role to the first of those columns, unless the options have settled it."""
        if role not in self.roles and getattr(self.options, role, None) is None:
            matches = next(filter(None, map(self.free, keys)), [])
            if len(matches) > 1:
                raise BadFile(f"columns {listed(matches)} could each be {flag(role)}: name one with it")
            self.roles.update((role, name) for name in matches)
        return role in self.roles

    def take_pair(self, roles: tuple[str, str], pairs: Iterable[tuple[str, str]]) -> bool:
        def suits(role: str, key: str) -> bool:
            return plain(self.roles[role]) == key if role in self.roles else bool(self.free(key))

        for one, other in pairs:
            if one in self.columns.by_key and suits(roles[0], one) and suits(roles[1], other):
                return self.take(roles[0], [one]) and self.take(roles[1], [other])
        return self.roles.keys() >= set(roles)

    def _name(self, role: str, name: str) -> None:
        self.roles[role] = self.columns.named(role, name)

    def _find_dates(self) -> None:
        free = [name for name in self.columns.names if name not in self.roles.values()]
        found = [name for name in free if times.holds_dates(name, self.columns.cells(name))]
        if found:
            self.roles["time"] = name = min(
                found, key=lambda name: (plain(name) != "time", "date" not in plain(name))
            )
            if plain(name) != "time":
                self.still_tags.add(name)
