"""The admitted answers in log order, and the hypotheses that they stake and prove."""

import math
from collections import Counter

from streamrank.strategies.answers import Pair, Reader, pair_of
from streamrank.strategies.base import Evidence
from streamrank.strategies.certify import gaps
from streamrank.strategies.certify.hypotheses import Hypotheses
from streamrank.strategies.graphs import Edge
from streamrank.strategies.proof_filter import ProofFilter

# A hypothesis is staked at odds of this many times the number of entities, so that few are staked in vain.
_ODDS_PER_ENTITY = 4.0
# With fewer wins than this, the search would stake lopsided pairs that it only passes by.
_LEAST_WINS = 12
_BETS_LEARN_FROM = 5
_SUGGESTIVE = 2.0
_FIRST_LESSON, _LESSON_GROWTH = 50, 1.08
# Of δ, for the strict hypotheses of a board with a tolerance.
_STRICT_SHARE = 0.25


class Prover:
    def __init__(self, evidence: Evidence) -> None:
        settings = evidence.settings
        self._reader = Reader(evidence.votes, answers=True)
        self.proof_filter = ProofFilter(settings.independent_repeats)
        self.wins: Counter[Edge] = Counter()
        self._asked: Counter[Pair] = Counter()
        self._entities: set[int] = set()
        risk = 1 - settings.confidence
        self.strict = Hypotheses(0.5, risk * _STRICT_SHARE if settings.tolerance else risk)
        # The hypotheses that settle a pair: the strict ones, unless there is a tolerance.
        self.enough = self.strict
        if settings.tolerance:
            self.enough = Hypotheses(0.5 - settings.tolerance, risk * (1 - _STRICT_SHARE))
        self._kinds = list(dict.fromkeys([self.strict, self.enough]))
        # The log odds at which a hypothesis is staked.
        self.line = 0.0
        # The pairs whose odds have moved. The search empties it.
        self.changed: set[Pair] = set()
        self._answers, self._next_lesson = 0, _FIRST_LESSON
        self._prior, self.worth = gaps.FIRST
        self._betting_prior = self._prior
        self._odds: dict[Hypotheses, gaps.Odds] = {}

    def catch_up(self) -> None:
        for vote in self._reader.news():
            if len(vote.entities) == 2:
                self._asked[pair_of(*vote.entities)] += 1
            if (duel := self.proof_filter.admit(vote)) and duel[2] > 0.5:
                self._count(duel[0], duel[1])

    def of(self, better: int, worse: int) -> tuple[int, int]:
        return self.wins.get((better, worse), 0), self.wins.get((worse, better), 0)

    def answers(self, one: int, other: int) -> int:
        """With those that carry no evidence, such as ties."""
        return self._asked.get(pair_of(one, other), 0)

    def odds(self, hypotheses: Hypotheses, better: int, worse: int) -> float:
        if hypotheses not in self._odds:
            self._odds[hypotheses] = gaps.Odds(self._prior, hypotheses.bar)
        return self._odds[hypotheses][self.of(better, worse)]

    def proves(self, better: int, worse: int) -> bool:
        hypothesis = self.strict.staked.get((better, worse))
        return hypothesis is not None and hypothesis.proven

    def suggests(self, better: int, worse: int) -> bool:
        """Whether the pair's own answers make this likely, but have not proven it."""
        return self.odds(self.strict, better, worse) >= _SUGGESTIVE and not self.proves(better, worse)

    def _count(self, winner: int, loser: int) -> None:
        edge = winner, loser
        self.wins[edge] += 1
        self._entities.update(edge)
        self.changed.add(pair_of(winner, loser))
        self.line = math.log(_ODDS_PER_ENTITY * len(self._entities))
        for hypotheses in self._kinds:
            hypotheses.settle_bets(winner, loser)
            if (
                edge not in hypotheses.staked
                and self.wins[edge] >= _LEAST_WINS
                and self.odds(hypotheses, winner, loser) >= self.line
            ):
                hypotheses.stake(edge, gaps.posterior(self._betting_prior, *self.of(*edge)))
        self._answers += 1
        if self._answers >= self._next_lesson:
            self._learn()

    def _learn(self) -> None:
        """Moving wealth between bets is free, as long as it looks only at the past."""
        self._next_lesson = int(self._answers * _LESSON_GROWTH)
        pairs = dict.fromkeys(pair_of(*edge) for edge in self.wins)
        self.changed.update(pairs)
        self._prior, self.worth = gaps.learn((self.of(*pair) for pair in pairs), self._prior)
        staked = [self.of(*edge) for edge in self.enough.staked]
        enough = len(staked) >= _BETS_LEARN_FROM
        self._betting_prior = gaps.learn(staked, self._betting_prior).prior if enough else self._prior
        self._odds.clear()
        for hypotheses in self._kinds:
            for hypothesis in hypotheses.unproven:
                hypothesis.purse = hypothesis.purse.sum() * gaps.posterior(
                    self._betting_prior, *self.of(*hypothesis.edge)
                )
