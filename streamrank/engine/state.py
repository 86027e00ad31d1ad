"""A board inside a fold: its open requests, and the only cache of what its events imply.

A board may be ranked or asked in another thread while the fold goes on, by one thread at a time.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace
from numpy.random import Generator, default_rng

from streamrank.engine.asking import Asker
from streamrank.engine.evidence import Evidence, fit_together
from streamrank.engine.requests import OpenRequests
from streamrank.engine.standings import Standings, fill
from streamrank.errors import NotInSettings
from streamrank.messages import kinds
from streamrank.messages.outputs import ALGORITHM, RELEASE, Ranking, Request
from streamrank.messages.settings import Settings
from streamrank.store import digest
from streamrank.store.controls import Controls, Query
from streamrank.store.history import History
from streamrank.store.ledger import BoardSize, Ledger
from streamrank.store.votes import Votes

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MOST_OPEN_REQUESTS = 10_000
# A board with fewer events is cheaper to derive again than to keep derived.
_KEEP_FROM = 200
_EVENTS_AT_ONCE = 20_000


class _Derived:
    """Holds until the next event that changes what the earlier ones mean."""

    def __init__(self, votes: Votes) -> None:
        self.evidence = Evidence(votes)
        self.asker, self.pools = Asker(self.evidence), votes.settings.asked_pools
        self.rng: Generator | None = None
        self.views: dict[str, BoardState] = {}
        self._advisers: dict[str, Asker] = {}

    def asker_of(self, pool: str) -> Asker:
        if not self.evidence.settings.pools[pool].advisory:
            return self.asker
        if pool not in self._advisers:
            self._advisers[pool] = Asker(self.evidence, pool)
        return self._advisers[pool]


class BoardState:
    __slots__ = ("_derived", "_ledger", "_partition", "_query", "_size", "_view", "name", "requests")

    def __init__(
        self,
        name: str,
        ledger: Ledger,
        query: Query,
        partition: int,
        requests: OpenRequests,
        view: str | None = None,
    ) -> None:
        self._view = view
        self.name, self._ledger, self._query, self._partition = name, ledger, query, partition
        self._size = BoardSize(ledger, name)
        self.requests = requests
        self._derived: _Derived | None = None

    @property
    def events(self) -> int:
        return self._size.events

    @property
    def entities(self) -> int:
        """Retired and retracted ones included."""
        return self._size.entities

    @property
    def mentions(self) -> int:
        """Of entities, in all the board's events."""
        return self._size.mentions

    @property
    def offset(self) -> int:
        return self._size.offset

    @property
    def settings(self) -> Settings:
        """Safe to ask while a thread works on the board."""
        with self._ledger.lock:
            return Controls(self._ledger, self.name, self._query).settings

    @property
    def history(self) -> History:
        return History(self._ledger, self.name)

    @property
    def evidence(self) -> Evidence:
        return self._current().evidence

    @property
    def has_votes(self) -> bool:
        return not self.evidence.votes.kinds_seen.isdisjoint(kinds.VOTES)

    def is_surplus(self, event_id: str) -> bool:
        """Whether that answer stands, but is past the budget and so is not rated."""
        return self.evidence.votes.is_surplus(event_id)

    def standings(self) -> Standings:
        return _standings([self])[0]

    def view(self, name: str) -> "BoardState":
        """The board as one of the settings' `views` shows it."""
        if name not in (views := self.views()):
            raise NotInSettings(self.name, "view", name, views)
        return views[name]

    def views(self) -> dict[str, "BoardState"]:
        derived = self._current()
        if not derived.views:
            filters = derived.evidence.settings.views
            derived.views = {name: self.filtered(where, name) for name, where in filters.items()}
        return derived.views

    def filtered(self, where: Mapping[str, str | tuple[str, ...]], view: str | None = None) -> "BoardState":
        """The board with only the votes that have those tags."""
        query = self._query._replace(where=where)
        return BoardState(self.name, self._ledger, query, self._partition, OpenRequests(self.name), view)

    def propose(
        self, limit: int, most_open: int = _MOST_OPEN_REQUESTS, pool: str | None = None
    ) -> list[Request]:
        """For that pool, or for each; the empty name is the default pool.

        Also closes the open requests that are no longer wanted.
        """
        try:
            return self._propose(self._current(), limit, most_open, pool)
        except BaseException:
            self._derived = None
            raise

    def trim(self) -> None:
        """Lets a small board forget what it derived."""
        if self._size.own_events < _KEEP_FROM:
            self._derived = None
            self._size.forget_names()

    def _propose(self, derived: _Derived, limit: int, most_open: int, only: str | None) -> list[Request]:
        evidence, requests = derived.evidence, self.requests
        settings, unspent = evidence.settings, evidence.votes.unspent
        if only and only not in settings.pools:
            raise NotInSettings(self.name, "pool", only, settings.pools)
        asks = settings.strategy != "none" and (evidence.votes.strategy_is_set or not evidence.is_telemetry)
        if not asks or derived.asker.strategy.verdict().reason:
            requests.open.clear()
            return []
        pools = derived.pools
        pending = requests.review(evidence, pools, unspent) if requests.open else {}
        issued = []
        for pool in pools if only is None else (only or pools[0],):
            is_open = pending.get(pool, ())
            room = min(limit, (settings.open_requests or most_open) - len(is_open), unspent.get(pool, limit))
            if room > 0 and len(evidence.active) > 1:
                derived.rng = derived.rng or default_rng(
                    [settings.seed, evidence.votes.events, requests.issued]
                )
                asker = derived.asker_of(pool) if pool else derived.asker
                issued += requests.issue(asker.ask(is_open, room, derived.rng), pool, evidence)
        return issued

    def _current(self) -> _Derived:
        derived = self._derived
        if derived is None or not derived.evidence.refresh():
            derived = self._derived = _Derived(Votes(self._ledger, self.name, self._query))
        return derived

    def _heading(self, votes: Votes, digest: str, seal: str) -> Ranking:
        return Ranking(
            board=self.name,
            partition=self._partition,
            offset=votes.offset,
            as_of=_EPOCH + timedelta(milliseconds=votes.as_of),
            events=votes.events,
            digest=digest,
            seal=seal,
            algorithm=ALGORITHM,
            release=RELEASE,
            settings=votes.settings,
            view=self._view,
            where=dict(self._query.where) or None,
            unspent=votes.unspent,
        )


