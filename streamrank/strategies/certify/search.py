"""A working order. It needs no guarantee: it only says which pairs are worth proving."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamrank.arrays import Floats
from streamrank.strategies import graphs
from streamrank.strategies.certify.prover import Prover
from streamrank.strategies.graphs import Edge

_MOST_ODDS = 40.0


class Search:
    def __init__(self, prover: Prover, order: list[int], entities: int) -> None:
        self._prover = prover
        self.order = np.array(order)
        # Entities outside the order are parked in a place past its end.
        self.place = np.full(entities, len(order) + 1)
        self.place[self.order] = np.arange(len(order))
        # The log odds that an entity belongs above each of its opponents.
        self.odds: defaultdict[int, dict[int, float]] = defaultdict(dict)
        prover.changed.update(prover.wins)

    def catch_up(self) -> None:
        for one, other in self._prover.changed:
            if max(self.place[one], self.place[other]) < len(self.order):
                odds = max(-_MOST_ODDS, min(self._odds_of(one, other), _MOST_ODDS))
                self.odds[one][other], self.odds[other][one] = odds, -odds
        self._prover.changed.clear()

    def is_firm(self, better: int, worse: int) -> bool:
        return (better, worse) in self._prover.enough.staked and self.odds[better].get(worse, 0) > 2

    def resettle(self, entity: int) -> tuple[Floats, int]:
        """Moves the entity to the median of its posterior, given the order of the others.

        Returns the chance that it lies above each of the others, in their order, and its new place.
        """
        odds, old, size = self.odds[entity], int(self.place[entity]), len(self.order)
        places = self.place.take(np.fromiter(odds, np.int64, len(odds)))
        steps = np.zeros(size)
        steps[places + (places < old)] = np.fromiter(odds.values(), float, len(odds))
        surprise = steps.cumsum()
        above = np.exp(surprise.min() - surprise).cumsum()
        total = above[-1]
        new = int(above.searchsorted(total / 2))
        if new != old:
            low, high = min(old, new), max(old, new) + 1
            moved = self.order[low:high]
            if new < old:
                moved[1:] = moved[:-1]
            else:
                moved[:-1] = moved[1:]
            self.order[new] = entity
            self.place[moved] = np.arange(low, high)
        return above[:-1] / total, new

    def contradicted(self) -> list[Edge]:
        """The pairs whose own answers say that the order has them the wrong way round."""
        place = self.place.tolist()
        return [
            (better, worse)
            for better, odds in self.odds.items()
            for worse, odd in odds.items()
            if odd > 0 and place[better] > place[worse]
        ]

    def respect(self, edges: Sequence[Edge]) -> None:
        """Single moves cannot carry a firmly linked run of entities past another. This can."""
        size, place = len(self.order), self.place.tolist()
        if all(place[better] < place[worse] < size for better, worse in edges):
            return
        looped = graphs.on_cycles(edges)
        parked = {entity for edge in edges for entity in edge if place[entity] > size}
        line = graphs.respecting([*self.order.tolist(), *parked], [e for e in edges if e not in looped])
        self.order = np.array([entity for entity in line if entity not in parked])
        self.place[self.order] = np.arange(size)

    def _odds_of(self, one: int, other: int) -> float:
        """Within a tolerance either way round will do, so the first hypothesis holds while it is likely."""
        prover, hypotheses = self._prover, self._prover.enough
        if hypotheses is not prover.strict:
            staked = [
                hypotheses.staked[edge] for edge in ((one, other), (other, one)) if edge in hypotheses.staked
            ]
            for hypothesis in sorted(
                staked, key=lambda hypothesis: (not hypothesis.proven, hypothesis.serial)
            ):
                odds = prover.odds(hypotheses, *hypothesis.edge)
                if odds > prover.line / 2 and prover.odds(prover.strict, *hypothesis.edge) > -2:
                    return odds if hypothesis.edge[0] == one else -odds
        wins, losses = prover.of(one, other)
        return prover.worth * (wins - losses)
