"""The proof. docs/guarantee.md shows that, with chance 1 - δ, no false claim is ever proven.

A claim says that one entity beats another with a chance above a bar. It is staked once the pair's record
makes it likely, and from then on bets on the pair's answers. It is proven when its wealth has reached
a price, which rises with the number of earlier claims that are still unproven.
"""

from bisect import bisect_left
from dataclasses import dataclass
from operator import attrgetter

from streamrank.arrays import Floats
from streamrank.strategies.certify import gaps

# The better entity, then the worse.
Edge = tuple[int, int]


@dataclass(slots=True)
class Claim:
    edge: Edge
    serial: int
    # Its wealth, spread over the chances in `gaps.CHANCES`. It starts at 1.
    purse: Floats
    peak: float = 1.0
    bets: int = 0
    proven: bool = False


def share(place: int) -> float:
    """Of δ, for the false claim that has `place` others before it. The shares fall, and sum to 1."""
    return float((place + 1) ** -0.6 - (place + 2) ** -0.6)


class Claims:
    def __init__(self, bar: float, risk: float) -> None:
        self.bar, self._risk = bar, risk
        self._on_win, self._on_loss = gaps.CHANCES / bar, (1 - gaps.CHANCES) / (1 - bar)
        self.lowest_price = self.price(0)
        self.staked: dict[Edge, Claim] = {}
        # In the order of staking, and in the order of proof.
        self.unproven: list[Claim] = []
        self.proven: list[Edge] = []

    def price(self, earlier_unproven: int) -> float:
        return 1 / (self._risk * share(earlier_unproven))

    def stake(self, edge: Edge, spread: Floats) -> None:
        """The answers so far chose the claim, so they never count toward its proof."""
        claim = self.staked[edge] = Claim(edge, len(self.staked), spread)
        self.unproven.append(claim)

    def settle_bets(self, winner: int, loser: int) -> None:
        if (claim := self.staked.get((loser, winner))) and not claim.proven:
            claim.purse *= self._on_loss
            claim.bets += 1
        if (claim := self.staked.get((winner, loser))) and not claim.proven:
            claim.purse *= self._on_win
            claim.bets += 1
            if (wealth := float(claim.purse.sum())) > claim.peak:
                claim.peak = wealth
                if wealth >= self.lowest_price:
                    self._prove_from(claim)

    def _prove_from(self, claim: Claim) -> None:
        """A proof lowers the price of every later claim, which may prove those too."""
        place = bisect_left(self.unproven, claim.serial, key=attrgetter("serial"))
        if claim.peak < self.price(place):
            return
        later = self.unproven[place:]
        del self.unproven[place:]
        for claim in later:
            if claim.peak >= self.lowest_price and claim.peak >= self.price(len(self.unproven)):
                claim.proven = True
                self.proven.append(claim.edge)
            else:
                self.unproven.append(claim)
