"""`ailon`: the order that contradicts the fewest fixed answers, from a small share of the pairs.

Ailon 2011, "Active learning ranking from pairwise preferences with almost optimal query complexity".
The proof's constants would read every pair at any practical size, so these are practical ones.
"""

from collections.abc import Callable, Iterable
from itertools import combinations, islice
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
# Quicksort with random pivots goes about this many times log2(n) deep.
_USUAL_DEPTH = 3
_PAIRS_A_ROUND = 50_000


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

    def _quicksort(self, entities: list[int]) -> Script[list[int]]:
        """Step 1: within a constant factor of the best order. It splits all blocks of one depth at once."""
        blocks, depth = [entities], 0
        while len(blocks) < len(entities):
            pivots = [self._pivot(block, depth) for block in blocks]
            yield from self._ask(
                pair_of(pivot, other)
                for pivot, block in zip(pivots, blocks, strict=True)
                for other in block
                if other != pivot
            )
            blocks = [
                part for each in zip(blocks, pivots, strict=True) for part in self._split(*each) if part
            ]
            depth += 1
        return [entity for (entity,) in blocks]

    def _pivot(self, block: list[int], depth: int) -> int:
        """The luckiest entity also wins its ties, and so splits tied ones badly: deep blocks draw afresh."""
        if depth < _USUAL_DEPTH * len(self._entities).bit_length():
            return min(block, key=self._luck.__getitem__)
        return min(block, key=lambda entity: samples.stirred(self._luck[entity], depth))

    def _split(self, block: list[int], pivot: int) -> list[list[int]]:
        results = self._results[pivot]
        above, below = ([other for other in block if results.get(other) == side] for side in (-1, 1))
        return [above, [pivot], below]

    def _decompose(self, block: list[int]) -> Script[list[int]]:
        """Steps 2 and 4: cuts the block until its parts are tiny or chaotic, and finishes those."""
        if len(block) <= _TINY:
            yield from self._ask(combinations(sorted(block), 2))
            return solve_exactly(block, self._results)
        block = yield from self._improve(block)
        sample = list(samples.uniform(block, self._luck, 1))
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

    def _ask(self, pairs: Iterable[Pair]) -> Script[None]:
        """In rounds, so that a sample takes memory only as it is answered."""
        unknown = (pair for pair in pairs if pair[1] not in self._results[pair[0]])
        while new := list(dict.fromkeys(islice(unknown, _PAIRS_A_ROUND))):
            for pair, winner in zip(new, (yield new), strict=True):
                self._results.add(winner, sum(pair) - winner)
