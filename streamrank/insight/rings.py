"""Judges who favour one entity beyond chance, alone or in a ring.

A ring lifts its entity, which then explains the ring's votes. So for each entity, its judges are fitted as
a mixture of fair ones and boosters, together with the strength that the fair ones give it.
"""

from typing import NamedTuple

import numpy as np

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
# The exponential of a larger logit would overflow.
_SUREST = 700
_LEAST_WINS = 4
_MEETINGS_AT_ONCE = 10_000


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
    judges = int(judge.max()) + 1
    cells, cell = grouped(observations.entity[own] * judges + of_duel, size * judges)
    entity, cell_judge = np.divmod(cells, judges)
    is_keen = sums(cell, weight * score, len(cells)) >= _LEAST_WINS
    kept = np.flatnonzero(np.isin(entity, entity[is_keen])[cell])
    kept, chance = kept[cell[kept].argsort()], np.zeros(len(cells))
    gap = logit[own] - logit[other]
    # Each entity is a problem of its own, so they are fitted a cache's worth at a time.
    owner = entity[cell[kept]]
    cuts = np.unique(owner.searchsorted(owner[_MEETINGS_AT_ONCE::_MEETINGS_AT_ONCE]))
    for some in filter(len, np.split(kept, cuts)):
        used, of_meeting = np.unique(cell[some], return_inverse=True)
        of_cell = np.unique(entity[used], return_inverse=True)[1]
        meetings = _Meetings(of_meeting, gap[some], score[some], weight[some], of_cell)
        alone, unexplained = _mixture(meetings, learns=False)
        in_ring, explained = _mixture(meetings, learns=True)
        is_ring = explained - unexplained > _RING_EVIDENCE + np.log(size)
        chance[used] = np.where(is_ring[of_cell], in_ring, alone)
    met = sums(cell, weight, len(cells))
    pairs = sums(cell_judge, met, 0) / 2
    flagged = np.flatnonzero(is_keen & (chance > _SURE))
    return {
        int(cell_judge[each]): Favour(int(entity[each]), float(met[each] / pairs[cell_judge[each]]))
        for each in flagged[met[flagged].argsort()]
    }


def _mixture(meetings: _Meetings, *, learns: bool) -> tuple[Floats, Floats]:
    """Each cell's chance of being a booster's, and each entity's log likelihood, by the EM algorithm."""
    cell, gap, score, weight, entity = meetings
    size, owner = int(entity[-1]) + 1, entity[cell]
    shift, share = np.zeros(size), np.full(size, _SUSPECTED if learns else _RARE)
    is_used = sums(cell, weight, len(entity)) > 0
    judges = sums(entity, is_used * 1.0, size)
    for _ in range(_MOST_STEPS):
        logit = (gap + shift[owner] + _LEANS[:, None]).clip(-_SUREST, _SUREST)
        chance = 1 / (1 + np.exp(-logit))
        each = weight * (np.log(chance) - (1 - score) * logit)
        prior = np.vstack([np.outer(_TASTES, 1 - share), share])
        joint = np.log(prior).take(entity, axis=1) + [sums(cell, row, len(entity)) for row in each]
        kind = np.exp(joint - (most := joint.max(0)))
        total = most + np.log(mass := kind.sum(0))
        kind /= mass
        believed = weight * kind.take(cell, axis=1)
        pull, firmness = (
            sums(owner, (believed * part).sum(0), size) for part in (score - chance, chance * (1 - chance))
        )
        step, before = (pull - shift) / (firmness + 1), share
        shift += step
        if learns:
            share = (sums(entity, kind[-1] * is_used, size) / (judges + 1)).clip(_RARE)
        if max(abs(step).max(), 10 * abs(share - before).max()) < _SETTLED:
            break
    return kind[-1], sums(entity, total, size) - shift**2 / 2
