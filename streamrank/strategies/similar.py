"""`similar`: compere's other rule. It pairs the entities whose ratings are closest."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from streamrank.models import bradley_terry
from streamrank.models.base import model_of
from streamrank.strategies.answers import Pair, Reader, pair_of, pairs_in
from streamrank.strategies.base import Evidence, Question, Strategy

_NEIGHBOURS = 2
_STALE_SHARE = 0.02


class Similar(Strategy):
    """Among rating neighbours, the closest of the pairs asked least often, so that none repeats for ever."""

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._reader = Reader(evidence.votes, answers=True)
        self._asked: Counter[Pair] = Counter()

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        evidence = self.evidence
        self._asked.update(
            pairs_in(tuple(vote.entities) for vote in self._reader.news() if len(vote.entities) == 2)
        )
        if model_of(evidence.settings) is not bradley_terry:
            ratings = evidence.ratings()
        else:
            ratings = evidence.recent_fit(int(min(evidence.sizes()) * _STALE_SHARE)).strength
        active = rng.permutation(evidence.askable)
        ladder = active[ratings[active].argsort(kind="stable")]
        lower = np.concatenate([ladder[:-step] for step in range(1, _NEIGHBOURS + 1)])
        upper = np.concatenate([ladder[step:] for step in range(1, _NEIGHBOURS + 1)])
        by_gap = np.lexsort((rng.random(len(lower)), ratings[upper] - ratings[lower]))
        is_open = Counter(pairs_in(pending))
        questions: list[Question] = []
        while len(questions) < limit:
            # Scanning stops early once enough pairs are found that were never asked.
            scanned, fresh = [], 0
            for pair in map(pair_of, map(int, lower[by_gap]), map(int, upper[by_gap])):
                scanned.append(pair)
                fresh += pair not in is_open and pair not in self._asked
                if fresh == limit:
                    break
            scanned.sort(key=lambda pair: (is_open[pair], self._asked[pair]))
            del scanned[limit - len(questions) :]
            is_open.update(scanned)
            questions += scanned
        return questions
