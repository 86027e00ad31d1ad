"""Which entities are linked by votes, so that their ratings can be compared."""

from collections.abc import Iterator

import numpy as np

from streamrank.arrays import Floats, Ints
from streamrank.models.likelihood import Pairs
from streamrank.models.observations import PICK, Observations

_LINKS_AT_ONCE = 1 << 18


def links(
    observations: Observations, weight: Floats, pairs: Pairs | None, entity: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Entities that met, or were displayed together. The first links join most, and spare the rest."""
    at_once = max(_LINKS_AT_ONCE, 4 * observations.entities)
    if pairs:
        for part in range(parts := len(pairs) // at_once + 1):
            yield entity.take(pairs.first[part::parts]), entity.take(pairs.second[part::parts])
    listed = (
        (observations.kind == PICK) & (weight > 0) & (observations.decides | ~observations.answers_request)
    )
    if listed.any():
        follows = observations.per_side(listed)
        follows[observations.starts] = False
        for start in range(1, len(follows), at_once):
            sides = np.flatnonzero(follows[start : start + at_once]) + start
            yield observations.entity.take(sides - 1), observations.entity.take(sides)


def components(lowest: Ints, found: Iterator[tuple[Ints, Ints]]) -> Ints:
    """Each label is hooked to the lowest that it is linked to, and chains of hooks are then cut short."""
    lowest = lowest.copy()
    for first, second in found:
        first, second = lowest.take(first), lowest.take(second)
        while len(apart := np.flatnonzero(first != second)):
            first, second = first.take(apart), second.take(apart)
            np.minimum.at(lowest, np.maximum(first, second), np.minimum(first, second))
            while ((further := lowest.take(lowest)) != lowest).any():
                lowest = further
            first, second = lowest.take(first), lowest.take(second)
    return lowest
