"""What lies behind a rating: the record, the doubt, and the judges."""

from bisect import bisect_left
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import ndtr

from streamrank.arrays import Floats, Ints, Mask, sums
from streamrank.engine.evidence import Evidence
from streamrank.engine.state import BoardState
from streamrank.errors import StreamrankError
from streamrank.messages.outputs import Entry
from streamrank.models import bradley_terry, contests, terms
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.models.bradley_terry import Solution
from streamrank.models.doubt import Beliefs, chance_better
from streamrank.models.observations import Observations

_MOST_OPPONENTS, _MOST_JUDGES, _MOST_RIVALS = 20, 5, 5


class NoSuchEntity(StreamrankError):
    pass


class Results(msgspec.Struct):
    """Against one opponent, or all when that is null. A list counts for each pair that it decides.

    Advisory pools are left out.
    """

    opponent: str | None
    wins: int
    losses: int
    ties: int


class Subject(msgspec.Struct):
    entry: Entry
    # As in the entry.
    best_rank: int
    worst_rank: int
    record: Results
    # Those met most often.
    opponents: list[Results]
    # The entities that it is proven to beat, and those proven to beat it.
    proven_over: list[str]
    proven_under: list[str]


class Influence(msgspec.Struct):
    judge: str | None
    # Those on the entities explained.
    votes: int
    # To first order, how far all the judge's votes raise the rating, or with two entities the gap.
    points: float


class Hold(msgspec.Struct):
    """Without all the votes of this many judges, `rival` would pass `leader`. Fewer might do."""

    leader: str
    rival: str
    judges: int
    votes: int
    # How many named judges have votes that count.
    of_judges: int


class Explanation(msgspec.Struct):
    """The chance and the influences come from Bradley-Terry, whatever the board's model."""

    board: str
    offset: int
    confidence: float
    a: Subject
    judges: list[Influence]
    b: Subject | None = None
    head_to_head: Results | None = None
    chance_a_is_better: float | None = None
    # False when no chain of votes links the two.
    comparable: bool | None = None
    # For the board's leader, or the higher of two entities. Null if no named judges were found to hold it.
    hold: Hold | None = None


def explain(state: BoardState, a: str, b: str | None = None) -> Explanation:
    ranking, evidence = state.standings().ranking(), state.evidence
    entries = {entry.entity: entry for entry in ranking.entries}
    for name in (a, b):
        if name is not None and name not in entries:
            raise NoSuchEntity(f"board {state.name!r} has no entity {name!r}, or it is retired")
    if a == b:
        raise StreamrankError("name two different entities")
    solution = bradley_terry.solved(evidence.observations(merged=False), evidence.settings)
    meetings, first = (
        _Meetings.of(solution.observations.only(~solution.observations.advisory(evidence.settings))),
        evidence.votes.number_of(a),
    )
    subject = _subject(evidence, meetings, entries[a], ranking.proven)
    explanation = Explanation(state.name, ranking.offset, evidence.settings.confidence, subject, [])
    contrast, explained = np.zeros(len(evidence.names)), [first]
    contrast[first] = 1
    if b is not None:
        explained.append(second := evidence.votes.number_of(b))
        contrast[second] = -1
        opponent, scores = meetings.against(first)
        explanation.b = _subject(evidence, meetings, entries[b], ranking.proven)
        explanation.head_to_head = _results(b, scores[opponent == second])
        explanation.comparable = entries[a].component == entries[b].component
        explanation.chance_a_is_better = round(
            _chance(evidence, solution, contrast, explanation.comparable), 6
        )
    explanation.judges = _influences(evidence, solution, contrast, explained)
    compared = ranking.entries if b is None else sorted([entries[a], entries[b]], key=lambda e: e.rank)
    if compared[0].entity in (a, b):
        leader, *rivals = (e.entity for e in compared if e.component == compared[0].component)
        explanation.hold = _hold(evidence, solution, leader, rivals[:_MOST_RIVALS])
    return explanation


class _Meetings(NamedTuple):
    first: Ints
    second: Ints
    score: Floats

    @classmethod
    def of(cls, observations: Observations) -> "_Meetings":
        duels, entity = contests.duels(observations), observations.entity
        return cls(entity[duels.first], entity[duels.second], duels.score)

    def against(self, entity: int) -> tuple[Ints, Floats]:
        """The opponent in each of the entity's meetings, and the entity's share of the win."""
        played: Mask = (self.first == entity) | (self.second == entity)
        first, second, score = self.first[played], self.second[played], self.score[played]
        return first + second - entity, np.where(first == entity, score, 1 - score)


