"""Every accepted event of a partition, one row each.

All boards share the columns, so a batch costs the same however many boards it touches, a small board
costs little, and a checkpoint is just the rows since the last one.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints
from streamrank.messages import kinds
from streamrank.store.batch import NO_TIME
from streamrank.store.columns import HASH, Column, OptionalColumn, Symbols
from streamrank.store.keys import KEY_BYTES, KeyIndex

LINK = np.dtype([("impression", f"V{KEY_BYTES}"), ("entity", HASH)])


class BoardRows:
    """One board's part of the ledger."""

    __slots__ = ("as_of", "control_rows", "entities", "found_ids", "hashed", "offset", "rows")

    def __init__(self) -> None:
        self.rows = Column("I")
        # Those of the rows that are settings or retractions.
        self.control_rows = array("I")
        self.entities = Symbols()
        # The last record that named the board, accepted or not.
        self.offset = -1
        # The latest append time among the rows.
        self.as_of = -NO_TIME
        # How many rows the digest has absorbed for good, and its state there.
        self.hashed = (0, bytes(32))
        # A cache: how many of the ledger's `sought_ids` were looked up here, and the rows of those found.
        self.found_ids: tuple[int, dict[str, int]] | None = None


class _Boards(dict[str, BoardRows]):
    def __missing__(self, board: str) -> BoardRows:
        track = self[board] = BoardRows()
        return track


class Ledger:
    def __init__(self) -> None:
        # Held while the columns grow, and while another thread reads them.
        self.lock = RLock()
        self.boards = _Boards()
        # The ids that `*` retractions name.
        self.sought_ids: dict[str, None] = {}
        self.size = 0
        self.keys = KeyIndex()
        self.kind = Column("B")
        self.appended, self.time = OptionalColumn("q", NO_TIME), OptionalColumn("q", NO_TIME)
        self.share = OptionalColumn("d")
        self.weight = OptionalColumn("d", 1.0)
        self.answers_request = Column("B")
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
        # Beside click_rows: a conversion's action.
        self.action, self.actions = OptionalColumn("I"), Symbols("")
        # One item for each feature of a comparison, and two values.
        self.feature_rows, self.feature_values = Column("I"), Column("d")
        self.feature_name, self.feature_names = Column("I"), Symbols()
        # A cache of the row that each click names, or -1 if that had not come when last sought.
        self._targets = Column("q")
        # The JSON of what a description or a control says.
        self.details: dict[int, str] = {}

    def has_at_most(self, entities: int, boards: Iterable[str]) -> bool:
        """On each of those boards."""
        if len(self.members) <= entities:
            return True
        known = filter(None, map(self.boards.get, boards))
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
        """All that a row says, its times aside."""
        kind, start, end = self.kind[row], self.bound[row], self.bound[row + 1]
        names = self.boards[board].entities.texts
        said: Any = self.details.get(row)
        if kind in kinds.ACTIONS:
            place = bisect_left(self.click_rows, row)
            link = self.links[place * LINK.itemsize : (place + 1) * LINK.itemsize]
            said = link, self.actions.texts[self.action[place]]
        return (
            kind,
            [names[member] for member in self.members[start:end]],
            kind in kinds.LISTS and self.marks.slice(start, end),
            self.weight[row],
            self.share[row],
            self.answers_request[row],
            self.judges.texts[self.judge[row]],
            self.tag_sets.texts[self.tags[row]],
            {
                self.feature_names.texts[self.feature_name[at]]: self.feature_values[2 * at : 2 * at + 2]
                for at in range(bisect_left(self.feature_rows, row), bisect_right(self.feature_rows, row))
            },
            said,
        )

    def times_of(self, rows: Ints) -> Ints:
        """An event's own time, unless it was appended earlier. NO_TIME if it has neither."""
        times: Ints = np.minimum(self.time.take(rows), self.appended.take(rows))
        return times

    def actions_of(self, click_rows: Ints) -> Ints:
        return self.action.take(self._places_of(click_rows))
