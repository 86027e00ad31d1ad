"""What lies behind a rating: the record, the doubt, and the judges."""

import msgspec
import numpy as np
from scipy.sparse import coo_array, diags_array
from scipy.sparse.linalg import cg

from streamrank.arrays import Floats, Mask, grouped, sums
from streamrank.engine.evidence import Evidence
from streamrank.engine.state import BoardState
from streamrank.errors import StreamrankError
from streamrank.messages.outputs import Entry
from streamrank.models.bradley_terry import Fit, weighed_fit
from streamrank.models.doubt import chance_better
from streamrank.models.pairs import Pairs
from streamrank.models.problem import POINTS_PER_LOGIT

_MOST_OPPONENTS, _MOST_JUDGES = 20, 5


class NoSuchEntity(StreamrankError):
    pass


class Results(msgspec.Struct):
    """Against one opponent, or all when that is null. A list counts for each pair that it decides."""

    opponent: str | None
    wins: int
    losses: int
    ties: int


class Subject(msgspec.Struct):
    entry: Entry
    # It is outside these only if an entity that is surely ahead of it, or surely behind, is not.
    best_rank: int
    worst_rank: int
    record: Results
    # Those met most often.
    opponents: list[Results]


class Influence(msgspec.Struct):
    judge: str | None
    # Those on the entities explained.
    votes: int
    # To first order, how far all the judge's votes raise the rating, or with two entities the gap.
    points: float


class Explanation(msgspec.Struct):
    """The chance, the ranks and the influences come from Bradley-Terry, whatever the board's model."""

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


def explain(state: BoardState, a: str, b: str | None = None) -> Explanation:
    ranking, evidence = state.standings().ranking(), state.evidence
    entries = {entry.entity: entry for entry in ranking.entries}
    for name in (a, b):
        if name is not None and name not in entries:
            raise NoSuchEntity(f"board {state.name!r} has no entity {name!r}, or it is retired")
    if a == b:
        raise StreamrankError("name two different entities")
    linear = _Linearised(*weighed_fit(evidence.votes, evidence.settings))
    pairs, fit, first = linear.pairs, linear.fit, evidence.votes.number_of(a)
    subject, contrast = _subject(evidence, linear, entries[a]), linear.above_mean(first)
    explanation = Explanation(state.name, ranking.offset, evidence.settings.confidence, subject, [])
    if b is not None:
        second = evidence.votes.number_of(b)
        contrast[:], contrast[first], contrast[second] = 0, 1, -1
        met = np.isin(pairs.first, (first, second)) & np.isin(pairs.second, (first, second))
        explanation.b = _subject(evidence, linear, entries[b])
        explanation.head_to_head = _results(b, _scores(pairs, first, met))
        explanation.chance_a_is_better = round(float(linear.chances(first)[second]), 6)
        explanation.comparable = bool(fit.component[first] == fit.component[second])
    response = linear.covariance_with(contrast)
    pull = linear.residual * (response[pairs.first] - response[pairs.second])
    explanation.judges = _influences(pairs, pull, [first] if b is None else [first, second])
    return explanation


class _Linearised:
    """The fit, to first order around its result."""

    def __init__(self, pairs: Pairs, fit: Fit) -> None:
        assert fit.weighed is not None
        self.pairs, self.fit = pairs, fit
        (weight, lean), first, second = fit.weighed, pairs.first, pairs.second
        chance, flattening = pairs.outlook(fit.strength, fit.variance, lean)
        # How far each pair's result beat its expectation.
        self.residual = weight * (pairs.score - chance)
        curvature = weight * flattening * chance * (1 - chance)
        links = coo_array((curvature, (first, second)), shape=(pairs.entities,) * 2).tocsr()
        links += links.T
        self._hessian = diags_array(links.sum(1) + 1 / fit.width2) - links

    def above_mean(self, entity: int) -> Floats:
        """The weights that take an entity's strength less the mean of its component."""
        component = self.fit.component
        contrast = (component == component[entity]) / -float(self.fit.component_size[entity])
        contrast[entity] += 1
        return np.asarray(contrast)

    def covariance_with(self, contrast: Floats) -> Floats:
        scaling = diags_array(1 / self._hessian.diagonal())
        return np.asarray(cg(self._hessian, contrast, rtol=1e-8, M=scaling)[0])

    def chances(self, entity: int) -> Floats:
        """That `entity` is truly stronger than each entity."""
        everyone = np.arange(self.pairs.entities)
        covariance = self.covariance_with(self.above_mean(entity))
        return chance_better(self.fit, np.full(len(everyone), entity), everyone, covariance)


def _subject(evidence: Evidence, linear: _Linearised, entry: Entry) -> Subject:
    pairs, entity = linear.pairs, evidence.votes.number_of(entry.entity)
    chance, sure = linear.chances(entity)[evidence.active], (1 + evidence.settings.confidence) / 2
    best, worst = 1 + int((chance < 1 - sure).sum()), len(evidence.active) - int((chance > sure).sum())
    played = (pairs.first == entity) | (pairs.second == entity)
    scores, opponent = _scores(pairs, entity, played), (pairs.first + pairs.second)[played] - entity
    met, times = np.unique(opponent, return_counts=True)
    most_met = met[(-times).argsort(kind="stable")[:_MOST_OPPONENTS]].tolist()
    opponents = [_results(evidence.names[other], scores[opponent == other]) for other in most_met]
    return Subject(entry, min(best, entry.rank), max(worst, entry.rank), _results(None, scores), opponents)


def _scores(pairs: Pairs, entity: int, among: Mask) -> Floats:
    return np.where(pairs.first[among] == entity, pairs.score[among], 1 - pairs.score[among])


def _results(opponent: str | None, scores: Floats) -> Results:
    return Results(opponent, *(int((scores == score).sum()) for score in (1, 0, 0.5)))


def _influences(pairs: Pairs, pull: Floats, entities: list[int]) -> list[Influence]:
    ledger = pairs.votes.ledger
    judges, judge = grouped(ledger.judge.take(pairs.rows), len(ledger.judges.numbers))
    involved = np.isin(pairs.first, entities) | np.isin(pairs.second, entities)
    points = sums(judge, pull, len(judges)) * POINTS_PER_LOGIT
    return [
        Influence(
            ledger.judges.texts[judges[place]] or None,
            len(np.unique(pairs.rows[involved & (judge == place)])),
            round(float(points[place]), 2),
        )
        for place in (-abs(points)).argsort(kind="stable")[:_MOST_JUDGES]
    ]
