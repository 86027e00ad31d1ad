"""Votes as strategies read them: each once, in log order, and broken into pairs."""

from collections.abc import Iterable
from itertools import combinations

from streamrank.messages import kinds
from streamrank.models.observations import Vote
from streamrank.strategies.base import Question, Votes

# Two entities, the lower number first.
Pair = tuple[int, int]
# Two entities, and the first's share of the win: 0.5 for a tie, and never less.
Duel = tuple[int, int, float]

# The events that are no more than they say. An impression changes when its clicks come.
WHOLE_VOTES = kinds.VOTES - {kinds.IMPRESSION}
SKIPS = frozenset({kinds.SKIP})
# A longer list is never broken into all its pairs.
LONGEST_LIST = 50
_LONGEST_QUESTION_IN_FULL = 8


class Reader:
    """Hands out each event once: those of the `wanted` kinds, or only `answers` to requests."""

    def __init__(self, votes: Votes, wanted: frozenset[int] | None = None, *, answers: bool = False) -> None:
        self._votes, self._wanted, self._answers, self._seen = votes, wanted, answers, 0

    def news(self) -> Iterable[Vote]:
        start, self._seen = self._seen, len(self._votes)
        return self._votes.since(start, self._wanted, answers=self._answers) if start < self._seen else ()


def pair_of(one: int, other: int) -> Pair:
    return (one, other) if one < other else (other, one)


def pairs_in(questions: Iterable[Question]) -> list[Pair]:
    """A ring through a long list stands in for all its pairs."""
    return [
        pair
        for asked in questions
        for pair in (
            combinations(sorted(asked), 2)
            if len(asked) <= _LONGEST_QUESTION_IN_FULL
            else map(pair_of, asked, asked[1:] + asked[:1])
        )
    ]


def duels(vote: Vote) -> list[Duel]:
    """What a comparison, a choice or an ordering says about pairs, winner first. Other events say nothing."""
    kind, entities = vote.kind, vote.entities
    if kind in kinds.RESULTS:
        first, second = entities
        return [(first, second, vote.share) if vote.share >= 0.5 else (second, first, 1 - vote.share)]
    marked = list(zip(entities, vote.marks, strict=False))
    if kind == kinds.CHOICE:
        return [(one, other, 1.0) for one, chosen in marked if chosen for other, too in marked if not too]
    if kind == kinds.ORDERING:
        return [(a, b, 0.5 if tier == same else 1.0) for (a, tier), (b, same) in combinations(marked, 2)]
    return []


def last_skipped(votes: Votes) -> Pair | None:
    """The pair of the latest event, if that was a skip. Its judge is about to ask for another."""
    skip = next(votes.since(max(len(votes) - 1, 0), SKIPS), None)
    return pair_of(*skip.entities) if skip else None
