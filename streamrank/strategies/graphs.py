"""Directed graphs as lists of edges, each from the better entity to the worse."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array

# The better entity, then the worse.
Edge = tuple[int, int]


def on_cycles(edges: Sequence[Edge]) -> set[Edge]:
    if len(edges) < 2:
        return set()
    # It is slow to import, and few boards need it.
    from scipy.sparse.csgraph import connected_components

    ends = np.array(edges).T
    graph = coo_array((np.ones(len(edges), bool), tuple(ends)), shape=(ends.max() + 1,) * 2)
    component = connected_components(graph, connection="strong")[1]
    return {edges[index] for index in np.flatnonzero(component[ends[0]] == component[ends[1]]).tolist()}


def successors(edges: Iterable[Edge]) -> defaultdict[int, list[int]]:
    following: defaultdict[int, list[int]] = defaultdict(list)
    for better, worse in edges:
        following[better].append(worse)
    return following


def path(following: defaultdict[int, list[int]], start: int, end: int) -> list[int]:
    """A shortest one, or nothing."""
    came_from, queue = {start: start}, [start]
    for entity in queue:
        if entity == end:
            found = [end]
            while found[-1] != start:
                found.append(came_from[found[-1]])
            return found[::-1]
        for worse in following[entity]:
            if worse not in came_from:
                came_from[worse] = entity
                queue.append(worse)
    return []


def respecting(order: Sequence[int], edges: Iterable[Edge]) -> list[int]:
    """`order`, with entities moved up just as far as the edges demand. The edges hold no cycle."""
    place = {entity: index for index, entity in enumerate(order)}
    above = successors((worse, better) for better, worse in edges)
    placed: dict[int, None] = {}
    stack = list(order)[::-1]
    while stack:
        if waiting := [better for better in above.pop(stack[-1], ()) if better not in placed]:
            stack += sorted(waiting, key=place.__getitem__, reverse=True)
        else:
            placed[stack.pop()] = None
    return list(placed)
