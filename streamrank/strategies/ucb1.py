"""`ucb1`: compere's rule. It pairs the two highest scores, win rate + c √(ln N / n_i)."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.random import Generator

from streamrank.messages import kinds
from streamrank.models.observations import Vote
from streamrank.strategies.answers import WHOLE_VOTES, Reader, last_skipped, pair_of, pairs_in
from streamrank.strategies.base import Evidence, Question, Strategy


class Ucb1(Strategy):
    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._reader = Reader(evidence.votes, WHOLE_VOTES)
        self._wins: list[float] = []
        self._played: list[int] = []
        self._skipped: list[int] = []

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        """Open requests and skips count in n_i. A pair that is open gives way to the next best."""
        self._catch_up()
        settings, active = self.evidence.settings, rng.permutation(self.evidence.askable)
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
            for entity, wins, played in _records(vote):
                self._wins[entity] += wins
                self._played[entity] += played
            if vote.kind == kinds.SKIP:
                for entity in vote.entities:
                    self._skipped[entity] += 1


def _records(vote: Vote) -> list[tuple[int, float, int]]:
    """Each entity with its wins and its games, as if a list had been broken into its pairs."""
    entities, marks, size = vote.entities, vote.marks, len(vote.entities)
    if vote.kind in kinds.RESULTS:
        return [(entities[0], vote.share, 1), (entities[1], 1 - vote.share, 1)]
    if vote.kind == kinds.CHOICE:
        picks = sum(marks)
        return [
            (e, size - picks, size - picks) if chosen else (e, 0, picks)
            for e, chosen in zip(entities, marks, strict=True)
        ]
    # The mean place of an entity's tier says how many lie below it, with each tie as a half.
    places = [(bisect_left(marks, tier) + bisect_right(marks, tier) + 1) / 2 for tier in marks]
    return [(entity, size - place, size - 1) for entity, place in zip(entities, places, strict=False)]
