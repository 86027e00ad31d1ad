"""Finds the strengths, the prior's width and the dispersion together.

Each round is a Newton step, solved by conjugate gradients, and then an update of the rest. Groups of every
size go through the same rounds from the same start, so the result depends on a group's own votes alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, maxima, ratios, sums
from streamrank.models.anderson import Anderson
from streamrank.models.interruption import allow_interruption
from streamrank.models.posterior import Posterior

# The expected variance counts as much as this many entities of known strength.
_EXPECTED_FROM = 3.0
_VARIANCE_RANGE = (0.25**2, 6.0**2)
# Ties lower the dispersion as if there had also been eight decided votes between equals.
_DECIDED, _LEAST_DISPERSION = 2.0, 0.1
# For a group: the rounds, and the iterations of conjugate gradients in one round and in all.
MOST_ROUNDS, _MOST_ITERATIONS, _MOST_IN_ALL = 300, 1_500, 12_000
# A group stops once no parameter moves by more than this share of its standard deviation.
_SETTLED = 0.003
# Huge weights would ask for more digits than the arithmetic has, so precision counts up to this many priors.
_SHARPEST = 1e8
_ACCELERATED_FROM = 2
# A start counts this many more wins and losses than there were, and lies within this many logits.
_EVEN_RECORD, _LONGEST_START = 2.0, 4.0
# Groups at rest are set aside once they take this much more work than those that still move.
_IDLE_WORK = 5_000


@dataclass
class Mode:
    """Where a posterior's groups have come to."""

    # One item a parameter; and one an entity: its variance given all the others.
    x: Floats
    variance: Floats
    # One item a group.
    prior_variance: Floats
    dispersion: Floats
    last_move: Floats

    @classmethod
    def start(cls, posterior: Posterior) -> Self:
        x, ones = posterior.mean.copy(), np.ones(posterior.groups)
        x[: posterior.entities] -= posterior.innovation(x)
        # Newton's first steps would fall short of a long record, so each entity starts from its own.
        more, fewer = record = np.full((2, posterior.entities), _EVEN_RECORD)
        for part in posterior.parts:
            record += [sums(posterior.entity, each, len(more)) for each in part.record(posterior.design(x))]
        lead = np.log(more / fewer).clip(-_LONGEST_START, _LONGEST_START)
        x[: posterior.entities] += lead * (1 - 1 / posterior.component_size)
        x = posterior.levelled(x)
        return cls(x, np.zeros(posterior.entities), posterior.expected_variance.copy(), ones, np.inf * ones)

    @property
    def converged(self) -> Mask:
        return self.last_move <= _SETTLED

    def gradient(self, posterior: Posterior) -> Floats:
        """Also moves the posterior here."""
        return posterior.move_to(self.x, self.variance, self.prior_variance, self.dispersion)

    def only(self, posterior: Posterior, groups: Mask) -> "Mode":
        return Mode(*(column[groups[owner]] for column, owner in self._columns(posterior)))

    def apart(self, posterior: Posterior, batch: Ints) -> Iterator[tuple[Mask, Posterior, "Mode"]]:
        """The groups of each batch number, with their part of the posterior and of this."""
        for number in (numbers := np.unique(batch)):
            groups = batch == number
            whole = len(numbers) == 1
            yield groups, posterior if whole else posterior.only(groups), self.only(posterior, groups)

    def move(self, posterior: Posterior, groups: Mask, part: "Mode", share: Floats | None = None) -> None:
        """Takes those groups to `part`, or that share of the way."""
        for (column, owner), values in zip(self._columns(posterior), vars(part).values(), strict=True):
            kept = groups[owner]
            column[kept] = (
                values if share is None else column[kept] + share[owner[kept]] * (values - column[kept])
            )

    def _columns(self, posterior: Posterior) -> Iterator[tuple[Floats, Ints]]:
        """Each, with the group of each of its items."""
        each = np.arange(posterior.groups)
        return zip(
            vars(self).values(), (posterior.group, posterior.entity_group, each, each, each), strict=True
        )


def climb(posterior: Posterior, mode: Mode) -> None:
    """Moves `mode` until each group has converged, or has had all its rounds."""
    _Climb(posterior, mode).finish()


