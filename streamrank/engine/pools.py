"""A board with advisory pools, as a strategy sees it: through the votes of some pools alone."""

from collections.abc import Iterator, Set
from dataclasses import replace

import msgspec

from streamrank.arrays import Floats
from streamrank.engine.evidence import Evidence
from streamrank.messages import kinds
from streamrank.models import bradley_terry
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.models.bradley_terry import Fit
from streamrank.models.observations import Observations, Vote
from streamrank.store.votes import Votes
from streamrank.strategies.answers import Reader
from streamrank.strategies.scope import Scope


class _PoolVotes:
    """Another pool's vote keeps its place, as a mere mention of its entities."""

    def __init__(self, votes: Votes, pools: Set[int]) -> None:
        self._votes, self._pools, self.number_of = votes, pools, votes.number_of

    def __len__(self) -> int:
        return len(self._votes)

    def since(
        self, start: int, wanted: frozenset[int] | None = None, *, answers: bool = False
    ) -> Iterator[Vote]:
        for vote in self._votes.since(start, wanted, answers=answers):
            if vote.pool in self._pools or vote.kind not in kinds.VOTES:
                yield vote
            elif wanted is None and not answers:
                yield Vote(kinds.ENTITY, vote.entities, [], 0, False, 1.0)


class _PoolEvidence:
    def __init__(self, board: Evidence, pools: Set[int]) -> None:
        """Pools go by their place in the settings, from 1."""
        self._board, self.votes = board, _PoolVotes(board.votes, pools)
        self.settings, self.names, self.retired = board.settings, board.names, board.retired
        self.retirements = board.retirements
        self._reader, self._own = Reader(self.votes, kinds.VOTES), 0

    @property
    def active(self) -> list[int]:
        return self._board.active

    @property
    def roster(self) -> int:
        return self._board.roster

    @property
    def scope(self) -> Scope | None:
        return self._board.scope

    @property
    def askable(self) -> list[int]:
        return self._board.askable

    def _own_votes(self) -> int:
        self._own += sum(1 for _ in self._reader.news())
        return self._own


class DefiningEvidence(_PoolEvidence):
    """The pools that are not advisory. The others reach a strategy only as hints in the fit."""

    def __init__(self, board: Evidence) -> None:
        pools = enumerate(board.settings.pools.values(), 1)
        super().__init__(board, {0, *(number for number, pool in pools if not pool.advisory)})
        self.fit, self.recent_fit, self.ratings = board.fit, board.recent_fit, board.ratings

    @property
    def fitted_events(self) -> int:
        return self._board.fitted_events

    def sizes(self) -> tuple[int, ...]:
        return (own := self._own_votes()), *(total - own for total in self._board.sizes())

    def observations(self) -> Observations:
        observations = self._board.observations()
        return observations.only(~observations.advisory(self.settings))


class AdvisoryEvidence(_PoolEvidence):
    """One advisory pool, whose hint is the fit of its own votes."""

    def __init__(self, board: Evidence, name: str) -> None:
        self._number = list(board.settings.pools).index(name) + 1
        super().__init__(board, {self._number})
        self.settings = msgspec.structs.replace(board.settings, pools={}, model="bradley-terry")
        self.fitted_events = -1
        self._fit: Fit | None = None

    def sizes(self) -> tuple[int, ...]:
        return (self._own_votes(),)

    def observations(self) -> Observations:
        observations = self._board.observations()
        pool = 0 * observations.board if observations.pool is None else observations.pool
        return replace(observations.only(pool == self._number), pool=None)

    def fit(self) -> Fit:
        return self.recent_fit(0)

    def recent_fit(self, stale_events: int) -> Fit:
        fit = self._fit
        if (
            not fit
            or len(fit.strength) < len(self.names)
            or len(self.votes) - self.fitted_events > stale_events
        ):
            [fit] = bradley_terry.fit(self.observations(), self.settings)
            self._fit, self.fitted_events = fit, len(self.votes)
        return fit

    def ratings(self) -> Floats:
        return self.settings.initial_rating + POINTS_PER_LOGIT * self.fit().strength
