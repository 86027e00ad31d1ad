"""How far each judge can be trusted, from how their votes agree with the ratings fitted without them."""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints, grouped, sums
from streamrank.models.design import Design
from streamrank.models.problem import Solution, attenuation, logistic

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


class Judges(NamedTuple):
    """One item a judge. Number 0 in the ledger stands for all the votes without one."""

    numbers: Ints
    weight: Floats
    # The share of their decided votes that went the way of the others' ratings.
    agreement: Floats


def assess(design: Design, solution: Solution, fitted_weight: Floats) -> Judges:
    """`solution` was fitted to the pairs at `fitted_weight`, which includes any earlier judgement."""
    pairs, judge, count = design.pairs, design.judge, len(design.judges)
    lean = design.leans(solution.x)
    gap, variance = _without_own_votes(design, solution, fitted_weight, lean)
    if design.sided is not None:
        # A judge's own lean is no excuse; only the board's is.
        lean[design.sided] = -design.effects(solution.x)[design.positions]
    edge = logistic(attenuation(variance) * (gap + lean)) - 0.5
    evidence = pairs.weight.clip(max=1)
    belief = np.empty((len(_KINDS), count))
    for kind, (share, _, base, slope) in enumerate(_KINDS):
        # Only a comparison has sides: in a pair out of a list, the first is the winner.
        chance = slope * edge + 0.5
        chance[: pairs.comparisons] += base - 0.5
        likelihood = pairs.score * np.log(chance) + (1 - pairs.score) * np.log1p(-chance)
        belief[kind] = np.log(share) + sums(judge, evidence * likelihood, count)
    belief = np.exp(belief - belief.max(0))
    # Scaled so that a judge of whom nothing is known keeps the full weight.
    deserved = (_KINDS[:, 1] @ belief / belief.sum(0) / (_KINDS[:, 1] @ _KINDS[:, 0])).clip(0, 1)
    deserved[design.judges == 0] = 1
    decided = pairs.weight * (pairs.score != 0.5)
    agreed = sums(judge, decided * (0.5 + np.sign(gap.round(6)) * (pairs.score - 0.5)), count)
    total = sums(judge, decided, count)
    return Judges(design.judges, deserved, np.divide(agreed, total, out=np.full(count, 0.5), where=total > 0))


def _without_own_votes(
    design: Design, solution: Solution, weight: Floats, lean: Floats
) -> tuple[Floats, Floats]:
    """Each pair's gap and its variance, after one Newton step that takes its judge's votes out."""
    pairs, x = design.pairs, solution.x
    chance, flattening = pairs.outlook(x, solution.variance, lean)
    pull, firmness = weight * (pairs.score - chance), weight * flattening * chance * (1 - chance)
    entity = np.append(pairs.first, pairs.second)
    pull, firmness = np.append(pull, -pull), np.tile(firmness, 2)
    cells, cell = grouped(
        np.tile(design.judge, 2) * pairs.entities + entity, len(design.judges) * pairs.entities
    )
    others_pull = sums(entity, pull, pairs.entities)[entity] - sums(cell, pull, len(cells))[cell]
    others_firmness = sums(entity, firmness, pairs.entities)[entity] - sums(cell, firmness, len(cells))[cell]
    variance = 1 / (others_firmness.clip(0) + 1 / solution.width2[entity])
    strength = (others_firmness * x[entity] + others_pull) * variance
    half = len(pairs.first)
    return strength[:half] - strength[half:], variance[:half] + variance[half:]