class _Climb:
    def __init__(self, posterior: Posterior, mode: Mode) -> None:
        self._posterior, self._mode, self._entities = posterior, mode, slice(posterior.entities)
        self._owner = np.concatenate([posterior.group, posterior.entity_group, np.arange(posterior.groups)])
        self._anderson = Anderson(self._owner, posterior.groups)
        self._rounds, self._iterations = 0, np.zeros(posterior.groups, np.int64)
        self._change, self._pace = np.zeros(posterior.entities), np.ones(posterior.entities)

    def finish(self) -> None:
        work = self._posterior.work
        while self._rounds < MOST_ROUNDS and (moving := self._moving()).any():
            if work[~moving].sum() > _IDLE_WORK + work[moving].sum():
                rest = self._only(moving)
                rest.finish()
                self._mode.move(self._posterior, moving, rest._mode)
                return
            before = self._coordinates() if self._rounds >= _ACCELERATED_FROM else None
            self._round(moving, is_early=before is None)
            if before is not None:
                self._accelerate(before)
            self._rounds += 1

    def _only(self, groups: Mask) -> "_Climb":
        part = _Climb(self._posterior.only(groups), self._mode.only(self._posterior, groups))
        entities = groups[self._posterior.entity_group]
        part._anderson.resume(self._anderson, groups[self._owner])
        part._rounds, part._iterations = self._rounds, self._iterations[groups]
        part._change, part._pace = self._change[entities], self._pace[entities]
        return part

    def _moving(self) -> Mask:
        return ~self._mode.converged & (self._iterations < _MOST_IN_ALL)

    def _round(self, moving: Mask, *, is_early: bool) -> None:
        posterior, mode, group, groups = self._posterior, self._mode, self._posterior.group, len(moving)
        gradient = mode.gradient(posterior) * moving[group]
        steps, iterations = solve(posterior, gradient[:, None], mode.last_move.clip(0.01, 0.1)[:, None])
        self._iterations += iterations[:, 0]
        step, widest = (posterior.levelled(mode.x + steps[:, 0]) - mode.x) * moving[group], np.ones(groups)
        for part in posterior.parts:
            competitor, move = part.moves(posterior.logit, posterior.design(step))
            widest = np.maximum(widest, maxima(posterior.competitor_group.take(competitor), move, groups))
        # A logistic's curvature changes by at most exp(move), so a step of this length cannot overshoot far.
        mode.x += step * ((1 + np.log(widest)) / widest)[group]
        unrest = self._follow_variances(moving, is_early)
        if posterior.pairs and posterior.tied.any():
            spread = sums(posterior.pair_group, posterior.pairs.spread, groups)
            dispersion = (1 - posterior.tied / (spread + _DECIDED)).clip(_LEAST_DISPERSION)
            mode.dispersion = np.where(moving, dispersion, mode.dispersion)
        precision = np.minimum(posterior.diagonal, _SHARPEST * posterior.prior_diagonal)
        move = np.maximum(maxima(group, abs(step) * np.sqrt(precision), groups), unrest)
        mode.last_move = np.where(
            moving, np.maximum(move, iterations[:, 0] == _MOST_ITERATIONS), mode.last_move
        )

    def _follow_variances(self, moving: Mask, is_early: bool) -> Floats:
        """MacKay's (1992) update of the prior's width by the evidence. Says how far variances still move."""
        posterior, mode, group = self._posterior, self._mode, self._posterior.entity_group
        precision, prior_precision = (
            posterior.diagonal[self._entities],
            posterior.prior_diagonal[self._entities],
        )
        # How far the votes, and not the prior, determine each strength. None determines a component's mean.
        determined = (1 - prior_precision / precision) * (1 - 1 / posterior.component_size)
        squares = sums(group, posterior.innovation(mode.x) ** 2, len(moving))
        fitted = (squares + _EXPECTED_FROM * posterior.expected_variance) / (
            sums(group, determined, len(moving)) + _EXPECTED_FROM
        )
        fitted = np.where(moving, fitted.clip(*_VARIANCE_RANGE), mode.prior_variance)
        variance = 1 / (precision + (mode.prior_variance / fitted - 1)[group] * prior_precision)
        change = (variance - mode.variance) * moving[group]
        if not is_early:
            # Far from the field, an entity's variance and its attenuation can swing each other ever wider.
            self._pace = (self._pace * np.where(change * self._change < 0, 0.6, 1.15)).clip(max=1)
        self._change, mode.prior_variance = change, fitted
        mode.variance += self._pace * change
        unrest: Floats = 0.1 * maxima(group, abs(change) / variance, len(moving))
        return unrest

    def _coordinates(self) -> Floats:
        return np.concatenate([self._mode.x, np.log(self._mode.variance), np.log(self._mode.prior_variance)])

    def _accelerate(self, before: Floats) -> None:
        """The scale, the variances and the width chase each other slowly where votes are few."""
        posterior, mode = self._posterior, self._mode
        scale = np.append(np.sqrt(posterior.diagonal), np.ones(posterior.entities + posterior.groups))
        jump = self._anderson.jump(before, self._coordinates(), scale) * self._moving()[self._owner]
        mode.x += jump[: len(mode.x)]
        factor = np.exp(jump[len(mode.x) :])
        mode.variance *= factor[self._entities]
        mode.prior_variance = (mode.prior_variance * factor[posterior.entities :]).clip(*_VARIANCE_RANGE)


def solve(posterior: Posterior, targets: Floats, tolerance: Floats | float) -> tuple[Floats, Ints]:
    """The Hessian's inverse times each column; and for each group and column, the iterations taken.

    These are conjugate gradients for every group and column in one pass, which SciPy's `cg` cannot do.
    """
    group, nearly_inverse = posterior.group, posterior.preconditioner()
    solution, residual = np.zeros(targets.shape), targets.copy()
    direction = nearly_inverse(residual)
    error = posterior.totals(residual * direction)
    enough = np.maximum(tolerance**2 * error, 1e-16)
    iterations = np.zeros(error.shape, np.int64)
    for _ in range(_MOST_ITERATIONS):
        allow_interruption()
        if not (going := error > enough).any():
            break
        iterations += going
        product = posterior.times(direction)
        length = ratios(error * going, posterior.totals(direction * product)).take(group, axis=0)
        solution += length * direction
        residual -= length * product
        scaled = nearly_inverse(residual)
        error, previous = posterior.totals(residual * scaled), error
        direction = scaled + ratios(error * going, previous).take(group, axis=0) * direction
    return solution, iterations
