"""Making an order contradict fewer of the answers at hand."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from operator import itemgetter

from streamrank.strategies.answers import Pair

_MOST_SWEEPS = 12


class Results(defaultdict[int, dict[int, int]]):
    """For each entity and each opponent: 1 if it won, and -1 if it lost."""

    def __init__(self) -> None:
        super().__init__(dict)

    def add(self, winner: int, loser: int) -> None:
        self[winner][loser], self[loser][winner] = 1, -1


def cost_share(order: Sequence[int], pairs: Sequence[Pair], results: Results) -> float:
    place = {entity: index for index, entity in enumerate(order)}
    return sum((place[one] < place[other]) != (results[one][other] == 1) for one, other in pairs) / len(pairs)


def improve(order: Sequence[int], results: Results, least_gain: float) -> list[int]:
    """Moves one entity at a time to where it contradicts the fewest answers.

    A move must gain more than the share `least_gain` of the answers that it crosses: the paper's TestMove.
    """
    order = list(order)
    members = set(order)
    opponents = {
        entity: {other: result for other, result in results[entity].items() if other in members}
        for entity in order
    }
    for _ in range(_MOST_SWEEPS):
        # A moved entity lands between two places, so the others keep theirs until the sweep ends.
        place = {entity: float(index) for index, entity in enumerate(order)}
        moves = sum([_move(entity, opponents[entity], place, least_gain) for entity in order])
        order.sort(key=place.__getitem__)
        if not moves:
            break
    return order


def _move(entity: int, results: dict[int, int], place: dict[int, float], least_gain: float) -> bool:
    line = sorted(results, key=place.__getitem__)
    costs = list(accumulate(map(results.__getitem__, line), initial=0))
    now, least = bisect_left(line, place[entity], key=place.__getitem__), min(costs)
    if costs[now] == least:
        return False
    # Of equally good gaps the middle one is the safest.
    gaps = [gap for gap, cost in enumerate(costs) if cost == least]
    gap = gaps[len(gaps) // 2]
    if costs[now] - least <= least_gain * abs(gap - now):
        return False
    above = place[line[gap - 1]] if gap else place[line[0]] - 1
    below = place[line[gap]] if gap < len(line) else above + 1
    # Off centre, so that two entities rarely land on one spot.
    place[entity] = above + (below - above) * (0.49 + entity % 97 / 4801)
    return True


def solve_exactly(block: Sequence[int], results: Results) -> list[int]:
    """The best order of a few entities, all of whose pairs are answered. A draw keeps the given order."""

    @cache
    def best(rest: tuple[int, ...]) -> tuple[int, list[int]]:
        options = []
        for index, first in enumerate(rest):
            others = rest[:index] + rest[index + 1 :]
            cost, order = best(others)
            options.append((cost + sum(results[first][other] < 0 for other in others), [first, *order]))
        return min(options, key=itemgetter(0), default=(0, []))

    return best(tuple(block))[1]
