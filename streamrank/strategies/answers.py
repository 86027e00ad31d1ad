"""Votes as strategies read them: each once, in log order, and broken into pairs."""

from collections.abc import Callable, Iterable
from itertools import combinations

from streamrank.arrays import Ints, Mask
from streamrank.messages import kinds
from streamrank.store.view import Vote, Votes
from streamrank.strategies.base import Question

# Two entities, the lower number first.
Pair = tuple[int, int]
# Two entities, and 1 if the first won, 0.5 for a tie.
Duel = tuple[int, int, float]

_SIFT_FROM = 64


class Reader:
    """Hands out each event once. `sieve` takes ledger rows, and spares a long log the unwanted ones."""

    def __init__(self, votes: Votes, sieve: Callable[[Ints], Mask]) -> None:
        self._votes, self._sieve, self._seen = votes, sieve, 0

    def news(self) -> Iterable[Vote]:
        """May include events that the sieve would drop."""
        votes, start, self._seen = self._votes, self._seen, len(self._votes)
        if self._seen - start < _SIFT_FROM:
            return votes.since(start)
        rows = votes.rows_since(start)
        return map(votes.at, rows[self._sieve(rows)].tolist())


def pair_of(one: int, other: int) -> Pair:
    return (one, other) if one < other else (other, one)


def pairs_in(questions: Iterable[Question]) -> list[Pair]:
    return [pair for question in questions for pair in combinations(sorted(question), 2)]


def duels(vote: Vote) -> list[Duel]:
    """What a comparison, a choice or an ordering says about pairs, winner first. Other events say nothing."""
    kind, entities = vote.kind, vote.entities
    if kind == kinds.B_WON:
        return [(entities[1], entities[0], 1.0)]
    if kind < kinds.SKIP:
        return [(entities[0], entities[1], 0.5 if kind == kinds.TIE else 1.0)]
    marked = list(zip(entities, vote.marks, strict=False))
    if kind == kinds.CHOICE:
        return [(one, other, 1.0) for one, chosen in marked if chosen for other, too in marked if not too]
    if kind == kinds.ORDERING:
        return [(a, b, 0.5 if tier == same else 1.0) for (a, tier), (b, same) in combinations(marked, 2)]
    return []


def last_skipped(votes: Votes) -> Pair | None:
    """The pair of the latest event, if that was a skip. Its judge is about to ask for another."""
    if not votes.rows or votes.ledger.kind[votes.rows[-1]] != kinds.SKIP:
        return None
    return pair_of(*votes.at(votes.rows[-1]).entities)
