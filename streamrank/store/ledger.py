"""Every accepted event of a partition, one row each.

All boards share the columns, so a batch costs the same however many boards it touches, a small board
costs little, and a checkpoint is just the rows since the last one.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from threading import RLock
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamrank.arrays import Floats, Ints, Mask, grouped, sums
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD, judge_hash
from streamrank.messages.settings import Settings
from streamrank.store.batch import NO_TIME
from streamrank.store.boards import BoardIndex, Entities, rows_of
from streamrank.store.columns import Column, OptionalColumn
from streamrank.store.keys import KEY_BYTES, KeyIndex, key_of
from streamrank.store.symbols import HASH, Symbols
from streamrank.store.tags import TagIndex, labels

# Rows are attached in long runs, because each run visits every board that it touches.
_ATTACHED_AT_ONCE = 500_000
LINK = np.dtype([("impression", f"V{KEY_BYTES}"), ("entity", HASH)])
# How many of a board's rows the digest and the seal have absorbed for good, and their states there.
Hashed = tuple[int, bytes, bytes]


class Horizon(NamedTuple):
    """What the expiries of a board, or those of `*`, mean for the events that follow them."""

    # Of the last one.
    offset: int = -1
    # Votes appended before this time have expired; and so have a judge's, by hash, before theirs.
    time: int = -NO_TIME
    judges: Mapping[str, int] = {}

    @property
    def latest(self) -> int:
        return max(self.time, max(self.judges.values(), default=self.time))

    def covers(self, time: int, judge: str) -> bool:
        return time < self.time or bool(
            judge and self.judges and time < self.judges.get(judge_hash(judge), time)
        )


class Said:
    """What the first `rows` of a board's control rows say."""

    def __init__(self) -> None:
        self.rows = 0
        # Each settings event with its row, and all of them merged.
        self.changes: list[tuple[int, dict[str, Any]]] = []
        self.merged: dict[str, Any] = {}
        # The rows of the retractions, by the id or the judge that they name.
        self.by_event: dict[str, list[int]] = {}
        self.by_judge: dict[str, list[int]] = {}


