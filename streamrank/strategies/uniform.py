"""`random`: the baseline."""

from collections.abc import Sequence

from numpy.random import Generator

from streamrank.strategies.base import Question, Strategy


class Uniform(Strategy):
    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        active = self.evidence.active
        size = min(self.evidence.settings.list_size, len(active))
        return [tuple(active[i] for i in rng.choice(len(active), size, replace=False)) for _ in range(limit)]
