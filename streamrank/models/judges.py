"""How far each judge counts."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamrank.arrays import Floats, grouped, ratios, sums
from streamrank.models import contests
from streamrank.models.design import Sides
from streamrank.models.likelihood import attenuation
from streamrank.models.observations import COMPARISON, Observations
from streamrank.models.terms import judges_of, numbered

# Kinds of judge: the share of judges expected to be of that kind, the weight that their votes deserve,
# and their chance of picking the first entity, as base + slope * (an honest judge's chance - 1/2).
_KINDS = np.array(
    [
        (0.80, 1.0, 0.5, 0.99),  # honest
        (0.05, 0.5, 0.5, 0.5),  # careless
        (0.08, 0.0, 0.5, 0.0),  # random
        (0.05, -1.0, 0.5, -0.99),  # contrary
        (0.01, 0.0, 0.98, 0.0),  # always the first
        (0.01, 0.0, 0.02, 0.0),  # always the second
    ]
)


class Trust(NamedTuple):
    """One item an observation, about its judge. Votes without a judge have weight 1."""

    weight: Floats
    # The share of the judge's decided votes that went the way of the others' ratings.
    agreement: Floats


def assess(observations: Observations, weight: Floats, sides: Sides) -> Trust:
    """Scores each judge against the ratings without their own votes, found by one Newton step.

    `weight` is each observation's before any such judgement.
    """
    labels = judges_of(observations)
    judge, boards = numbered(observations.board, labels)
    count, entity, size = len(boards), observations.entity, observations.entities
    cells, cell = grouped(observations.per_side(judge) * size + entity, count * size)
    others = sides.precision[entity] - sums(cell, sides.information, len(cells))[cell]
    variance = 1 / np.maximum(others, 1e-6 * sides.precision[entity])
    logit = sides.logit - sums(cell, sides.score, len(cells))[cell] * variance

    duels = contests.duels(observations)
    of_duel, score, gap = judge[duels.observation], duels.score, logit[duels.first] - logit[duels.second]
    edge = expit(attenuation(variance[duels.first] + variance[duels.second]) * gap) - 0.5
    # A weight does not make one vote many, as evidence of its judge.
    evidence = duels.weight.clip(max=1) * np.minimum(weight, observations.count)[duels.observation]
    # Only a comparison has sides: in a pair out of a list, the first is the winner.
    compared = observations.kind[duels.observation] == COMPARISON
    belief = np.empty((len(_KINDS), count))
    for kind, (share, _, base, slope) in enumerate(_KINDS):
        chance = slope * edge + 0.5 + compared * (base - 0.5)
        likelihood = score * np.log(chance) + (1 - score) * np.log1p(-chance)
        belief[kind] = np.log(share) + sums(of_duel, evidence * likelihood, count)
    belief = np.exp(belief - belief.max(0, initial=-np.inf))
    # Scaled so that a judge of whom nothing is known keeps the full weight.
    deserved = (_KINDS[:, 1, None] * belief).sum(0) / belief.sum(0) / (_KINDS[:, 1] @ _KINDS[:, 0])
    decided = duels.weight * weight[duels.observation] * (score != 0.5)
    agreed = sums(of_duel, decided * (0.5 + np.sign(gap.round(6)) * np.sign(score - 0.5) / 2), count)
    agreement = ratios(agreed, sums(of_duel, decided, count), otherwise=0.5)
    return Trust(np.where(labels == 0, 1, deserved.clip(0, 1)[judge]), agreement[judge])
