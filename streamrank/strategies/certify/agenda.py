"""Which pairs to ask: first to find the order, then to prove the pairs on which it rests."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from streamrank.strategies.answers import Pair, pair_of
from streamrank.strategies.certify.conclusions import Conclusions
from streamrank.strategies.certify.hypotheses import Hypotheses
from streamrank.strategies.certify.prover import Prover
from streamrank.strategies.certify.search import Search
from streamrank.strategies.graphs import Edge
from streamrank.strategies.scope import Scope

_VISITS = 300
# An entity is lost while it is this likely to be on the other side of some other.
_LOST = 0.01
# Nobody waits for a pair that has had this many times the answers of the one that waits.
_PATIENCE = 3
_SPOT_CHECKS, _SPOT_LEAD, _SPOT_ANSWERS = 30, 3, 20
_SEARCH_COPIES = 3
# A hypothesis may await this share of the wins in a row that would prove it.
_AWAITED_SHARE = 0.5


class Need(NamedTuple):
    pair: Pair
    # How many answers can be awaited at once with little waste.
    copies: int


class Agenda:
    def __init__(self, prover: Prover, search: Search, top_k: int | None, scope: Scope | None) -> None:
        self._scope = scope
        self._prover, self.search, self._top_k = prover, search, top_k
        self._unvisited: list[int] = []
        self._lost: dict[int, Need] = {}

    def needs(self, conclusions: Conclusions, rng: Generator) -> list[Need]:
        search, answers = self.search, self._prover.answers
        search.catch_up()
        self._visit(rng)
        needs = list(self._lost.values())
        firm = [edge for edge in self._prover.enough.staked if search.is_firm(*edge)]
        search.respect(firm)
        search.respect(conclusions.edges)
        # Proving waits until the order stands still: a hypothesis staked in vain makes later ones dearer.
        patience = min((answers(*need.pair) for need in needs), default=math.inf) / _PATIENCE
        if patience > 1:
            proofs = [*self._proofs(list(self._links(conclusions))), *self._spot_checks()]
            needs += [need for need in proofs if answers(*need.pair) < patience]
        if not self._lost or len(firm) * 2 > len(search.order):
            needs += self._suspects()
        return [need for need in needs if self._scope.allows(need.pair)] if self._scope else needs

    def _spot_checks(self) -> Iterator[Need]:
        """Neighbours alone never show a cycle, so a few pairs further apart are asked too."""
        order = self.search.order[:_SPOT_CHECKS].tolist() if self._top_k is None else []
        apart = (edge for step in range(2, len(order)) for edge in zip(order, order[step:], strict=False))
        for edge in islice(apart, _SPOT_CHECKS):
            wins, losses = self._prover.of(*edge)
            if wins - losses < _SPOT_LEAD and wins + losses < _SPOT_ANSWERS:
                yield Need(pair_of(*edge), _SPOT_LEAD - wins + losses)

    def _suspects(self) -> Iterator[Need]:
        """Pairs that speak against the order are followed up: they show a misplaced entity, or a cycle."""
        for edge in self.search.contradicted():
            if self._prover.suggests(*edge):
                yield Need(pair_of(*edge), 1)

    def _visit(self, rng: Generator) -> None:
        """Resettles each entity, or on a large board the next few hundred."""
        search = self.search
        if not self._unvisited:
            self._unvisited = rng.permutation(search.order).tolist()
        visited, self._unvisited = self._unvisited[-_VISITS:], self._unvisited[:-_VISITS]
        for entity in visited:
            self._lost.pop(entity, None)
            if self._is_pinned(entity):
                continue
            above, place = search.resettle(entity)
            # The entity is asked against the one that best halves its posterior, among those that matter.
            low, high = (0, len(above)) if self._top_k is None else (max(self._top_k - 2, 0), self._top_k)
            if self._scope:
                above = above * [
                    self._scope.allows((entity, e)) for e in search.order.tolist() if e != entity
                ]
            split = low + int(np.abs(above[low:high] - 0.5).argmin())
            doubt = min(above[split], 1 - above[split])
            rival = int(search.order[split + (split >= place)])
            if doubt > _LOST and not (search.is_firm(entity, rival) or search.is_firm(rival, entity)):
                self._lost[entity] = Need(pair_of(entity, rival), _SEARCH_COPIES)

    def _is_pinned(self, entity: int) -> bool:
        search, place = self.search, int(self.search.place[entity])
        around = search.order[max(place - 1, 0) : place + 2].tolist()
        return all(search.is_firm(*edge) for edge in pairwise(around))

    def _links(self, conclusions: Conclusions) -> Iterator[tuple[Hypotheses, Edge]]:
        """The unproven hypotheses that would settle the working order."""
        prover, order = self._prover, self.search.order.tolist()
        if self._top_k is None:
            yield from ((prover.enough, edge) for edge in pairwise(order) if not conclusions.covers(*edge))
            return
        # The last member is a hub: it lies below the other members, and above all the rest.
        hub, rest = order[self._top_k - 1], order[self._top_k :]
        loose = [y for y in order[: self._top_k - 1] if not conclusions.covers(y, hub, strictly=True)]
        yield from ((prover.strict, (member, hub)) for member in loose)
        tried = {member: prover.answers(member, hub) for member in reversed(loose)}
        for other in rest:
            if not conclusions.covers(hub, other):
                yield prover.enough, (hub, other)
            # A member that is too close to the hub must beat the rest itself.
            slow = _PATIENCE * prover.answers(hub, other)
            for member, answers in tried.items():
                if answers > slow + prover.answers(member, other) and not conclusions.covers(member, other):
                    yield prover.enough, (member, other)
                    break

    def _proofs(self, links: list[tuple[Hypotheses, Edge]]) -> Iterator[Need]:
        """A hypothesis rests once it has the price that it will be asked when the other links are proven."""
        for hypotheses in dict.fromkeys(kind for kind, _ in links):
            # Only in a cycle can a link be proven the other way round.
            edges = {
                edge for kind, edge in links if kind is hypotheses and not self._prover.proves(*edge[::-1])
            }
            for edge in edges - hypotheses.staked.keys():
                yield Need(pair_of(*edge), _SEARCH_COPIES)
            ready = [
                c.bets for c in hypotheses.unproven if c.edge in edges and c.peak >= hypotheses.lowest_price
            ]
            slow = _PATIENCE * median(ready) if ready else math.inf
            in_vain = 0
            for hypothesis in hypotheses.unproven:
                if hypothesis.edge in edges and hypothesis.peak < (price := hypotheses.price(in_vain)):
                    wins, losses = self._prover.of(*hypothesis.edge)
                    step = math.log((wins + 1) / (wins + losses + 2) / hypotheses.bar)
                    short = math.log(price / max(float(hypothesis.purse.sum()), 1e-9))
                    copies = 1 + int(_AWAITED_SHARE * short / max(step, 0.05))
                    yield Need(pair_of(*hypothesis.edge), copies)
                in_vain += hypothesis.edge not in edges or hypothesis.bets > slow
