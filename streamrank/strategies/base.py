"""What a strategy is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from numpy.random import Generator

from streamrank.arrays import Floats
from streamrank.messages.outputs import Reason
from streamrank.messages.settings import Settings
from streamrank.models.bradley_terry import Fit
from streamrank.models.observations import Observations, Vote
from streamrank.strategies.scope import Scope

# The entities to show together. The board shuffles them.
Question = tuple[int, ...]


class Votes(Protocol):
    """A board's events that count, in log order. They only grow."""

    def __len__(self) -> int: ...

    def since(
        self, start: int, wanted: frozenset[int] | None = None, *, answers: bool = False
    ) -> Iterator[Vote]:
        """From the `start`-th on: those of the `wanted` kinds, or only `answers` to requests."""

    def number_of(self, name: str) -> int:
        """-1 for a name that is no entity."""


class Evidence(Protocol):
    """All that a strategy may know of its board. Entities are numbered by first mention."""

    settings: Settings
    names: list[str]
    retired: set[int]
    # By place among the votes, the events that retired an entity (True) or brought one back.
    retirements: dict[int, bool]

    @property
    def active(self) -> list[int]:
        """Those that are not retired, in order."""

    @property
    def scope(self) -> Scope | None:
        """None if any active entities may be shown together."""

    @property
    def askable(self) -> list[int]:
        """The active entities that the scope lets into some question."""

    @property
    def roster(self) -> int:
        """Changes whenever those three do."""

    @property
    def fitted_events(self) -> int:
        """How many events the last fit covers."""

    @property
    def votes(self) -> Votes: ...

    def sizes(self) -> tuple[int, ...]:
        """How many events there are of each sort that a fit rests on. It is stale once any has grown much."""

    def observations(self) -> Observations: ...

    def fit(self) -> Fit:
        """Bradley-Terry on all the votes so far, whatever the board's model."""

    def recent_fit(self, stale_events: int) -> Fit:
        """May miss that many events. For proposals, never for verdicts."""

    def ratings(self) -> Floats:
        """By the board's model, on the Elo scale."""


@dataclass(frozen=True, slots=True)
class Verdict:
    # Set once the strategy asks no more.
    reason: Reason | None = None
    # The leading active entities, best first, where the strategy fixed them. The rest follow by rating.
    order: Sequence[int] | None = None
    proven: Sequence[tuple[int, int]] = ()
    cycle: Sequence[int] = ()
    contradictions: int | None = None
    note: str | None = None


UNSETTLED = Verdict()


class Strategy:
    """Asks nothing and never settles. Any state that a subclass keeps is only a cache over the evidence."""

    # Whether it needs answers to the very questions that it asks. It must then keep to the scope itself;
    # for any other strategy, the board mends a question that does not.
    settles: ClassVar[bool] = False
    # Whether it takes the answers on a pair for independent draws.
    proves: ClassVar[bool] = False

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    def verdict(self) -> Verdict:
        """A function of the evidence alone: not of `propose`, nor of when it was last called."""
        return UNSETTLED

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        """Up to `limit` more questions on askable entities, and none once settled.

        Called after `verdict`, with two or more of those. `pending` are asked and not answered yet.
        """
        return []
