"""Every accepted event of a partition, one row each.

All boards share the columns, so a batch costs the same however many boards it touches, a small board
costs little, and a checkpoint is just the rows since the last one.
"""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints
from streamrank.store import kinds
from streamrank.store.columns import HASH, Column, OptionalColumn, Symbols
from streamrank.store.keys import KEY_BYTES, KeyIndex

LINK = np.dtype([("impression", f"V{KEY_BYTES}"), ("entity", HASH)])
_NEVER = -(2**63)


class Track:
    """One board's part of the ledger."""

    __slots__ = ("entities", "hashed", "now", "offset", "rows", "rules")

    def __init__(self) -> None:
        self.rows = Column("I")
        # Those of the rows that are settings or retractions.
        self.rules = array("I")
        self.entities = Symbols()
        # The last record that named the board, accepted or not.
        self.offset = -1
        # The latest append time among the rows.
        self.now = _NEVER
        # How many rows the digest has absorbed for good, and its state there.
        self.hashed = (0, bytes(32))


class Tracks(dict[str, Track]):
    def __missing__(self, board: str) -> Track:
        track = self[board] = Track()
        return track


class Ledger:
    def __init__(self) -> None:
        self.tracks = Tracks()
        self.size = 0
        self.keys = KeyIndex()
        self.kind = Column("B")
        self.time = OptionalColumn("q")
        self.weight = OptionalColumn("d", 1.0)
        self.solicited = Column("B")
        self.judge, self.judges = OptionalColumn("I"), Symbols("")
        self.tags, self.tag_sets = OptionalColumn("I"), Symbols("")
        # Row r mentions the entities in members[bound[r] : bound[r + 1]], by their number on its board.
        self.bound = Column("I", [0])
        self.members = Column("I")
        # Beside members: 1 if chosen, or the tier in an ordering.
        self.marks = OptionalColumn("H")
        # A click names no entity into being: it keeps its impression's key and its entity's hash.
        self.click_rows = Column("I")
        self.links = bytearray()
        # A cache of the row that each click names, or -1 if that had not come when last sought.
        self._targets = Column("q")
        # The JSON of what an entity, settings or retraction row says.
        self.details: dict[int, str] = {}

    def has_at_most(self, entities: int, boards: Iterable[str]) -> bool:
        """On each of those boards."""
        if len(self.members) <= entities:
            return True
        known = filter(None, map(self.tracks.get, boards))
        return all(len(track.entities.numbers) <= entities for track in known) and entities >= 0

    def extents(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where each row's entities start in `members`, and how many they are."""
        starts = self.bound.take(rows).astype(np.int64)
        return starts, self.bound.take(rows + 1) - starts

    def rows_of_kind(self, kind: int, rows: Sequence[int]) -> list[int]:
        return [row for row in rows if self.kind[row] == kind]

    def links_of(self, click_rows: Ints) -> NDArray[np.void]:
        return np.frombuffer(self.links, LINK).take(self._places_of(click_rows))

    def targets_of(self, click_rows: Ints) -> tuple[Ints, NDArray[np.uint64]]:
        """The row that each click names, or -1; and the start of its entity's hash."""
        links, places = np.frombuffer(self.links, LINK), self._places_of(click_rows)
        # The new clicks of every board are looked up together, which costs far less than board by board.
        if len(self._targets) < len(links):
            self._targets.frombytes(self.keys.find_all(links["impression"][len(self._targets) :]).tobytes())
        targets = self._targets.take(places)
        if len(early := np.flatnonzero(targets < 0)):
            targets[early] = self.keys.find_all(links["impression"][places[early]])
            np.frombuffer(self._targets, np.int64)[places[early]] = targets[early]
        return targets, np.ascontiguousarray(links.take(places)["entity"]).view(np.uint64)[::2]

    def _places_of(self, click_rows: Ints) -> Ints:
        return np.frombuffer(self.click_rows, np.uint32).searchsorted(click_rows.astype(np.uint32))

    def content(self, board: str, row: int) -> tuple[Any, ...]:
        """All that a row says, its time aside."""
        kind, start, end = self.kind[row], self.bound[row], self.bound[row + 1]
        names = self.tracks[board].entities.texts
        link = bisect_left(self.click_rows, row) * LINK.itemsize if kind == kinds.CLICK else None
        return (
            kind,
            [names[member] for member in self.members[start:end]],
            kind > kinds.SKIP and self.marks.slice(start, end),
            self.weight[row],
            self.solicited[row],
            self.judges.texts[self.judge[row]],
            self.tag_sets.texts[self.tags[row]],
            self.details.get(row) if link is None else self.links[link : link + LINK.itemsize],
        )