def standings_of(boards: Sequence[BoardState], *, hashed: bool = True) -> Iterator[Standings]:
    """As `standings` on each, but small boards share the work. Only if `hashed` have they digests."""
    for some in _in_groups(boards):
        try:
            found = _standings(some, hashed=hashed)
        except BaseException:
            for board in some:
                board._derived = None
            raise
        yield from found
        for board in some:
            board.trim()


def _standings(boards: Sequence[BoardState], *, hashed: bool = True) -> list[Standings]:
    ledger = boards[0]._ledger
    # The long work on a large board is done first, so that the fold is held up only for what came meanwhile.
    for board in boards:
        if board.events > _EVENTS_AT_ONCE:
            if hashed:
                digest.catch_up(ledger, board.name)
            board._current()
    with ledger.lock:
        derived = [board._current() for board in boards]
        names = [board.name for board in boards]
        found = digest.digests_and_seals(ledger, names) if hashed else [("", "")] * len(names)
    headings = [
        b._heading(d.evidence.votes, *each) for b, d, each in zip(boards, derived, found, strict=True)
    ]
    if len(boards) > 1:
        # If that fails, each board is ranked alone, and only the one at fault is marked.
        with suppress(Exception):
            return _filled(headings, derived, together=True)
    return list(map(_alone, boards, headings, derived))


def _alone(board: BoardState, heading: Ranking, derived: _Derived) -> Standings:
    try:
        return _filled([heading], [derived], together=False)[0]
    except Exception as error:
        board._derived, heading.error = None, f"{type(error).__name__}: {error}"
        return Standings(heading)


def _filled(headings: Sequence[Ranking], boards: Sequence[_Derived], *, together: bool) -> list[Standings]:
    if together:
        fit_together([board.evidence for board in boards])
    work = []
    for heading, board in zip(headings, boards, strict=True):
        verdict, left = board.asker.verdict(), heading.unspent
        is_spent = left and all(left.get(pool) == 0 for pool in heading.settings.asked_pools)
        reason = verdict.reason or ("budget" if is_spent else None)
        work.append(
            (Standings(replace(heading, reason=reason, settled=bool(reason))), board.evidence, verdict)
        )
    fill(work)
    return [standings for standings, _, _ in work]


def _in_groups(boards: Sequence[BoardState]) -> Iterator[list[BoardState]]:
    """Runs of boards from one ledger, with few events between them."""
    group: list[BoardState] = []
    events = 0
    for board in boards:
        events += (own := board._size.own_events + 1)
        if group and (events > _EVENTS_AT_ONCE or board._ledger is not group[0]._ledger):
            yield group
            group, events = [], own
        group.append(board)
    if group:
        yield group
