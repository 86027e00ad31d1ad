"""What follows from the proven hypotheses, and from nothing else."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from streamrank.strategies import graphs
from streamrank.strategies.graphs import Edge


class Conclusions:
    """Strict edges chain, even through retired entities. A path may hold one tolerant edge, and no more."""

    def __init__(self, strict: Sequence[Edge], tolerant: Sequence[Edge], active: list[int]) -> None:
        self._active, is_active = active, set(active)
        self.proven = [edge for edge in strict if is_active.issuperset(edge)]
        self.cycle: list[int] = []
        if graphs.on_cycles(strict):
            # Retiring an entity of a cycle breaks it.
            looped = graphs.on_cycles(self.proven)
            strict = [edge for edge in self.proven if edge not in looped]
            if looped:
                better, worse = min(looped)
                self.cycle = graphs.path(graphs.successors(sorted(looped)), worse, better)
        tolerant = _without_cycles(strict, [edge for edge in tolerant if is_active.issuperset(edge)])
        self.edges = [*strict, *tolerant]
        # A line that respects every edge, and for each entity the others below it, as bits.
        self._line = graphs.respecting(sorted({entity for edge in self.edges for entity in edge}), self.edges)
        self._bit = {entity: place for place, entity in enumerate(reversed(self._line))}
        self._below: defaultdict[int, int] = defaultdict(int)
        self._nearly_below: defaultdict[int, int] = defaultdict(int)
        beats, nearly_beats = graphs.successors(strict), graphs.successors(tolerant)
        for entity in reversed(self._line):
            for worse in beats[entity]:
                self._below[entity] |= self._below[worse] | 1 << self._bit[worse]
                self._nearly_below[entity] |= self._nearly_below[worse] | 1 << self._bit[worse]
            for worse in nearly_beats[entity]:
                self._nearly_below[entity] |= self._below[worse] | 1 << self._bit[worse]

    def covers(self, better: int, worse: int, *, strictly: bool = False) -> bool:
        below = self._below if strictly else self._nearly_below
        return worse in self._bit and bool(below[better] >> self._bit[worse] & 1)

    def leaders(self, top_k: int | None) -> list[int] | None:
        """The whole order, or the members of the top k, once that is proven."""
        is_active = set(self._active)
        line = [entity for entity in self._line if entity in is_active]
        if self.cycle or len(line) < max(len(is_active), 2):
            return None
        if top_k is None:
            return line if all(self.covers(*edge) for edge in pairwise(line)) else None
        rest = sum(1 << self._bit[entity] for entity in line[top_k:])
        members = line[:top_k]
        return members if all(self._nearly_below[member] & rest == rest for member in members) else None


def _without_cycles(strict: Sequence[Edge], tolerant: list[Edge]) -> list[Edge]:
    """Near-equal entities may all be within tolerance of each other. The edges proven first then stand."""
    looped = graphs.on_cycles([*strict, *tolerant]) if tolerant else set()
    following = graphs.successors(edge for edge in strict if edge in looped)
    kept = []
    for better, worse in tolerant:
        if (better, worse) in looped:
            if graphs.path(following, worse, better):
                continue
            following[better].append(worse)
        kept.append((better, worse))
    return kept
