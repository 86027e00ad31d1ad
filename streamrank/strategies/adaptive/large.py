"""Any number of entities: one variance each, and partners sought among rating neighbours."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamrank.arrays import Floats, Ints, sums
from streamrank.strategies.adaptive import worth
from streamrank.strategies.adaptive.worth import Meetings, outlook, suspense
from streamrank.strategies.answers import pair_of, pairs_in
from streamrank.strategies.base import Evidence, Question

_PARTNERS = 24
# How far, in logits, a partner is sought. Any nearer, and distant parts of the scale would drift apart.
_REACH = 0.8


class LargeBelief:
    def __init__(self, evidence: Evidence, stale_events: int) -> None:
        fit = evidence.recent_fit(stale_events)
        self._evidence, self._seen = evidence, evidence.fitted_events
        self._mean = fit.strength.copy()
        # A small component's variances are centred, and leave out the doubt about where it lies.
        self._precision = 1 / (
            fit.variance + fit.prior_variance / fit.component_size * (fit.component_size > 1)
        )
        self._roster = -1

    def best(self, asked: Sequence[Question], count: int, size: int, rng: Generator) -> list[Question]:
        """`count` questions of `size` entities. Each starts from an entity of which most is to be learnt."""
        self._catch_up()
        if self._roster != self._evidence.roster:
            self._roster, self._active = self._evidence.roster, np.array(self._evidence.askable)
        waiting = worth.unanswered(asked)
        precision = self._precision + self._learnt(waiting, waiting.weight * self._outlook(waiting)[1])
        # The order of the ladder is random among equals.
        active = rng.permutation(self._active)
        ladder = active[self._mean[active].argsort()]
        mean, variance = self._mean[ladder], 1 / precision[ladder]
        stakes = _stakes(mean, variance, self._evidence.settings.top_k)
        most_at_once = max(1, len(ladder) // (4 * size))
        if focus := worth.places_of(self._evidence.settings.focus, ladder, self._evidence):
            stakes = np.bincount(focus, minlength=len(ladder)) * 1.0
            most_at_once = min(most_at_once, len(focus))
        taken = set(pairs_in(asked))
        questions: list[Question] = []
        while len(questions) < count:
            need = stakes * variance**2 / (4 + variance) * (1 + 0.01 * rng.random(len(ladder)))
            wanted = min(count - len(questions), most_at_once)
            anchors = np.argpartition(-need, wanted - 1)[:wanted]
            for anchor, places in zip(anchors, _near(mean, anchors, size, rng), strict=True):
                information = outlook(mean[places] - mean[anchor], variance[places] + variance[anchor])[1]
                leverage = stakes[places] * variance[places] ** 2 + stakes[anchor] * variance[anchor] ** 2
                gain = leverage * information / (1 + information * (variance[places] + variance[anchor]))
                ranked = [
                    place for place in dict.fromkeys(places[(-gain).argsort()].tolist()) if place != anchor
                ]
                ranked.sort(key=lambda place: pair_of(ladder[place], ladder[anchor]) in taken)
                members = [anchor, *ranked[: size - 1]]
                variance[members] /= 1 + variance[members] * information.mean()
                questions.append(tuple(ladder[members].tolist()))
                taken.update(pairs_in(questions[-1:]))
        return questions

    def _catch_up(self) -> None:
        votes = self._evidence.votes
        new, self._seen = worth.answered(votes.since(self._seen)), len(votes)
        chance, information = self._outlook(new)
        surprise, size = new.weight * (new.score - chance), len(self._mean)
        self._precision += self._learnt(new, new.weight * information)
        step = (sums(new.first, surprise, size) - sums(new.second, surprise, size)) / self._precision
        self._mean += step.clip(-2, 2)

    def _outlook(self, pairs: Meetings) -> tuple[Floats, Floats]:
        first, second = pairs[:2]
        variance = 1 / self._precision[first] + 1 / self._precision[second]
        return outlook(self._mean[first] - self._mean[second], variance)

    def _learnt(self, pairs: Meetings, information: Floats) -> Floats:
        return sums(pairs.first, information, len(self._mean)) + sums(
            pairs.second, information, len(self._mean)
        )


def _stakes(mean: Floats, variance: Floats, top_k: int | None) -> Floats:
    """How much doubt hangs on each entity's variance. `mean` is sorted."""
    cut = worth.cut(mean, top_k)
    if cut is not None:
        return suspense(mean - cut, variance + variance.min())
    # The density of the others around each entity, over a window as wide as the doubt about a gap.
    window = 1.7 * np.sqrt(variance + np.median(variance))
    return (mean.searchsorted(mean + window) - mean.searchsorted(mean - window)) / window


def _near(mean: Floats, anchors: Ints, size: int, rng: Generator) -> Ints:
    """For each anchor, places of like strength. They always hold enough others to fill a list."""
    targets = mean[anchors, None] + _REACH * rng.standard_normal((len(anchors), _PARTNERS + size))
    low, high = mean.searchsorted(targets - _REACH / 2), mean.searchsorted(targets + _REACH / 2)
    drawn = np.minimum(low + (rng.random(targets.shape) * (high - low)).astype(np.int64), len(mean) - 1)
    beside = (anchors - size // 2).clip(0, len(mean) - size)[:, None] + np.arange(size)
    return np.hstack([drawn, beside])
