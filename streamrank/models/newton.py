"""The Bradley-Terry iteration, over any number of independent groups of one size.

Each step is a Newton step on strengths whose gaps are flattened by their own doubt, then an update of
the prior's width from the evidence. The start is fixed, so the result depends on the votes alone.
"""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, pieces, sums
from streamrank.models.luce import Luce
from streamrank.models.problem import SIGNS, START_WIDTH2, Problem, flattened, logistic

_MAX_STEPS = 25
_LONGEST_STEP = 2.0
# Far from the field, an entity's doubt and its flattening can swing each other ever wider.
_DAMPED_FROM, _DAMPED_PACE = 8, 0.5
_WIDTH2_RANGE = (0.25**2, 6.0**2)
# A group stops once no strength moves by more than this share of its standard deviation.
_SETTLED = 0.003
_DROPPED_AT = 0.7


class Stack(NamedTuple):
    """Slots index the flattened (groups, size) array of parameters."""

    slots: tuple[Ints, ...]
    wins: Floats
    total: Floats
    offset: Floats | None
    # (groups, size): the prior precision of an effect, and 0 for an entity.
    effects: Floats
    component: Ints
    component_size: Ints
    is_capped: bool
    # Only in a stack of one group.
    luce: Luce | None = None


_Paired = TypeVar("_Paired", Problem, Stack)


def with_pairs(whole: _Paired, kept: Mask) -> _Paired:
    """The same, with only some of its pairs."""
    slots = tuple(slot[kept] for slot in whole.slots)
    offset = None if whole.offset is None else whole.offset[kept]
    return whole._replace(slots=slots, wins=whole.wins[kept], total=whole.total[kept], offset=offset)


class Curvature(Protocol):
    """The Hessian of a stack, and as much of its inverse as its size allows."""

    def follow(self, stack: Stack) -> None:
        """Takes the stack's pairs, which may be fewer than before."""

    def solve(self, pairs: Floats, diagonal: Floats, gradient: Floats, moving: Mask) -> tuple[Floats, Floats]:
        """The Newton step and the variances, given each pair's curvature and the Hessian's diagonal."""

    def gap_variance(self, piece: slice) -> Floats:
        """Of the gap between each pair's entities, as of the last `solve`."""

    def centred_variance(self) -> Floats:
        """Of each parameter less its component's mean, as of the last `solve`."""


def iterate(stack: Stack, curvature: Curvature) -> tuple[Floats, Floats, Floats]:
    """The parameters, their variances and their prior variances, each shaped (groups, size)."""
    is_entity = stack.effects == 0
    x, variance = np.zeros((2, *is_entity.shape))
    doubt = np.zeros(x.shape[1])
    width2 = np.full((len(x), 1), START_WIDTH2)
    moving, carried = np.ones(len(x), bool), len(x)
    residual, pairs, doubts = np.zeros((3, len(stack.wins)))
    for step_number in range(_MAX_STEPS):
        pace = 1.0 if step_number < _DAMPED_FROM else _DAMPED_PACE
        for piece in pieces(len(pairs)):
            if step_number:
                doubts[piece] += pace * (curvature.gap_variance(piece) - doubts[piece])
            logits, flattening = flattened(_logits(stack, x.ravel(), piece), doubts[piece], stack.is_capped)
            chance = logistic(logits)
            expected = stack.total[piece] * chance
            residual[piece] = stack.wins[piece] - expected
            pairs[piece] = expected * (1 - chance) * flattening
        prior = is_entity / width2 + stack.effects
        gradient, diagonal = -prior * x, prior.copy()
        for sign, slot in zip(SIGNS, stack.slots, strict=False):
            gradient += sign * sums(slot, residual, x.size).reshape(x.shape)
            diagonal += sums(slot, pairs, x.size).reshape(x.shape)
        if stack.luce:
            doubt += pace * (variance[0] - doubt)
            stack.luce.move_to(x[0], doubt)
            gradient += stack.luce.gradient.T
            diagonal += stack.luce.diagonal.T
        # The slight excess keeps the Hessian invertible under huge weights.
        step, variance = curvature.solve(pairs, diagonal * (1 + 1e-13), gradient, moving)
        step *= moving[:, None] * _LONGEST_STEP / abs(step).max(1, keepdims=True, initial=_LONGEST_STEP)
        x += step
        determined = (is_entity * (1 - variance / width2)).sum(1, keepdims=True)
        fitted = ((is_entity * x * x).sum(1, keepdims=True) + START_WIDTH2) / (determined + 1)
        width2 = np.where(moving[:, None], fitted.clip(*_WIDTH2_RANGE), width2)
        if step_number:
            moving &= (step * step * diagonal).max(1) > _SETTLED**2
        if not moving.any():
            break
        # The slowest groups take twice the steps of most, and need not drag the others' pairs along.
        if moving.sum() < _DROPPED_AT * carried:
            kept, carried = moving[stack.slots[0] // x.shape[1]], int(moving.sum())
            stack, doubts, residual, pairs = (
                with_pairs(stack, kept),
                doubts[kept],
                residual[kept],
                pairs[kept],
            )
            curvature.follow(stack)
    return x, curvature.centred_variance(), 1 / (is_entity / width2 + stack.effects)


def _logits(stack: Stack, x: Floats, piece: slice) -> Floats:
    logits = x.take(stack.slots[0][piece]) - x.take(stack.slots[1][piece])
    if stack.offset is not None:
        logits += stack.offset[piece] + x.take(stack.slots[2][piece]) - x.take(stack.slots[3][piece])
    return logits
