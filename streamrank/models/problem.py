"""What the solvers take and give. Strengths are in logits."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamrank.votes.arrays import Floats, Ints

POINTS_PER_LOGIT = 400 / math.log(10)
# The prior variance of a strength before any vote, and of an entity that has none.
START_WIDTH2 = 2.0
SIGNS = (1.0, -1.0, 1.0, -1.0)
NO_EFFECTS = np.zeros(0)


class Problem(NamedTuple):
    """Weighted pairs with logit = x[slot 0] - x[slot 1] (+ x[slot 2] - x[slot 3]) + offset.

    x holds the entities' strengths, then any effects, such as of position or side.
    """

    entities: int
    slots: tuple[Ints, ...]
    wins: Floats
    total: Floats
    offset: Floats | None = None
    # The prior precision of each effect.
    effects: Floats = NO_EFFECTS


class Solution(NamedTuple):
    """One item for each entity, then for each effect."""

    x: Floats
    # Relative to the mean of the component; for an entity alone in its own, the prior's.
    variance: Floats
    # The prior variance that was fitted, or that an effect was given.
    width2: Floats
    # The lowest-numbered member, so that a label outlasts changes to other components.
    component: Ints
    component_size: Ints


def logistic(logits: Floats) -> Floats:
    chances: Floats = expit(logits)
    return chances


def attenuation(variance: Floats) -> Floats:
    """How far doubt about a gap flattens the chance of winning."""
    return 1 / np.sqrt(1 + math.pi / 8 * variance)
