"""Up to a few hundred entities: a Gaussian belief with its full covariance C.

Asking a pair shrinks C by a rank-one term. The best pair most shrinks trace(L C), where L weighs each
gap by how much its sign is still in doubt.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamrank.arrays import Floats, Ints, Mask, sums
from streamrank.messages import kinds
from streamrank.models import contests
from streamrank.models.design import START_VARIANCE
from streamrank.models.threads import one_thread
from streamrank.models.weights import weights
from streamrank.strategies.adaptive import worth
from streamrank.strategies.adaptive.worth import Meetings, outlook, suspense
from streamrank.strategies.answers import LONGEST_LIST
from streamrank.strategies.base import Evidence, Question

# With fewer events than this, a few steps from the prior serve as well as a fit, in a tenth of the time.
_FIT_FROM = 40
_PARTNERS = 10
_THREADS_FROM = 30
# What is left of a pair's worth for each time that it is already open.
_OPEN = 1e-3
# The same under a focus, where few opponents are close enough to be worth asking.
_OPEN_IN_FOCUS = 0.95
# How much more a pair is worth when it has never met. It checks the model, and judges prefer variety.
_NOVELTY = 0.1
# Gaps are weighed by their doubt at this share of today's variance: wider ones will resolve on the way.
_HORIZON = 0.3


class _Goal(NamedTuple):
    top_k: int | None
    # By place among the entities asked about.
    focus: list[int]
    anchors: list[int]

    @property
    def repeat(self) -> float:
        return _OPEN_IN_FOCUS if self.focus else _OPEN


class SmallBelief:
    def __init__(self, evidence: Evidence, stale_events: int) -> None:
        self._evidence, self._size = evidence, len(evidence.names)
        self._seen = 0
        self._mean: Floats = np.zeros(self._size)
        self._precision: Floats = np.eye(self._size) / START_VARIANCE
        self._met: Floats = np.zeros((self._size, self._size))
        self._variance: Floats = np.full(self._size, START_VARIANCE)
        if sum(evidence.sizes()) >= _FIT_FROM or any(
            len(vote.entities) > LONGEST_LIST for vote in evidence.votes.since(0, kinds.LISTS)
        ):
            self._start_from_fit(stale_events)

    def best(self, asked: Sequence[Question], count: int, size: int, rng: Generator) -> list[Question]:
        """`count` questions of `size` entities, each the best given those before it."""
        evidence, settings = self._evidence, self._evidence.settings
        active = np.array(evidence.askable)
        among = np.ix_(active, active) if len(active) < self._size else np.s_[:, :]
        with one_thread() if self._size >= _THREADS_FROM else nullcontext():
            self._catch_up()
            waiting = worth.unanswered(asked)
            expected = self._table(waiting, waiting.weight * self._outlook(waiting, self._mean)[1])
            covariance = np.linalg.inv(self._precision + _laplacian(expected))[among]
            met, is_open = self._met[among], self._table(waiting, np.ones(len(waiting.first)))[among]
            # While there are fewer questions than entities, a repeat is a waste whatever the model says.
            early = met.sum() + is_open.sum() < 2 * len(active)
            focus, anchors = (
                worth.places_of(names, active, evidence) for names in (settings.focus, settings.anchor)
            )
            goal = _Goal(settings.top_k, focus, [each for each in anchors if each not in focus])
            appeal = goal.repeat ** np.minimum(is_open + early * met, 50) * (1 + _NOVELTY * (met == 0))
            appeal *= 1 + 0.01 * rng.random(appeal.shape)
            allowed = evidence.scope.pairs if evidence.scope else None
            plan = _Plan(self._mean[active], covariance, appeal, allowed, goal, count, size)
            return [tuple(active[plan.take()].tolist()) for _ in range(count)]

    def _start_from_fit(self, stale_events: int) -> None:
        evidence = self._evidence
        fit = evidence.recent_fit(stale_events)
        observations = evidence.observations()
        duels, entity = contests.duels(observations), observations.entity
        weight = weights(observations, evidence.settings)
        past = Meetings(
            entity[duels.first], entity[duels.second], duels.score, duels.weight * weight[duels.observation]
        )
        self._seen, self._mean, self._variance = len(evidence.votes), fit.strength, fit.variance
        self._met = self._table(past, past.weight)
        learnt = self._table(past, past.weight * self._outlook(past, self._mean)[1])
        self._precision = np.diag(1 / fit.prior_variance) + _laplacian(learnt)

    def _catch_up(self) -> None:
        """Newton steps on the new votes, with the belief so far as their prior."""
        votes = self._evidence.votes
        new, self._seen = worth.answered(votes.since(self._seen)), len(votes)
        if not len(new.first):
            return
        mean = self._mean
        for _ in range(1 if self._met.any() else 2):
            chance, information = self._outlook(new, mean)
            surprise = new.weight * (new.score - chance)
            gradient = sums(new.first, surprise, self._size) - sums(new.second, surprise, self._size)
            precision = self._precision + _laplacian(self._table(new, new.weight * information))
            step = np.linalg.solve(precision, gradient - self._precision @ (mean - self._mean))
            mean, self._variance = mean + step, 1 / precision.diagonal()
        self._mean, self._precision = mean, precision
        self._met += self._table(new, new.weight)

    def _outlook(self, pairs: Meetings, mean: Floats) -> tuple[Floats, Floats]:
        first, second = pairs[:2]
        return outlook(mean[first] - mean[second], self._variance[first] + self._variance[second])

    def _table(self, pairs: Meetings, values: Floats) -> Floats:
        half = sums(pairs.first * self._size + pairs.second, values, self._size**2).reshape(self._size, -1)
        return half + half.T


class _Plan:
    """Greedy picks among candidate pairs. Each pick shrinks C and C L C as if it had been answered."""

    def __init__(
        self,
        mean: Floats,
        covariance: Floats,
        appeal: Floats,
        allowed: Mask | None,
        goal: _Goal,
        count: int,
        size: int,
    ) -> None:
        entities = len(mean)
        gap, variance = mean[:, None] - mean, np.maximum(_of_gaps(covariance), 1e-12)
        self._covariance, self._size, self._repeat = covariance, size, goal.repeat
        self._leverage = covariance @ _stakes(mean, gap, variance, goal) @ covariance
        self._information, self._appeal = outlook(gap, variance)[1], appeal
        self._leverage[np.diag_indices(entities)] += 1e-30
        gain = self._gain(self._information, variance, _of_gaps(self._leverage)) * appeal
        gain[np.diag_indices(entities)] = -1
        if allowed is not None:
            gain[~allowed] = -1
        partners = _PARTNERS * size // 2 + 4 * count * size // entities
        wanted = gain >= 0
        if partners < entities // 2:
            wanted &= gain >= np.partition(gain, -partners, axis=1)[:, [-partners]]
        self._first, self._second = cells = np.nonzero(np.triu(wanted | wanted.T, 1))
        self._cells: Ints = self._first * entities + self._second
        self._candidate_information = self._information[cells]

    def take(self) -> list[int]:
        first, second, cells = self._first, self._second, self._cells
        own, pull = self._covariance.diagonal(), self._leverage.diagonal()
        variance = own[first] + own[second] - 2 * self._covariance.take(cells)
        leverage = pull[first] + pull[second] - 2 * self._leverage.take(cells)
        best = (
            self._gain(self._candidate_information, variance, leverage) * self._appeal.take(cells)
        ).argmax()
        members = [int(first[best]), int(second[best])]
        while len(members) < self._size:
            members.append(self._companion(members))
        for place, one in enumerate(members):
            for other in members[:place]:
                self._appeal[one, other] = self._appeal[other, one] = self._appeal[one, other] * self._repeat
            # A ring through the list stands in for all its pairs.
            if place or self._size > 2:
                self._shrink(one, members[place - 1])
        return members

    def _companion(self, members: list[int]) -> int:
        own, pull = self._covariance.diagonal(), self._leverage.diagonal()
        variance = own[members, None] + own - 2 * self._covariance[members]
        leverage = pull[members, None] + pull - 2 * self._leverage[members]
        gain = (self._gain(self._information[members], variance, leverage) * self._appeal[members]).sum(0)
        gain[members] = -np.inf
        return int(gain.argmax())

    def _shrink(self, one: int, other: int) -> None:
        along = self._covariance[one] - self._covariance[other]
        pull = self._leverage[one] - self._leverage[other]
        information = self._information[one, other]
        scaled = along * (information / (1 + information * (along[one] - along[other])))
        half = np.multiply.outer(scaled, pull - scaled * ((pull[one] - pull[other]) / 2))
        self._covariance -= np.multiply.outer(scaled, along)
        self._leverage -= half
        self._leverage -= half.T

    @staticmethod
    def _gain(information: Floats, variance: Floats, leverage: Floats) -> Floats:
        return (np.abs(leverage) + 1e-100) * information / (1 + information * variance)


def _stakes(mean: Floats, gap: Floats, variance: Floats, goal: _Goal) -> Floats:
    """L: the gaps between all pairs, from each entity to the top k's cut, or of the focus."""
    if goal.focus:
        # An interval is relative to the anchors, or else to the mean.
        each = np.eye(len(mean))
        contrasts: Floats = each[goal.focus] - (each[goal.anchors] if goal.anchors else each).mean(0)
        return contrasts.T @ contrasts
    cut = worth.cut(mean, goal.top_k)
    if cut is None:
        weight = suspense(gap, variance * _HORIZON)
        weight[np.diag_indices(len(mean))] = 0
        return _laplacian(weight)
    weight = suspense(mean - cut, np.maximum(np.sort(variance, axis=1)[:, 1], 1e-12))
    return _laplacian(np.multiply.outer(weight, weight / weight.sum()))


def _of_gaps(matrix: Floats) -> Floats:
    """The quadratic form of each pair's difference."""
    diagonal = matrix.diagonal()
    gaps: Floats = diagonal[:, None] + diagonal - 2 * matrix
    return gaps


def _laplacian(weights: Floats) -> Floats:
    # The slight excess keeps a precision invertible under huge weights.
    laplacian: Floats = np.diag(weights.sum(1) * (1 + 1e-12)) - weights
    return laplacian
