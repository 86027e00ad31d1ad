"""`iir`: Iterative-Insertion-Ranking, kept going while entities come and go."""

from collections import defaultdict, deque
from collections.abc import Sequence
from random import Random

from numpy.random import Generator

from streamrank.strategies.answers import pair_of
from streamrank.strategies.base import UNSETTLED, Evidence, Question, Strategy, Verdict
from streamrank.strategies.iir.paper import iai
from streamrank.strategies.proof_filter import MORE_JUDGES, ProofFilter
from streamrank.strategies.script import Run

# Of δ, for the insertions that could not be foreseen at the first answer.
_RESERVE = 0.05


class _Stock(defaultdict[Question, deque[int]]):
    """Each answer is used once."""

    def take(self, question: Question) -> int | None:
        return winners.popleft() if (winners := self.get(question)) else None

    def can_answer(self, question: Question, times: int) -> bool:
        return len(self.get(question, ())) >= times


class Iir(Strategy):
    """Inserts the entities in order of arrival. It follows the log an event at a time."""

    settles = proves = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._proof_filter = ProofFilter(evidence.settings.independent_repeats)
        self._stock, self._random = _Stock(deque), Random(evidence.settings.seed)
        self._seen = self._entities = 0
        self._sorted: list[int] = []
        self._waiting: deque[int] = deque()
        # Inserts the first of those waiting. None until the first answer fixes how δ is shared.
        self._run: Run[int] | None = None
        self._foreseen: int | None = None
        self._insertions = 0

    def verdict(self) -> Verdict:
        self._catch_up()
        if not self._waiting:
            return Verdict("proven", list(self._sorted)) if len(self._sorted) > 1 else UNSETTLED
        for pair in self._proof_filter.starved:
            if self._waiting[0] in pair:
                return Verdict(note=MORE_JUDGES)
        return UNSETTLED

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        run = self._run
        if run is None:
            # The first questions are the same whatever δ is.
            run = Run(iai(self._waiting[1], [self._waiting[0]], 0.01, bool), self._stock)
        return run.wanted(pending, limit, self.evidence)

    def _catch_up(self) -> None:
        if self._seen == len(self.evidence.votes):
            return
        for place, vote in enumerate(self.evidence.votes.since(self._seen), self._seen):
            self._seen += 1
            if vote.entities and (newest := max(vote.entities)) >= self._entities:
                self._waiting += range(self._entities, newest + 1)
                self._entities = newest + 1
            if place in self.evidence.retirements:
                self._retire_or_restore(vote.entities[0], self.evidence.retirements[place])
            if duel := self._proof_filter.admit(vote):
                one, other, score = duel
                self._stock[pair_of(one, other)].append(one if score > 0.5 or self._coin() else other)
                self._foreseen = self._foreseen or max(len(self._waiting) - 1, 1)
            self._advance()

    def _retire_or_restore(self, entity: int, retired: bool) -> None:
        """An insertion that involves a retired entity starts again, with a new share of δ."""
        if not retired:
            self._waiting.append(entity)
        elif entity in self._sorted:
            self._sorted.remove(entity)
            self._run = None
        else:
            self._run = None if entity == self._waiting[0] else self._run
            self._waiting.remove(entity)

    def _advance(self) -> None:
        while self._waiting and self._foreseen is not None:
            if self._sorted and self._run is None:
                script = iai(self._waiting[0], self._sorted, self._next_risk(self._foreseen), self._coin)
                self._run = Run(script, self._stock)
            place = self._run.advance() if self._run else 0
            if place is None:
                return
            self._sorted.insert(place, self._waiting.popleft())
            self._run = None

    def _next_risk(self, foreseen: int) -> float:
        self._insertions += 1
        late = self._insertions - foreseen
        share = (1 - _RESERVE) / foreseen if late <= 0 else _RESERVE / (late * (late + 1))
        return share * (1 - self.evidence.settings.confidence)

    def _coin(self) -> bool:
        return self._random.random() < 0.5