def _chance(evidence: Evidence, solution: Solution, contrast: Floats, comparable: bool) -> float:
    if comparable:
        return float(
            ndtr(
                contrast
                @ solution.strength
                / np.sqrt(abs(contrast @ solution.covariance_with(contrast)) + 1e-18)
            )
        )
    beliefs = Beliefs(*(getattr(evidence.fit(), name) for name in Beliefs._fields))
    return float(chance_better(beliefs, np.flatnonzero(contrast > 0), np.flatnonzero(contrast < 0))[0])


def _subject(evidence: Evidence, meetings: _Meetings, entry: Entry, proven: list[tuple[str, str]]) -> Subject:
    opponent, scores = meetings.against(evidence.votes.number_of(entry.entity))
    met, times = np.unique(opponent, return_counts=True)
    most_met = met[(-times).argsort(kind="stable")[:_MOST_OPPONENTS]].tolist()
    opponents = [_results(evidence.names[other], scores[opponent == other]) for other in most_met]
    assert entry.best_rank and entry.worst_rank
    over = [worse for better, worse in proven if better == entry.entity]
    under = [better for better, worse in proven if worse == entry.entity]
    return Subject(entry, entry.best_rank, entry.worst_rank, _results(None, scores), opponents, over, under)


def _results(opponent: str | None, scores: Floats) -> Results:
    return Results(opponent, *(int(each.sum()) for each in (scores > 0.5, scores < 0.5, scores == 0.5)))


def _pulls(solution: Solution, contrast: Floats, judge: Ints) -> Floats:
    """To first order, what each judge's votes add to a weighted sum of the strengths."""
    observations = solution.observations
    pull = solution.sides.score * solution.response(contrast)[observations.entity]
    return sums(observations.per_side(judge), pull, 0)


def _hold(evidence: Evidence, solution: Solution, leader: str, rivals: list[str]) -> Hold | None:
    """Takes judges out, those who help the leader most first, and fits again until a rival passes it."""
    observations, strength = solution.observations, solution.strength
    first, others = evidence.votes.number_of(leader), list(map(evidence.votes.number_of, rivals))
    if observations.judge is None or not others or strength[first] <= strength[others].max():
        return None
    labels, judge = np.unique(observations.judge, return_inverse=True)
    plans = []
    for other in others:
        contrast = sums(np.array([first, other]), np.array([1.0, -1.0]), len(strength))
        pulls = _pulls(solution, contrast, judge) * (labels != 0)
        helpers = (-pulls).argsort(kind="stable")[: (pulls > 0).sum()]
        plans.append(((pulls[helpers].cumsum() < contrast @ strength).sum() + 1, helpers))
    guess, helpers = min(plans, key=lambda plan: plan[0] if plan[0] <= len(plan[1]) else np.inf)

    @cache
    def passed_by(count: int) -> str | None:
        kept = observations.only(~np.isin(judge, helpers[:count]))
        without = bradley_terry.solved(kept, evidence.settings).strength
        return rivals[without[others].argmax()] if without[others].max() > without[first] else None

    most = guess if guess < len(helpers) and passed_by(guess) else len(helpers)
    if not most or not passed_by(most):
        return None
    fewest = bisect_left(range(most), True, 1, key=lambda count: bool(passed_by(count)))
    votes = int(np.isin(judge, helpers[:fewest]).sum())
    return Hold(
        leader,
        passed_by(fewest) or "",
        fewest,
        votes,
        len(np.setdiff1d(observations.judge[solution.design.weight > 0], 0)),
    )


def _influences(
    evidence: Evidence, solution: Solution, contrast: Floats, explained: list[int]
) -> list[Influence]:
    observations, names = solution.observations, evidence.votes.judge_names()
    labels, judge = np.unique(terms.judges_of(observations), return_inverse=True)
    points = _pulls(solution, contrast, judge) * POINTS_PER_LOGIT
    involved = np.unique(
        observations.per_side(np.arange(len(judge)))[np.isin(observations.entity, explained)]
    )
    votes = sums(judge[involved], observations.decides[involved] * 1.0, len(labels))
    return [
        Influence(names.get(int(labels[place])), int(votes[place]), round(float(points[place]), 2))
        for place in (-abs(points)).argsort(kind="stable")[:_MOST_JUDGES]
    ]
