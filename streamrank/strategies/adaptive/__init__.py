"""`adaptive`: the questions whose answers would remove the most doubt about the order, or about the top k."""

from collections import deque
from collections.abc import Sequence
from math import comb
from operator import gt

from numpy.random import Generator

from streamrank.messages import kinds
from streamrank.strategies.adaptive.large import LargeBelief
from streamrank.strategies.adaptive.small import SmallBelief
from streamrank.strategies.answers import LONGEST_LIST, SKIPS, Pair, Reader, pair_of, pairs_in
from streamrank.strategies.base import Evidence, Question, Strategy
from streamrank.strategies.uniform import draw

_MOST_WITH_COVARIANCE = 200
# Questions drawn at random tie the far ends of the scale together, which keeps the intervals honest.
_RANDOM_SHARE = 0.05
_RANDOM_FROM = 8
# A belief follows new votes cheaply, and starts again from a full fit once the board has grown by this share.
_REFIT_AFTER = 0.15
_RECENT_SKIPS = 200


class Adaptive(Strategy):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._belief: SmallBelief | LargeBelief | None = None
        self._stale_at: list[int] = []
        self._entities = 0
        self._skips: deque[Pair] = deque(maxlen=_RECENT_SKIPS)
        self._skip_reader, self._followed = Reader(evidence.votes, SKIPS), 0

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        active, scope = self.evidence.askable, self.evidence.scope
        size = min(self.evidence.settings.list_size, len(active))
        self._skips += [pair_of(*vote.entities) for vote in self._skip_reader.news()]
        # A skipped pair counts as still open, or an entity that nobody can judge would draw every question.
        skips = list(self._skips)[-comb(len(active), 2) :]
        explores = len(active) >= _RANDOM_FROM and not (scope and scope.focus)
        at_random = int(rng.binomial(limit, _RANDOM_SHARE)) if explores else 0
        questions = draw(active, size, at_random, {*pairs_in([*pending, *skips])}, rng) if at_random else []
        if limit > at_random:
            questions += self._current().best([*skips, *pending, *questions], limit - at_random, size, rng)
        return questions

    def _current(self) -> SmallBelief | LargeBelief:
        events, entities = len(self.evidence.votes), len(self.evidence.names)
        lists, self._followed = self.evidence.votes.since(self._followed, kinds.LISTS), events
        sizes = self.evidence.sizes()
        is_stale = self._belief is None or any(map(gt, sizes, self._stale_at)) or entities != self._entities
        if self._belief is None or is_stale or any(len(vote.entities) > LONGEST_LIST for vote in lists):
            kind = SmallBelief if entities <= _MOST_WITH_COVARIANCE else LargeBelief
            self._belief = kind(self.evidence, int(min(sizes) * _REFIT_AFTER) // 3 * is_stale)
            self._stale_at, self._entities = [size + int(size * _REFIT_AFTER) for size in sizes], entities
        return self._belief
