"""Keeps each board's requests filled, and sends unanswered ones again."""

import heapq
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from math import comb
from typing import NamedTuple

from streamrank.engine.fold import Fold
from streamrank.engine.state import BoardState
from streamrank.log.port import Record, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Request
from streamrank.messages.settings import Settings
from streamrank.processor import metrics
from streamrank.processor.backlog import Backlog
from streamrank.processor.board_table import BoardTable
from streamrank.processor.lanes import LIGHT, Lanes
from streamrank.processor.outbox import Outbox

# Far fewer than a round of publishing takes, so that rankings come first when many boards wait.
_ROUND_BOARDS = 25
# Without `open_requests`, a board has one open for each entity, within these bounds.
_FEWEST_OPEN, _MOST_OPEN = 3, 100
# A rough time for each pair in the requests that a board's settings call for.
_S_A_PAIR = 2e-5
_BACKOFF = 4
# Less than the retention of the requests topic, so that a judge who comes late still finds work.
_LONGEST_LIFE_S = 20 * 3600.0
_RESENT_AT_ONCE = 5_000
_logger = logging.getLogger(__name__)


class _Expiry(NamedTuple):
    due: float
    life: float
    board: str
    ids: tuple[str, ...]


class Proposer:
    """`fill` changes a board's open requests, in any thread. The rest makes the table follow them."""

    def __init__(self, fold: Fold, outbox: Outbox, lanes: Lanes, life: float) -> None:
        self._fold, self.outbox, self._lanes, self._life = fold, outbox, lanes, life
        self.backlog = Backlog(fold, _ROUND_BOARDS, self._cost, lanes.in_thread)
        self.open_count = 0
        self._expiries: list[_Expiry] = []
        # By board, the ids in the table once the outbox is flushed.
        self._in_table: dict[str, set[str]] = {}
        self._failing: set[str] = set()
        # The texts table, and the fingerprint of each board's tasks when it was last brought up to date.
        self._texts, self._fingerprints = BoardTable(), dict[str, int]()

    def adopt(self, table: Mapping[bytes, bytes]) -> None:
        """Takes over the open requests. Call it before folding on, so that their answers close them."""
        for board in self._in_table:
            self._fold.board(board).requests.open.clear()
        self._in_table = {}
        strangers: list[Record] = []
        together: dict[tuple[float, str], list[str]] = {}
        for key, value in table.items():
            request = codec.decode_output(value, Request)
            if request is None or request.expires is None or request.id.encode() != key:
                strangers.append((key, None))
                continue
            self._fold.board(request.board).requests.open[request.id] = request
            self._in_table.setdefault(request.board, set()).add(request.id)
            together.setdefault((request.expires.timestamp(), request.board), []).append(request.id)
        self.outbox.add(Topic.OPEN, strangers)
        self._expiries = sorted(
            _Expiry(due, self._life, board, tuple(ids)) for (due, board), ids in together.items()
        )
        self.open_count = len(table) - len(strangers)

    def adopt_texts(self, table: Mapping[bytes, bytes]) -> None:
        """Call it once caught up."""
        self._fingerprints = {}
        self.outbox.add(Topic.TEXTS, self._texts.adopt(table, lambda board, _: self._fold.has(board)))

    def recheck(self) -> None:
        """Call it once caught up. Requests for a board that this log does not have are closed."""
        absent = [board for board in self._in_table if not self._fold.has(board)]
        for board in absent:
            self._fold.board(board).requests.open.clear()
        self.delete_closed(absent)
        self.backlog.recheck_all()

    def delete_closed(self, boards: Iterable[str]) -> None:
        tombstones: list[Record] = []
        for board in boards:
            if ids := self._in_table.get(board):
                closed = ids.difference(self._fold.board(board).requests.open)
                ids -= closed
                tombstones += [(request.encode(), None) for request in closed]
        self.open_count -= len(tombstones)
        self.outbox.add(Topic.OPEN, tombstones)

    def drop(self, boards: Sequence[str]) -> None:
        """An expiry ended these, and their open requests with them."""
        ids = [request for board in boards for request in self._in_table.pop(board, ())]
        self._failing.difference_update(boards)
        self.open_count -= len(ids)
        self.outbox.add(Topic.OPEN, [(request.encode(), None) for request in ids])

    def has_work(self, lane: int, now: float) -> bool:
        is_due = bool(self.outbox or (self._expiries and self._expiries[0].due <= now))
        return self.backlog.has_work(lane) or (lane == LIGHT and is_due)

    def fill(self, boards: Sequence[BoardState]) -> None:
        """A strategy that fails leaves its own board without new requests, and stops no other."""
        for board in boards:
            try:
                evidence = board.evidence
                wanted = _wanted(evidence.settings, len(evidence.active))
                board.propose(wanted, most_open=wanted)
                self._queue_texts(board)
                board.trim()
                self._failing.discard(board.name)
            except Exception:
                metrics.PROPOSAL_FAILURES.inc()
                if board.name not in self._failing:
                    self._failing.add(board.name)
                    _logger.exception("board %r: its strategy failed to propose", board.name)

    def send(self, boards: Sequence[BoardState], now: float) -> None:
        """Queues what `fill` changed on these boards, and the requests whose time is up.

        The table goes first, so that the next owner knows of every request which a judge has seen.
        """
        sent = self._expired(now)
        # An expiry may have ended a board while a thread had it.
        boards = [board for board in boards if board.requests is self._fold.board(board.name).requests]
        for board in boards:
            known = self._in_table.get(board.name, ())
            if new := [request for request in board.requests.snapshot() if request.id not in known]:
                self._in_table.setdefault(board.name, set()).update(request.id for request in new)
            self.open_count += len(new)
            sent += self._scheduled(new, now, self._life)
        records: list[Record] = [(request.id.encode(), codec.encode(request)) for request in sent]
        self.outbox.add(Topic.OPEN, records)
        self.delete_closed(board.name for board in boards)
        self.outbox.add(Topic.REQUESTS, records)

    def _queue_texts(self, board: BoardState) -> None:
        """They so land before any request that needs them."""
        if tasks := board.evidence.tasks:
            if self._fingerprints.get(board.name) != (fingerprint := tasks.fingerprint.intdigest()):
                self._fingerprints[board.name] = fingerprint
                self.outbox.add(Topic.TEXTS, self._texts.replace(board.name, tasks.records))
        elif board.name in self._texts:
            self._fingerprints.pop(board.name, None)
            self.outbox.add(Topic.TEXTS, self._texts.replace(board.name, {}))

    def _cost(self, board: BoardState) -> float:
        settings = board.settings
        pairs = _wanted(settings, board.entities) * comb(settings.list_size, 2)
        return self._lanes.cost(board) + _S_A_PAIR * pairs

    def _expired(self, now: float) -> list[Request]:
        again: list[Request] = []
        while self._expiries and self._expiries[0].due <= now and len(again) < _RESENT_AT_ONCE:
            _, life, name, ids = heapq.heappop(self._expiries)
            requests = self._fold.board(name).requests
            if requests.close_obsolete(ids):
                self.delete_closed([name])
                self.backlog.add([name])
            unanswered = [request for request in map(requests.open.get, ids) if request]
            again += self._scheduled(unanswered, now, min(life * _BACKOFF, _LONGEST_LIFE_S))
        return again

    def _scheduled(self, requests: list[Request], now: float, life: float) -> list[Request]:
        if requests:
            expires = datetime.fromtimestamp(round(now + life, 3), UTC)
            for request in requests:
                request.expires = expires
            ids = tuple(request.id for request in requests)
            heapq.heappush(self._expiries, _Expiry(now + life, life, requests[0].board, ids))
        return requests


def _wanted(settings: Settings, entities: int) -> int:
    return settings.open_requests or min(max(entities, _FEWEST_OPEN), _MOST_OPEN)
