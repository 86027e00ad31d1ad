"""The proof. docs/guarantee.md shows that, with chance 1 - δ, no false hypothesis is ever proven.

A hypothesis says that one entity beats another with a chance above a bar. It is staked once the pair's record
makes it likely, and from then on bets on the pair's answers. It is proven when its wealth has reached
a price, which rises with the number of earlier hypotheses that are still unproven.
"""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

from streamrank.arrays import Floats
from streamrank.strategies.certify import gaps
from streamrank.strategies.graphs import Edge


@dataclass(slots=True)
class Hypothesis:
    edge: Edge
    serial: int
    # Its wealth, spread over the chances in `gaps.CHANCES`. It starts at 1.
    purse: Floats
    peak: float = 1.0
    bets: int = 0
    proven: bool = False


def share(place: int) -> float:
    """Of δ, for the false hypothesis that has `place` others before it. The shares fall, and sum to 1."""
    return float((place + 1) ** -0.6 - (place + 2) ** -0.6)


class Hypotheses:
    def __init__(self, bar: float, risk: float) -> None:
        self.bar, self._risk = bar, risk
        self._on_win, self._on_loss = gaps.CHANCES / bar, (1 - gaps.CHANCES) / (1 - bar)
        self.lowest_price = self.price(0)
        self.staked: dict[Edge, Hypothesis] = {}
        # In the order of staking, and in the order of proof.
        self.unproven: list[Hypothesis] = []
        self.proven: list[Edge] = []

    def price(self, earlier_unproven: int) -> float:
        return 1 / (self._risk * share(earlier_unproven))

    def stake(self, edge: Edge, spread: Floats) -> None:
        """The answers so far chose the hypothesis, so they never count toward its proof."""
        hypothesis = self.staked[edge] = Hypothesis(edge, len(self.staked), spread)
        self.unproven.append(hypothesis)

    def settle_bets(self, winner: int, loser: int) -> None:
        if (hypothesis := self.staked.get((loser, winner))) and not hypothesis.proven:
            hypothesis.purse *= self._on_loss
            hypothesis.bets += 1
        if (hypothesis := self.staked.get((winner, loser))) and not hypothesis.proven:
            hypothesis.purse *= self._on_win
            hypothesis.bets += 1
            if (wealth := float(hypothesis.purse.sum())) > hypothesis.peak:
                hypothesis.peak = wealth
                if wealth >= self.lowest_price:
                    self._prove_from(hypothesis)

    def _prove_from(self, hypothesis: Hypothesis) -> None:
        """A proof lowers the price of every later hypothesis, which may prove those too."""
        place = bisect_left(self.unproven, hypothesis.serial, key=attrgetter("serial"))
        if hypothesis.peak < self.price(place):
            return
        later = self.unproven[place:]
        del self.unproven[place:]
        for hypothesis in later:
            if hypothesis.peak >= self.lowest_price and hypothesis.peak >= self.price(len(self.unproven)):
                hypothesis.proven = True
                self.proven.append(hypothesis.edge)
            else:
                self.unproven.append(hypothesis)