class Ledger:
    def __init__(self, *, keeps_offsets: bool = False) -> None:
        # Held while the columns grow, and while another thread reads them.
        self.lock = RLock()
        self.boards = BoardIndex()
        self.entities = Entities(self.boards)
        # By board number, for the boards that have a whole block of rows.
        self.hashed: dict[int, Hashed] = {}
        # A cache of what the `*` rows say.
        self.shared_controls = Said()
        self.horizons: dict[str, Horizon] = {}
        self.size = 0
        self.board = Column("B")
        # The rows that have expired, and a mark on each.
        self.dead_rows, self._is_dead = Column("I"), Column("B")
        # Whether it holds much that has expired, or a name that must go; and how often rows lost their judge.
        self.needs_compaction, self.unnamings = False, 0
        self.keeps_offsets, self.offset = keeps_offsets, OptionalColumn("q", -1)
        self.keys = KeyIndex()
        # 1 where an import of an export gave the event its id.
        self.made_id = OptionalColumn("B")
        self.kind = Column("B")
        self.appended, self.time = OptionalColumn("q", NO_TIME), OptionalColumn("q", NO_TIME)
        self.share = OptionalColumn("d")
        self.weight = OptionalColumn("d", 1.0)
        self.answers_request = Column("B")
        self.judge, self.judges = OptionalColumn("I"), Symbols()
        self.tags, self.tag_sets = OptionalColumn("I"), Symbols()
        self.tag_index = TagIndex(self.tag_sets)
        # Row r mentions the entities in members[bound[r] : bound[r + 1]], by their number on its board.
        self.bound = Column("I", [0])
        self.members = Column("B")
        # Beside members: 1 if chosen, or the tier in an ordering.
        self.marks = OptionalColumn("H")
        # A click names no entity into being: it keeps its impression's key and its entity's hash.
        self.click_rows = Column("I")
        self.links = bytearray()
        # Beside click_rows: a conversion's action.
        self.action, self.actions = OptionalColumn("I"), Symbols()
        # As `bound`, up to the last row with features. Each feature has one name and two values.
        self.feature_bound, self.feature_values = Column("I", [0]), Column("d")
        self.feature_name, self.feature_names = Column("I"), Symbols()
        # A cache of the row that each click names, or -1 if that had not come when last sought.
        self._targets = Column("q")
        # The JSON of what a description or a control says.
        self.details: dict[int, str] = {}

    def has(self, board: str) -> bool:
        """An expiry leaves a board its settings and retractions, but those alone no longer make a ranking."""
        if (own := self.boards.get(board)) is None or not own.rows or board == EVERY_BOARD:
            return False
        if not self.horizons or len(own.rows) > len(own.control_rows):
            return True
        return not self.has_expiry_after(board, self.boards.offset[own.number] - 1)

    def attach(self, rows: Ints) -> None:
        """Gives rows to their boards. They are in order."""
        boards = self.boards
        for start in range(0, len(rows), _ATTACHED_AT_ONCE):
            some = rows[start : start + _ATTACHED_AT_ONCE].astype(np.int64)
            owners, times = self.board.take(some), self.append_times(some)
            boards.deal("rows", owners, some)
            np.add.at(boards.mentions.view(), owners, self.extents(some)[1])
            np.maximum.at(boards.as_of.view(), owners, np.where(times == NO_TIME, -NO_TIME, times))
            for row in some[kinds.among(self.kind.take(some), kinds.CONTROLS)].tolist():
                boards.numbered[self.board[row]].add_control(row)

    def drop(self, rows: Ints) -> None:
        """They leave their boards, and their ids are free again."""
        if not len(rows):
            return
        self.keys.erase(rows)
        self.dead_rows.add_array(rows)
        self._is_dead.frombytes(bytes(self.size + 1 - len(self._is_dead)))
        self._is_dead.view()[rows] = 1
        targets = self._targets.view()
        targets[~self.is_alive(targets)] = -1
        self._attach_again(rows)

    def unname(self, rows: Ints) -> None:
        """They lose their judge, which only a compaction can put into a snapshot."""
        self.judge.reset(rows)
        self.needs_compaction, self.unnamings = True, self.unnamings + 1
        self._attach_again(rows)

    def is_alive(self, rows: Ints) -> Mask:
        return self._is_dead.take(rows) == 0 if self._is_dead else np.ones(len(rows), bool)

    def _attach_again(self, changed_rows: Ints) -> None:
        numbers = grouped(self.board.take(changed_rows), len(self.boards.names))[0]
        rows = rows_of(changed := self.boards.with_numbers(numbers))
        for own in changed:
            own.rows, own.control_rows, own.found_ids, own.has_gaps = Column("I"), (), None, True
            self.hashed.pop(own.number, None)
        if self.boards[EVERY_BOARD].number in numbers:
            self.shared_controls = Said()
        self.boards.mentions.view()[numbers], self.boards.as_of.view()[numbers] = 0, -NO_TIME
        self.attach(rows[self.is_alive(rows)])

    def has_expiry_after(self, board: str, offset: int) -> bool:
        return any(
            self.horizons[scope].offset > offset for scope in (board, EVERY_BOARD) if scope in self.horizons
        )

    def note_offset(self, board: str, offset: int) -> None:
        """Of a record that named the board and was not taken."""
        if self.has(board):
            offsets, number = self.boards.offset, self.boards[board].number
            offsets[number] = max(offsets[number], offset)

    def knows(self, identity: str | None) -> bool:
        return identity is not None and self.keys.find(key_of(identity)) is not None

    def plain_columns(self) -> tuple[OptionalColumn, ...]:
        """Those with a number for each row that refers to nothing else in the ledger."""
        return self.appended, self.time, self.weight, self.share, self.made_id, self.offset

    def symbols(self) -> tuple[Symbols, ...]:
        return self.judges, self.tag_sets, self.actions, self.feature_names

    def offsets(self) -> Ints:
        """Of the events that it holds, in order. It must have been made with `keeps_offsets`."""
        return self.offset.take(rows_of(self.boards.values()))

    def has_at_most(self, entities: int, boards: Iterable[str]) -> bool:
        """On each of those boards."""
        if self.entities.most <= entities:
            return True
        known = filter(None, map(self.boards.get, boards))
        return all(len(own.entities) <= entities for own in known) and entities >= 0

    def extents(self, rows: Ints) -> tuple[Ints, Ints]:
        """Where each row's entities start in `members`, and how many they are."""
        return _extents(self.bound, rows)

    def feature_extents(self, rows: Ints) -> tuple[Ints, Ints]:
        """The same for each row's features."""
        return _extents(self.feature_bound, rows)

    def bound_features(self, rows: Ints, sizes: Ints) -> None:
        """Gives the next features to those new rows, that many to each."""
        counts = sums(rows + 1 - len(self.feature_bound), sizes.astype(float), 0)
        self.feature_bound.add_array(self.feature_bound[-1] + counts.cumsum())

    def names(self) -> list[str]:
        """The boards that have events."""
        with self.lock:
            return list(filter(self.has, self.boards))

    def read(self, column: Column | OptionalColumn, indexes: Ints) -> NDArray[Any]:
        with self.lock:
            return column.take(indexes)

    def tags_at(self, row: int) -> dict[str, str]:
        tags: dict[str, str] = orjson.loads(self.tag_sets[self.tags[row]] or "{}")
        return tags

    def tasks_of(self, rows: Ints, settings: Settings) -> Ints:
        """The label of each row's task, or 0."""
        tag_sets, places = grouped(self.tags.take(rows), len(self.tag_sets))
        task = np.zeros(len(tag_sets), np.int64)
        for key in settings.task_tags:
            task = np.where(task, task, self.tag_index.values(key, tag_sets))
        return task.take(places)

    def pools_of(self, rows: Ints, settings: Settings) -> Ints:
        """The place of each row's pool among those that the settings name, from 1; or 0."""
        pool = np.zeros(len(rows), np.int64)
        if settings.pools:
            values = self.tag_index.values("pool", self.tags.take(rows))
            for number, name in enumerate(labels(settings.pools), 1):
                pool[values == name] = number
        return pool

    def differences(self, rows: Ints, features: Sequence[str]) -> Floats:
        """For each row and feature, `a`'s number less `b`'s; or 0."""
        starts, sizes = self.feature_extents(rows)
        found, names = np.zeros((len(features), len(rows))), list(map(self.feature_names.find, features))
        for place in range(sizes.max(initial=0)):
            items = starts + place
            name, is_given = self.feature_name.take(items), sizes > place
            difference = np.subtract(*self.feature_values.view().reshape(-1, 2).take(items, 0, mode="clip").T)
            for column, wanted in zip(found, names, strict=True):
                np.copyto(column, difference, where=is_given & (name == wanted))
        return found.T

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

    def clicks_on(self, impressions: Ints) -> Ints:
        """The rows of the clicks and conversions that name those rows."""
        click_rows = np.frombuffer(self.click_rows, np.uint32)
        self.targets_of(click_rows[: len(self._targets)][np.frombuffer(self._targets, np.int64) < 0])
        return click_rows[np.isin(np.frombuffer(self._targets, np.int64), impressions)].astype(np.int64)

    def _places_of(self, click_rows: Ints) -> Ints:
        """Sought in order, the rows of many boards are found three times as fast."""
        order, places = click_rows.argsort(), np.empty(len(click_rows), np.int64)
        places[order] = self.click_rows.view().searchsorted(click_rows.take(order).astype(np.uint32))
        return places

    def content(self, board: str, row: int) -> tuple[Any, ...]:
        """All that a row says, its times aside."""
        kind, start, end = self.kind[row], self.bound[row], self.bound[row + 1]
        names = self.entities.names(self.boards[board])
        said: Any = self.details.get(row)
        features = self.feature_bound[row : row + 2]
        if kind in kinds.ACTIONS:
            place = bisect_left(self.click_rows, row)
            link = self.links[place * LINK.itemsize : (place + 1) * LINK.itemsize]
            said = link, self.actions[self.action[place]]
        return (
            kind,
            [names[member] for member in self.members[start:end]],
            kind in kinds.LISTS and self.marks.slice(start, end),
            self.weight[row],
            self.share[row],
            self.answers_request[row],
            self.judges[self.judge[row]],
            self.tag_sets[self.tags[row]],
            {
                self.feature_names[self.feature_name[at]]: self.feature_values[2 * at : 2 * at + 2]
                for at in (range(*features) if len(features) == 2 else ())
            },
            said,
        )

    def times_of(self, rows: Ints) -> Ints:
        """An event's own time, unless it was appended earlier. NO_TIME if it has neither."""
        times: Ints = np.minimum(self.time.take(rows), self.appended.take(rows))
        return times

    def append_times(self, rows: Ints) -> Ints:
        """Without a log, an event's own time stands in. NO_TIME if it has neither."""
        appended = self.appended.take(rows)
        return np.where(appended == NO_TIME, self.time.take(rows), appended) if self.time else appended

    def actions_of(self, click_rows: Ints) -> Ints:
        return self.action.take(self._places_of(click_rows) if self.action else click_rows)


class BoardSize:
    """How large a board is now. Asking costs nothing, and needs no lock."""

    __slots__ = ("_ledger", "_own", "_shared")

    def __init__(self, ledger: Ledger, board: str) -> None:
        with ledger.lock:
            self._ledger, self._own, self._shared = ledger, ledger.boards[board], ledger.boards[EVERY_BOARD]

    @property
    def own_events(self) -> int:
        return len(self._own.rows)

    @property
    def events(self) -> int:
        return len(self._own.rows) + len(self._shared.rows)

    @property
    def entities(self) -> int:
        return len(self._own.entities)

    @property
    def mentions(self) -> int:
        return int(self._ledger.boards.mentions[self._own.number])

    @property
    def offset(self) -> int:
        offsets = self._ledger.boards.offset
        return int(max(offsets[self._own.number], offsets[self._shared.number]))

    def forget_names(self) -> None:
        with self._ledger.lock:
            self._own.names, self._own.hashes = None, b""


def _extents(bound: Column, rows: Ints) -> tuple[Ints, Ints]:
    starts = bound.take(rows).astype(np.int64)
    return starts, bound.take(rows + 1) - starts
