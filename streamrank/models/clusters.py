"""Votes that err together, because they share a judge, a task or a display position.

Each entity is taken to deviate from its strength in each such cluster. The variance of those deviations is
estimated by moments, and widens the entity's interval as Kish's design effect does. It moves no rating.
"""

from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, grouped, ratios, sums
from streamrank.models.design import Sides
from streamrank.models.observations import Observations
from streamrank.models.posterior import Posterior


class _Cells(NamedTuple):
    """One item for each entity in each cluster."""

    entity: Ints
    information: Floats
    # Summed over the pairs of two different votes: the product of their scores, and of their informations.
    agreement: Floats
    overlap: Floats


def design_effect(posterior: Posterior, observations: Observations, labels: Ints, sides: Sides) -> Floats:
    """The share that clusters add to each entity's variance. Observations labelled 0 are in none."""
    distinct, label = np.unique(labels, return_inverse=True)
    keys = observations.entity * len(distinct) + observations.per_side(label)
    keys, cell = grouped(keys, posterior.entities * len(distinct))
    entity, label = np.divmod(keys, len(distinct))
    # A vote of weight 3 counts as three, which agree with each other.
    count = observations.per_side(observations.count * observations.weight.clip(1))
    is_cluster = (distinct != 0).take(label)
    score, own_scores, information, own_informations = (
        sums(cell, each, len(keys)) * is_cluster
        for each in (sides.score, sides.score**2 / count, sides.information, sides.information**2 / count)
    )
    cells = _Cells(entity, information, score**2 - own_scores, (information**2 - own_informations).clip(0))
    deviation = _deviation(posterior, cells, sides.precision, 1 / (1 + information))
    effect: Floats = deviation * sums(entity, cells.overlap, posterior.entities) / sides.precision
    return effect


def misfit(posterior: Posterior, displayed: Mask, unit: Floats, strength: Floats) -> Floats:
    """The variance to add where an entity's appeal depends on its position.

    `displayed` marks the competitors at a position, and `unit` is their typical weight.
    """
    entity, information = posterior.entity[displayed], posterior.information[displayed]
    score = posterior.score[displayed]
    cells = _Cells(entity, information, score**2 - unit[entity] * information, information**2)
    # Cells that expect under one pick say little, and those that expect hundreds must not say everything.
    weight = information / (1 + information) / (1 + information / 50)
    noise = unit[entity] ** 2 * information * (unit[entity] + 2 * information)
    deviation = _deviation(posterior, cells, posterior.diagonal[: posterior.entities], weight, noise)
    spread = posterior.group_means(strength**2)[posterior.entity_group]
    return deviation * (1 + ratios(strength**2, spread))


def _deviation(
    posterior: Posterior, cells: _Cells, precision: Floats, weight: Floats, noise: Floats | None = None
) -> Floats:
    """The variance of a deviation in each entity's group. Given the cells' `noise`, less its own error."""
    entity, information, agreement, overlap = cells
    group, whole, groups = posterior.entity_group[entity], precision[entity], posterior.groups
    # The fit has taken up part of each deviation: all of it, if the entity is in no other cluster.
    left = (1 - 2 * information / whole + sums(entity, overlap, 0)[entity] / whole**2).clip(0)
    excess = sums(group, weight * (agreement + overlap / whole), groups)
    if noise is not None:
        excess -= np.sqrt(sums(group, (weight * left) ** 2 * noise, groups))
    deviation: Floats = (excess / (sums(group, weight * overlap * left, groups) + 1)).clip(0)
    return deviation[posterior.entity_group]
