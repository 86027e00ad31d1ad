"""`ailon`: the order that contradicts the fewest fixed answers, from a small share of the pairs.

Ailon 2011, "Active learning ranking from pairwise preferences with almost optimal query complexity".
The proof's constants would read every pair at any practical size, so these are practical ones.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import ceil, log, log2

from streamrank.strategies.ailon import samples
from streamrank.strategies.ailon.orders import Results, cost_share, improve, solve_exactly
from streamrank.strategies.answers import Pair, pair_of
from streamrank.strategies.fixed_answers import FixedAnswers
from streamrank.strategies.script import Script, together

_DEFAULT_EPSILON = 0.1
_TINY = 6
# A block is chaotic once the best order found for it contradicts this share of a uniform sample.
_CHAOTIC = 0.33
_MOST_REFRESHES = 6
_PARTNERS_AT_EPSILON_1 = 0.2


class Ailon(FixedAnswers):
    def script(self, entities: list[int]) -> Script[list[int]]:
        epsilon = self.evidence.settings.epsilon or _DEFAULT_EPSILON
        return _SampleAndRank(entities, epsilon, self.answers.luck).run()


class _SampleAndRank:
    def __init__(self, entities: list[int], epsilon: float, luck: Callable[[int], int]) -> None:
        self._entities, self._luck = entities, {entity: luck(entity) for entity in entities}
        # The paper's ε / log n: the least gain of a move, as a share of its length, and the least scale.
        self._fineness = epsilon / log(max(len(entities), 3))
        # How many partners an entity has on each side at each scale. The paper's is Θ(ε⁻² log² n).
        self._partners = ceil(min(_PARTNERS_AT_EPSILON_1 / epsilon, len(entities)) - 1e-9)
        self._results = Results()

    def run(self) -> Script[list[int]]:
        order = yield from self._quicksort(self._entities)
        order = yield from self._decompose(order)
        # Cuts cannot be crossed from within a block, but the answers at hand may still show a gain.
        return improve(order, self._results, 0)

    def _quicksort(self, block: list[int]) -> Script[list[int]]:
        """Step 1: within a constant factor of the best order."""
        if len(block) < 2:
            return block
        pivot = min(block, key=self._luck.__getitem__)
        others = [entity for entity in block if entity != pivot]
        yield from self._ask([pair_of(pivot, entity) for entity in others])
        sides = [[other for other in others if self._results[other][pivot] == side] for side in (1, -1)]
        above, below = yield from together([self._quicksort(side) for side in sides])
        return [*above, pivot, *below]

    def _decompose(self, block: list[int]) -> Script[list[int]]:
        """Steps 2 and 4: cuts the block until its parts are tiny or chaotic, and finishes those."""
        if len(block) <= _TINY:
            yield from self._ask(list(combinations(sorted(block), 2)))
            return solve_exactly(block, self._results)
        block = yield from self._improve(block)
        sample = samples.uniform(block, self._luck, 1)
        yield from self._ask(sample)
        if cost_share(block, sample, self._results) >= _CHAOTIC:
            yield from self._ask(samples.uniform(block, self._luck, self._partners * ceil(log2(len(block)))))
            return improve(block, self._results, 0)
        third = len(block) // 3
        cut = min(range(third, len(block) - third), key=lambda place: self._luck[block[place]] & 0xFFFFFFFF)
        above, below = yield from together([self._decompose(block[:cut]), self._decompose(block[cut:])])
        return above + below

    def _improve(self, block: list[int]) -> Script[list[int]]:
        """Step 3: makes the moves that the samples favour, and refreshes the samples that went stale."""
        for _ in range(_MOST_REFRESHES):
            least_reach = self._fineness * len(block)
            yield from self._ask(samples.by_scale(block, self._luck, self._partners, least_reach))
            before, block = block, improve(block, self._results, self._fineness)
            if block == before:
                break
        return block

    def _ask(self, pairs: Sequence[Pair]) -> Script[None]:
        if new := [pair for pair in dict.fromkeys(pairs) if pair[1] not in self._results[pair[0]]]:
            for pair, winner in zip(new, (yield new), strict=True):
                self._results.add(winner, sum(pair) - winner)
