"""Users who scan down a list and stop at a click, whom Luce's model does not describe.

For them, appealing results take clicks from those below and never from those above. A score test for that
finds them on boards that are too small for any other misfit to show.
"""

import numpy as np

from streamrank.arrays import Floats, Ints, pieces, ratios, starts_of, sums
from streamrank.models.design import Design
from streamrank.models.likelihood import appeal_of

# In logits. Beyond this an entity stops nearly every user, or none.
_WIDEST = 3.0
# Appeals are whole multiples of this, so that a running sum owes nothing to the lists before.
_GRAIN = 2.0**-24
_HAZARD_SD = 0.4
# For a hazard of 1: an entity's own error, in logits; and that of the scale.
_OWN_ERROR, _SCALE_ERROR = 0.6, 0.75


def stopping_variance(design: Design, weight: Floats, strength: Floats, unit: Floats) -> Floats:
    """The variance to add to each entity's. The errors grow with the hazard of a stop at a typical result.

    `weight` is that of each displayed list, and `unit` that of a typical pick of each entity.
    """
    posterior = design.posterior
    appeal = np.exp(strength.clip(-_WIDEST, _WIDEST))
    grains = (appeal / _GRAIN).astype(np.int64).take(posterior.entity)
    picks, surplus, above, squares, score = _moments(design, weight, appeal_of(posterior.logit), grains)
    # Only what varies for one entity at one position counts. The fit has taken up the rest.
    mean = ratios(above, picks)
    score, information = (
        sums(posterior.competitor_group, each, posterior.groups)[posterior.entity_group]
        for each in (score - mean * surplus, squares - mean * above)
    )
    typical = posterior.group_means(appeal)[posterior.entity_group]
    # The hazard has a normal prior about 0, and its square is taken less its own error.
    information = information / typical**2 + unit / _HAZARD_SD**2
    hazard = np.sqrt(((score.clip(max=0) / typical) ** 2 - unit * information).clip(0)) / information
    variance: Floats = hazard**2 * (_OWN_ERROR**2 + (_SCALE_ERROR * strength) ** 2)
    return variance


def _moments(design: Design, weight: Floats, odds: Floats, grains: Ints) -> Floats:
    """For each competitor: the picks expected, and their surplus; then the appeal above it, summed over the
    first, likewise its square, and summed over the second.
    """
    observations, moments = design.observations, np.zeros((5, len(odds)))
    for piece in pieces(len(observations), 4 * len(observations.entity)):
        sizes = observations.sizes[piece]
        starts, sides = starts_of(sizes), observations.sides_of(piece)
        competitor, picked = (
            design.competitor[sides],
            observations.outcome[sides] * weight[piece].repeat(sizes),
        )
        chance, own = odds.take(competitor), grains.take(competitor)
        chance /= np.add.reduceat(chance, starts).repeat(sizes)
        before = own.cumsum() - own
        above = (before - before.take(starts).repeat(sizes)) * _GRAIN
        above -= np.add.reduceat(chance * above, starts).repeat(sizes)
        expected = chance * np.add.reduceat(picked, starts).repeat(sizes)
        surplus, weighted = picked - expected, expected * above
        for total, each in zip(
            moments, (expected, surplus, weighted, weighted * above, surplus * above), strict=True
        ):
            np.add.at(total, competitor, each)
    return moments
