"""How good an order is when every pair has a fixed answer, judged with all the answers in hand."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from streamrank.arrays import Ints
from streamrank.simulation.judges import Stubborn


def cost_ratio(order: Sequence[str], judges: Stubborn) -> float:
    """The answers that `order` contradicts, over the fewest that local search finds from it or the truth."""
    beats = np.zeros((len(order), len(order)), np.int8)
    for (one, first), (other, second) in combinations(enumerate(order), 2):
        beats[(one, other) if judges.chance(first, second) else (other, one)] = 1
    place = {name: index for index, name in enumerate(order)}
    given, planted = list(range(len(order))), [place[name] for name in judges.truth]
    best, cost = min(_cost(beats, _polished(beats, start)) for start in (given, planted)), _cost(beats, given)
    return cost / best if best else np.inf if cost else 1.0


def _cost(beats: Ints, order: list[int]) -> int:
    return int(np.tril(beats[np.ix_(order, order)]).sum())


def _polished(beats: Ints, start: list[int]) -> list[int]:
    """Moves single entities until no move helps."""
    order, margin, moved = list(start), beats - beats.T, True
    while moved:
        moved = False
        for entity in start:
            now = order.index(entity)
            del order[now]
            costs = np.append(0, margin[entity, order].cumsum())
            best = int(costs.argmin()) if costs.min() < costs[now] else now
            order.insert(best, entity)
            moved |= best != now
    return order
