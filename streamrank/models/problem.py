"""What the solvers take and give. Strengths are in logits."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from streamrank.arrays import Floats, Ints

POINTS_PER_LOGIT = 400 / math.log(10)
# The prior variance of a strength before any vote, and of an entity that has none.
START_WIDTH2 = 2.0
SIGNS = (1.0, -1.0, 1.0, -1.0)
NO_EFFECTS = np.zeros(0)
# In variances. In simulations, intervals cover best a little above the true half.
_LONGEST_MOVE = 0.65


class Picks(NamedTuple):
    """Picks out of whole lists. A side is an entity at a position, with logit = x[both] + offset."""

    # Where the positions' effects lie in x.
    positions: slice
    # One item a side.
    entity: Ints
    position: Ints
    offset: Floats
    # (picks, sides): 1 for the side that was picked, and for each that was passed over.
    rivals: csr_array
    # One item a pick.
    picked: Ints
    weight: Floats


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
    # See `flattened`.
    is_capped: bool = False
    # Beside the pairs.
    picks: Picks | None = None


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


def flattened(gap: Floats, variance: Floats, is_capped: bool) -> tuple[Floats, Floats]:
    """The logit of the chance of winning under doubt about the gap, and its slope in the gap.

    Attenuation overstates what doubt does to a wide gap, which in truth moves by about half its variance
    at most. An outsider in a list meets many wide gaps at once, so there the move may be capped.
    """
    slope = attenuation(variance)
    if not is_capped:
        return slope * gap, slope
    most, loss = _LONGEST_MOVE * variance + 1e-12, 1 - slope
    reached = np.tanh(loss * gap / most)
    return gap - most * reached, 1 - loss * (1 - reached**2)
