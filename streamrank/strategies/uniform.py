"""`random`: the baseline."""

from collections.abc import Sequence

from numpy.random import Generator

from streamrank.strategies.answers import Pair, last_skipped, pair_of, pairs_in
from streamrank.strategies.base import Question, Strategy

_ATTEMPTS = 20


class Uniform(Strategy):
    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        active = self.evidence.askable
        size = min(self.evidence.settings.list_size, len(active))
        return draw(active, size, limit, {*pairs_in(pending), last_skipped(self.evidence.votes)}, rng)


def draw(
    active: Sequence[int], size: int, count: int, avoided: set[Pair | None], rng: Generator
) -> list[Question]:
    """Questions at random. A pair that is avoided, or was drawn before, is drawn again a few times."""
    questions = []
    for _ in range(count):
        for _ in range(_ATTEMPTS):
            question = tuple(active[place] for place in rng.choice(len(active), size, replace=False).tolist())
            if size > 2 or pair_of(*question) not in avoided:
                break
        avoided.add(pair_of(*question[:2]))
        questions.append(question)
    return questions
