"""What a strategy is."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from streamrank.engine.evidence import Evidence
from streamrank.messages.outputs import Reason

# The entities to show together. The board shuffles them.
Question = tuple[int, ...]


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

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence

    def verdict(self) -> Verdict:
        """A function of the evidence alone: not of `propose`, nor of when it was last called."""
        return UNSETTLED

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        """Up to `limit` more questions on active entities, and none once settled.

        Called after `verdict`, with two or more active entities. `pending` are asked and not answered yet.
        """
        return []
