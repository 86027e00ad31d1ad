"""`ucb1`: compere's rule. It pairs the two highest scores, win rate + c √(ln N / n_i)."""

import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.random import Generator

from streamrank.engine.evidence import Evidence
from streamrank.messages import kinds
from streamrank.strategies.answers import Reader, duels, last_skipped, pair_of, pairs_in
from streamrank.strategies.base import Question, Strategy


class Ucb1(Strategy):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        kind = evidence.votes.ledger.kind
        self._reader = Reader(evidence.votes, lambda rows: kind.take(rows) <= kinds.ORDERING)
        self._wins: list[float] = []
        self._played: list[int] = []
        self._skipped: list[int] = []

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        """Open requests and skips count in n_i. A pair that is open gives way to the next best."""
        self._catch_up()
        settings, active = self.evidence.settings, rng.permutation(self.evidence.active)
        played = np.array(self._played)
        waiting = np.bincount(list(chain(*pending)), minlength=len(played))
        shown = (played + self._skipped + waiting)[active]
        rate = (self._wins / np.maximum(played, 1))[active]
        taken = {*pairs_in(pending), last_skipped(self.evidence.votes)}
        questions: list[Question] = []
        for _ in range(limit):
            bonus = settings.ucb_c * np.sqrt(math.log(max(shown.sum() / 2, 1)) / np.maximum(shown, 1))
            score = np.where(shown > 0, rate + bonus, settings.ucb_unexplored)
            first = score.argmax()
            score[first] = -np.inf
            second = runner_up = score.argmax()
            while pair_of(active[first], active[second]) in taken and score[second] > -np.inf:
                score[second] = -np.inf
                second = score.argmax()
            second = second if score[second] > -np.inf else runner_up
            shown[[first, second]] += 1
            questions.append(pair := pair_of(int(active[first]), int(active[second])))
            taken.add(pair)
        return questions

    def _catch_up(self) -> None:
        for column in (self._wins, self._played, self._skipped):
            column.extend([0] * (len(self.evidence.names) - len(column)))
        for vote in self._reader.news():
            for one, other, score in duels(vote):
                self._wins[one] += score
                self._wins[other] += 1 - score
                self._played[one] += 1
                self._played[other] += 1
            if vote.kind == kinds.SKIP:
                for entity in vote.entities:
                    self._skipped[entity] += 1
