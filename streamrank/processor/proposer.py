"""Keeps each board's requests filled, and sends unanswered ones again."""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from streamrank.engine.fold import Fold
from streamrank.engine.requests import question_of
from streamrank.engine.state import BoardState
from streamrank.log.port import Record, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Request
from streamrank.processor.backlog import Backlog
from streamrank.processor.outbox import Outbox

# Without `open_requests`, a board has one open for each entity, within these bounds.
_FEWEST_OPEN, _MOST_OPEN = 3, 100
_BACKOFF = 4
# Less than the retention of the requests topic, so that a judge who comes late still finds work.
_LONGEST_LIFE_S = 20 * 3600.0
_RESENT_AT_ONCE = 5_000


class _Expiry(NamedTuple):
    due: float
    life: float
    board: str
    ids: tuple[str, ...]


class Proposer:
    def __init__(self, fold: Fold, outbox: Outbox, life: float) -> None:
        self._fold, self._outbox, self._life = fold, outbox, life
        self.backlog = Backlog(fold)
        self.open_count = 0
        self._expiries: list[_Expiry] = []
        self._closed: list[str] = []
        # Only on these boards does a request outlive the retirement of its entity, until it expires.
        self._budgeted: set[str] = set()

    def adopt(self, table: Mapping[bytes, bytes]) -> None:
        """Takes over the open requests. Call it before folding on, so that their answers close them."""
        for board in {expiry.board for expiry in self._expiries}:
            self._fold.board(board).requests.open.clear()
        strangers: list[Record] = []
        together: dict[tuple[float, str], list[str]] = {}
        for key, value in table.items():
            request = codec.decode_output(value, Request)
            if request is None or request.expires is None or request.id.encode() != key:
                strangers.append((key, None))
                continue
            self._fold.board(request.board).requests.open[request.id] = request
            together.setdefault((request.expires.timestamp(), request.board), []).append(request.id)
        self._outbox.add(Topic.OPEN, strangers)
        self._expiries = sorted(
            _Expiry(due, self._life, board, tuple(ids)) for (due, board), ids in together.items()
        )
        self.open_count = len(table) - len(strangers)

    def recheck(self) -> None:
        """Call it once caught up. Requests for a board that this log does not have are closed."""
        for board in {expiry.board for expiry in self._expiries if not self._fold.has(expiry.board)}:
            requests = self._fold.board(board).requests.open
            self.close(requests)
            requests.clear()
        self.backlog.recheck(self._fold.names())

    def close(self, request_ids: Iterable[str]) -> None:
        self._closed += request_ids

    def has_work(self, now: float) -> bool:
        return bool(self.backlog or self._closed or (self._expiries and self._expiries[0].due <= now))

    def propose(self, boards: Sequence[BoardState], now: float) -> None:
        """The table goes first, so that a request which a judge has seen always counts against the budget."""
        sent: list[Request] = []
        for board in boards:
            before = list(board.requests.open)
            new = self._fill(board)
            self.close(request for request in before if request not in board.requests.open)
            self.open_count += len(new)
            sent += self._scheduled(new, now, self._life)
            board.trim()
        sent += self._expired(now)
        records: list[Record] = [(request.id.encode(), codec.encode(request)) for request in sent]
        self._outbox.add(Topic.OPEN, records + self.tombstones())
        self._outbox.add(Topic.REQUESTS, records)

    def tombstones(self) -> list[Record]:
        closed, self._closed = self._closed, []
        self.open_count -= len(closed)
        return [(request.encode(), None) for request in closed]

    def _fill(self, board: BoardState) -> list[Request]:
        evidence = board.evidence
        if evidence.settings.budget is not None:
            self._budgeted.add(board.name)
        wanted = evidence.settings.open_requests or min(max(len(evidence.active), _FEWEST_OPEN), _MOST_OPEN)
        return board.propose(wanted, most_open=wanted)

    def _expired(self, now: float) -> list[Request]:
        again: list[Request] = []
        while self._expiries and self._expiries[0].due <= now and len(again) < _RESENT_AT_ONCE:
            _, life, name, ids = heapq.heappop(self._expiries)
            board = self._fold.board(name)
            requests = board.requests.open
            if name in self._budgeted:
                stale = [
                    id_ for id_ in ids if id_ in requests and not question_of(requests[id_], board.evidence)
                ]
                self.close(requests.pop(id_).id for id_ in stale)
                self.backlog.add([name])
            unanswered = [requests[id_] for id_ in ids if id_ in requests]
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
