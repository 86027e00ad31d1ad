"""Judges who favour one entity beyond chance, alone or in a ring.

A ring lifts its entity, which then explains the ring's votes. So for each entity, its judges are fitted as
a mixture of fair ones and boosters, together with the strength that the fair ones give it.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from streamrank.arrays import Floats, Ints, grouped, sums
from streamrank.models import contests
from streamrank.models.observations import Observations

# What each kind of judge adds to the entity, in logits: three fair ones of differing taste, and a booster.
_LEANS, _TASTES = np.array([-0.7, 0.0, 0.7, 3.5]), np.array([1, 4, 1]) / 6
# The share of boosters that is expected, and the one from which the search for a ring starts.
_RARE, _SUSPECTED = 0.002, 0.15
# The fit stops once no shift moves by this many logits, and no share by a tenth of that.
_MOST_STEPS, _SETTLED = 25, 0.02
# A ring must gain this much in log likelihood, beyond the log of the number of entities.
_RING_EVIDENCE = 2.0
_SURE = 0.9
_LEAST_WINS = 4


class Favour(NamedTuple):
    entity: int
    # The share of the judge's pairs that have the entity.
    share: float


class _Meetings(NamedTuple):
    """Each pair of a vote twice, once from either side. A cell is one judge's meetings of one entity."""

    cell: Ints
    gap: Floats
    score: Floats
    weight: Floats
    # One item a cell.
    entity: Ints


def favours(observations: Observations, judge: Ints, weight: Floats, logit: Floats) -> dict[int, Favour]:
    """By judge. `judge` numbers the observations' judges, and `logit` is each side's in the board's fit."""
    duels, size = contests.duels(observations), observations.entities
    own, other = np.append(duels.first, duels.second), np.append(duels.second, duels.first)
    score, of_duel = np.append(duels.score, 1 - duels.score), np.tile(judge[duels.observation], 2)
    weight = np.tile((duels.weight * weight[duels.observation]).clip(max=1), 2)
    cells, cell = grouped(of_duel * size + observations.entity[own], (int(judge.max()) + 1) * size)
    cell_judge, entity = np.divmod(cells, size)
    is_keen = sums(cell, weight * score, len(cells)) >= _LEAST_WINS
    kept = np.isin(entity, entity[is_keen])[cell]
    meetings = _Meetings(cell[kept], (logit[own] - logit[other])[kept], score[kept], weight[kept], entity)

    alone, unexplained = _mixture(meetings, size, learns=False)
    in_ring, explained = _mixture(meetings, size, learns=True)
    chance = np.where((explained - unexplained > _RING_EVIDENCE + np.log(size))[entity], in_ring, alone)
    met = sums(cell, weight, len(cells))
    pairs = sums(cell_judge, met, 0) / 2
    flagged = np.flatnonzero(is_keen & (chance > _SURE))
    return {
        int(cell_judge[each]): Favour(int(entity[each]), float(met[each] / pairs[cell_judge[each]]))
        for each in flagged[met[flagged].argsort()]
    }


def _mixture(meetings: _Meetings, size: int, *, learns: bool) -> tuple[Floats, Floats]:
    """Each cell's chance of being a booster's, and each entity's log likelihood, by the EM algorithm."""
    cell, gap, score, weight, entity = meetings
    shift, share = np.zeros(size), np.full(size, _SUSPECTED if learns else _RARE)
    is_used = sums(cell, weight, len(entity)) > 0
    judges = sums(entity, is_used * 1.0, size)
    for _ in range(_MOST_STEPS):
        logit = gap + shift[entity[cell]] + _LEANS[:, None]
        each = weight * (log_expit(logit) - (1 - score) * logit)
        prior = np.vstack([np.outer(_TASTES, 1 - share), share])
        joint = np.log(prior)[:, entity] + [sums(cell, row, len(entity)) for row in each]
        total = logsumexp(joint, axis=0)
        kind, chance = np.exp(joint - total), expit(logit)
        believed = weight * kind[:, cell]
        pull, firmness = (
            sums(entity[cell], (believed * part).sum(0), size)
            for part in (score - chance, chance * (1 - chance))
        )
        step, before = (pull - shift) / (firmness + 1), share
        shift += step
        if learns:
            share = (sums(entity, kind[-1] * is_used, size) / (judges + 1)).clip(_RARE)
        if max(abs(step).max(), 10 * abs(share - before).max()) < _SETTLED:
            break
    return kind[-1], sums(entity, total, size) - shift**2 / 2
