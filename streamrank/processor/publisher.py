"""Turns standings into the records that bring the tables of ratings, views and rankings up to date."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse, islice
from typing import Any

import msgspec
import numpy as np

from streamrank.arrays import Floats
from streamrank.engine.fold import Fold
from streamrank.engine.standings import COLUMNS, DETAILS, Standings
from streamrank.engine.state import BoardState, standings_of
from streamrank.log.port import Record, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Rating, rating_key, view_key
from streamrank.processor import metrics
from streamrank.processor.backlog import Backlog
from streamrank.processor.board_table import BoardTable
from streamrank.processor.lanes import LANES, LIGHT, Lanes
from streamrank.processor.outbox import Outbox, Outputs

_ROUND_BOARDS = 500
_WORTH_WRITING = 0.05
_LARGEST_NARROW = 2**13
_logger = logging.getLogger(__name__)


class _Rows(msgspec.Struct, gc=False):
    """What the ratings table holds for one board, laid out as `Standings` is. Packed, as boards are many."""

    packed_names: bytes
    cells: bytes
    details: Mapping[str, tuple[Any, ...]] | None

    @classmethod
    def of(cls, names: list[str], table: Floats, details: Mapping[str, tuple[Any, ...]]) -> "_Rows":
        narrow = table.astype(np.float32)
        # Single precision is ample, unless a count or a rating is huge.
        is_narrow = not np.count_nonzero(abs(narrow) > _LARGEST_NARROW)
        return cls(msgspec.msgpack.encode(names), (narrow if is_narrow else table).tobytes(), details or None)

    @property
    def names(self) -> list[str]:
        names: list[str] = msgspec.msgpack.decode(self.packed_names)
        return names

    def table(self, rows: int) -> Floats:
        is_narrow = len(self.cells) == 4 * rows * len(COLUMNS)
        return np.frombuffer(self.cells, np.float32 if is_narrow else float).reshape(rows, len(COLUMNS))


_NO_ROWS = _Rows(msgspec.msgpack.encode([]), b"", None)


class _Heading(msgspec.Struct):
    offset: int
    events: int


class Publisher:
    def __init__(self, fold: Fold, outputs: Outputs, lanes: Lanes) -> None:
        self._fold = fold
        self.outboxes = [Outbox(outputs) for _ in LANES]
        self.backlog = Backlog(fold, _ROUND_BOARDS, lanes.cost, lanes.in_thread)
        self.unjoined_clicks: dict[str, int] = {}
        self._failing: set[str] = set()
        # The boards that an expiry ended, until they have left the tables.
        self.ended: set[str] = set()
        self._rows: dict[str, _Rows] = {}
        self._ranking_hashes: dict[str, int] = {}
        self._views = BoardTable()

    def has_work(self, lane: int) -> bool:
        can_withdraw = lane == LIGHT and not all(map(self.backlog.is_busy, self.ended))
        return self.backlog.has_work(lane) or bool(self.outboxes[lane]) or can_withdraw

    def withdraw_ended(self) -> None:
        """Some of them. One that a lane still has must wait, or that lane's ranking would outlast it."""
        free = list(islice(filterfalse(self.backlog.is_busy, self.ended), _ROUND_BOARDS))
        self.ended.difference_update(free)
        gone = list(filterfalse(self._fold.has, free))
        rankings: list[Record] = [
            (name.encode(), None) for name in gone if self._ranking_hashes.pop(name, None)
        ]
        rows: list[Record] = []
        for board in gone:
            rows += [(rating_key(board, name), None) for name in self._rows.pop(board, _NO_ROWS).names]
            self.unjoined_clicks.pop(board, None)
            self._failing.discard(board)
            self.outboxes[LIGHT].add(Topic.VIEWS, self._views.replace(board, {}))
        self.outboxes[LIGHT].add(Topic.RANKINGS, rankings)
        self.outboxes[LIGHT].add(Topic.RATINGS, rows)

    def abandon(self) -> None:
        for outbox in self.outboxes:
            outbox.abandon()

    def adopt(
        self, ratings: Mapping[bytes, bytes], rankings: Mapping[bytes, bytes], views: Mapping[bytes, bytes]
    ) -> None:
        """Starts from what the tables hold. Whatever does not belong to a board of this log is deleted."""
        rows: defaultdict[str, list[Rating]] = defaultdict(list)
        strangers: list[Record] = []
        for key, value in ratings.items():
            row = self._own_row(key, value)
            if row is None:
                strangers.append((key, None))
            else:
                rows[row.board].append(row)
        self._rows = {board: _laid_out(some) for board, some in rows.items()}
        self.outboxes[LIGHT].add(Topic.RATINGS, strangers)
        self.outboxes[LIGHT].add(Topic.VIEWS, self._views.adopt(views, self._is_own_view))

        keys = {board.encode(): board for board in self._fold.names()}
        stale, self._ranking_hashes = [key for key in rankings if key not in keys], {}
        for key, board in keys.items():
            state, heading = self._fold.board(board), codec.decode_output(rankings.get(key, b""), _Heading)
            if heading != _Heading(state.offset, state.events):
                self.backlog.add([board])
            if heading and heading.offset > state.offset:
                # From another log. Readers keep the highest offset, until a tombstone.
                stale.append(key)
            elif heading:
                self._ranking_hashes[board] = hash(rankings[key])
        self.backlog.recheck_all()
        self.outboxes[LIGHT].add(Topic.RANKINGS, [(key, None) for key in stale])

    def publish(self, outbox: Outbox, boards: Sequence[BoardState]) -> None:
        """Rankings go last, so that a reader who sees one can trust the other tables up to it."""
        views: list[Record] = []
        rows: list[Record] = []
        rankings: list[Record] = []
        try:
            with metrics.FIT_SECONDS.time():
                for board, standings in self._ranked(boards):
                    heading, record = standings.heading, standings.published()
                    if heading.settings.views or board.name in self._views:
                        views += self._changed_views(board)
                    if heading.error:
                        self._report_failure(board.name, heading.error)
                    else:
                        self._failing.discard(board.name)
                        rows += self._changed_rows(standings)
                    if self._ranking_hashes.get(board.name) != hash(record):
                        self._ranking_hashes[board.name] = hash(record)
                        rankings.append((board.name.encode(), record))
                    if heading.unjoined_clicks or board.name in self.unjoined_clicks:
                        self.unjoined_clicks[board.name] = heading.unjoined_clicks
        finally:
            # The boards before an interruption are already noted as published.
            outbox.add(Topic.RATINGS, rows)
            outbox.add(Topic.VIEWS, views)
            outbox.add(Topic.RANKINGS, rankings)

    def _ranked(self, boards: Sequence[BoardState]) -> Iterator[tuple[BoardState, Standings]]:
        """A board that fails before it has even a heading keeps its last ranking, and stops no other."""
        done = 0
        try:
            for standings in standings_of(boards):
                yield boards[done], standings
                done += 1
        except Exception as error:
            if len(boards) == 1:
                self._report_failure(boards[0].name, repr(error))
            else:
                for board in boards[done:]:
                    yield from self._ranked([board])

    def _report_failure(self, board: str, cause: str) -> None:
        metrics.FIT_FAILURES.inc()
        if board not in self._failing:
            self._failing.add(board)
            _logger.error("board %r could not be ranked: %s", board, cause)

    def _changed_views(self, board: BoardState) -> list[Record]:
        views = board.views()
        ranked = zip(views, standings_of(list(views.values())), strict=True)
        records = {view_key(board.name, name): standings.published() for name, standings in ranked}
        return self._views.replace(board.name, records)

    def _is_own_view(self, board: str, record: bytes) -> bool:
        heading = codec.decode_output(record, _Heading)
        return (
            heading is not None and self._fold.has(board) and heading.offset <= self._fold.board(board).offset
        )

    def _changed_rows(self, new: Standings) -> list[Record]:
        board = new.heading.board
        # In a long tail most boards are new, and comparing would cost as much as encoding.
        held, changed, gone = new.table, None, list[str]()
        if old := self._rows.get(board):
            held, gone = _aligned(old, new.names)
            moved = (abs(new.table - held) >= _WORTH_WRITING) | (np.isnan(new.table) != np.isnan(held))
            differs = moved.any(1)
            if new.details != (said := old.details or {}):
                differs |= np.array([new.details.get(name) != said.get(name) for name in new.names], bool)
            held[differs], changed = new.table[differs], np.flatnonzero(differs).tolist()
        self._rows[board] = _Rows.of(new.names, held, new.details)
        records: list[Record] = [(rating_key(board, name), None) for name in gone]
        return records + [(rating_key(board, row.entity), codec.encode(row)) for row in new.ratings(changed)]

    def _own_row(self, key: bytes, value: bytes) -> Rating | None:
        row = codec.decode_output(value, Rating)
        if row is None or not self._fold.has(row.board) or key != rating_key(row.board, row.entity):
            return None
        return row if row.offset <= self._fold.board(row.board).offset else None


def _laid_out(rows: list[Rating]) -> _Rows:
    cells = [(row.rank or 0, row.rating, row.low, row.high, row.comparisons, row.component) for row in rows]
    details = {row.entity: tuple(getattr(row, name) for name in DETAILS) for row in rows}
    described = {name: said for name, said in details.items() if said.count(None) < len(said)}
    return _Rows.of([row.entity for row in rows], np.array(cells, float), described)


def _aligned(old: _Rows, names: list[str]) -> tuple[Floats, list[str]]:
    """The old rows in the order of `names`, with NaN where there is none; and the names that are gone."""
    old_names = old.names
    table, held = old.table(len(old_names)), np.full((len(names), len(COLUMNS)), np.nan)
    if names[: len(old_names)] == old_names:
        held[: len(old_names)] = table
        return held, []
    places = dict(zip(old_names, range(len(old_names)), strict=True))
    found = np.array([places.pop(name, -1) for name in names], np.int64)
    held[found >= 0] = table[found[found >= 0]]
    return held, list(places)
