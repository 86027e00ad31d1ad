"""A board inside a fold: its open requests, and a cache of all that its events imply."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrank.engine.evidence import Evidence, fit_together
from streamrank.engine.requests import OpenRequests
from streamrank.engine.standings import Standings
from streamrank.messages import kinds, settings
from streamrank.messages.events import EVERY_BOARD
from streamrank.messages.outputs import ALGORITHM, Ranking, Request
from streamrank.store.batch import NO_TIME
from streamrank.store.digest import digests
from streamrank.store.exclusions import Exclusions
from streamrank.store.ledger import Ledger
from streamrank.store.view import Votes
from streamrank.strategies import STRATEGIES
from streamrank.strategies.base import Strategy

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_OPEN_REQUESTS = 10_000
# A board with fewer events is cheaper to derive again than to keep derived.
_KEEP_FROM = 200
_EVENTS_AT_ONCE = 20_000
_FIT_FAILURES = (ArithmeticError, MemoryError, np.linalg.LinAlgError)


class Lens(NamedTuple):
    """How a ledger is read: under its own settings, or as a "what if"."""

    partition: int = 0
    # Settings under those of the log, and over them.
    defaults: Mapping[str, Any] = {}
    overrides: Mapping[str, Any] = {}
    # Only votes with all these tags count.
    where: Mapping[str, str] = {}


class _Derived:
    """Holds until the next settings or retraction event."""

    def __init__(self, ledger: Ledger, board: str, lens: Lens) -> None:
        own, shared = ledger.boards[board], ledger.boards[EVERY_BOARD]
        self.control_rows = len(own.control_rows) + len(shared.control_rows)
        retractions = ledger.rows_of_kind(kinds.RETRACTION, [*shared.control_rows, *own.control_rows])
        exclusions = Exclusions(ledger, board, retractions, lens.where) if retractions or lens.where else None
        layers = [lens.defaults]
        for track in (shared, own) if self.control_rows else ():
            rows = ledger.rows_of_kind(kinds.SETTINGS, track.control_rows)
            if exclusions and rows:
                rows = np.array(rows)[exclusions.counts(np.array(rows))].tolist()
            layers.append(
                {k: v for row in rows for k, v in orjson.loads(ledger.details[row])["settings"].items()}
            )
        layers.append(lens.overrides)
        self.strategy_is_set = any(layer.get("strategy") for layer in layers)
        self.evidence = Evidence(Votes(ledger, own, exclusions), settings.resolve(*layers))
        self.strategy: Strategy = STRATEGIES[self.evidence.settings.strategy](self.evidence)
        self.rng: np.random.Generator | None = None
        self.rows = -1


class BoardState:
    __slots__ = ("_derived", "_ledger", "_lens", "_own", "_shared", "name", "requests")

    def __init__(self, name: str, ledger: Ledger, lens: Lens) -> None:
        self.name, self._ledger, self._lens = name, ledger, lens
        self._own, self._shared = ledger.boards[name], ledger.boards[EVERY_BOARD]
        self.requests = OpenRequests(name)
        self._derived: _Derived | None = None

    @property
    def events(self) -> int:
        return len(self._own.rows) + len(self._shared.rows)

    @property
    def entities(self) -> int:
        """Retired and retracted ones included."""
        return len(self._own.entities.numbers)

    @property
    def offset(self) -> int:
        return max(self._own.offset, self._shared.offset)

    @property
    def evidence(self) -> Evidence:
        return self._current().evidence

    @property
    def has_votes(self) -> bool:
        return min(self.evidence.kinds_seen, default=kinds.CLICK) < kinds.CLICK

    def standings(self) -> Standings:
        return self._standings(digests(self._ledger, [self._own], self._shared)[0])

    def _standings(self, digest: str) -> Standings:
        """A fit that fails marks this board's ranking, and so stops no other board."""
        derived = self._current()
        evidence = derived.evidence
        heading = Ranking(
            board=self.name,
            partition=self._lens.partition,
            offset=self.offset,
            as_of=_EPOCH + timedelta(milliseconds=self._own.as_of if self._own.as_of > -NO_TIME else 0),
            events=self.events,
            digest=digest,
            algorithm=ALGORITHM,
            settings=evidence.settings,
        )
        standings = Standings(heading)
        try:
            verdict = derived.strategy.verdict()
            standings.fill(evidence, verdict)
        except _FIT_FAILURES as error:
            heading.error = f"{type(error).__name__}: {error}"
            return Standings(heading)
        heading.reason = verdict.reason or ("budget" if _unspent(evidence) <= 0 else None)
        heading.settled = heading.reason is not None
        return standings

    def propose(self, limit: int, most_open: int = _MOST_OPEN_REQUESTS) -> list[Request]:
        """Also closes the open requests that are no longer wanted."""
        derived = self._current()
        evidence, requests = derived.evidence, self.requests
        asks = evidence.settings.strategy != "none" and (derived.strategy_is_set or not evidence.is_telemetry)
        if not asks or (unspent := _unspent(evidence)) <= 0 or derived.strategy.verdict().reason:
            requests.open.clear()
            return []
        pending = requests.pending(evidence) if requests.open else []
        most_open = evidence.settings.open_requests or most_open
        limit = min(limit, most_open - len(pending), unspent - len(requests.open))
        if limit <= 0 or len(evidence.active) < 2:
            return []
        if derived.rng is None:
            derived.rng = np.random.default_rng([evidence.settings.seed, self.events, requests.issued])
        return requests.issue(derived.strategy.propose(pending, limit, derived.rng), evidence)

    def trim(self) -> None:
        """Lets a small board forget what it derived."""
        if len(self._own.rows) < _KEEP_FROM:
            self._derived = None
            self._own.entities.forget()

    def _current(self) -> _Derived:
        derived, own = self._derived, self._own
        if derived is None or derived.control_rows != len(own.control_rows) + len(self._shared.control_rows):
            derived = self._derived = _Derived(self._ledger, self.name, self._lens)
        if derived.rows != (rows := len(own.rows)):
            derived.evidence.refresh()
            derived.rows = rows
        return derived


def standings_of(boards: Sequence[BoardState]) -> Iterator[Standings]:
    """As `standings` on each, but small boards share the work."""
    for some in _in_groups(boards):
        # Each board then fits alone, and only the one at fault is marked.
        with suppress(*_FIT_FAILURES):
            fit_together([board.evidence for board in some])
        found = digests(some[0]._ledger, [board._own for board in some], some[0]._shared)
        for board, digest in zip(some, found, strict=True):
            yield board._standings(digest)
            board.trim()


def _in_groups(boards: Sequence[BoardState]) -> Iterator[list[BoardState]]:
    """Runs of boards from one ledger, with few events between them."""
    group: list[BoardState] = []
    events = 0
    for board in boards:
        events += board.events
        if group and (events > _EVENTS_AT_ONCE or board._ledger is not group[0]._ledger):
            yield group
            group, events = [], board.events
        group.append(board)
    if group:
        yield group


def _unspent(evidence: Evidence) -> int:
    budget = evidence.settings.budget
    return _MOST_OPEN_REQUESTS if budget is None else budget - evidence.answers
