"""Ren, Liu and Shroff 2019, "On sample complexity upper and lower bounds for exact ranking from noisy
comparisons", section 4. The names are the paper's. S is sorted, best first."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import ceil, log, log2, pi, sqrt
from typing import NamedTuple

from streamrank.strategies.answers import pair_of
from streamrank.strategies.script import Script

Coin = Callable[[], bool]
q = 15 / 16


class Node(NamedTuple):
    """Of the preference interval tree: the interval from S[top] down to S[bottom].

    Place -1 is the sentinel +∞, and place len(S) the sentinel -∞.
    """

    top: int
    bottom: int

    @property
    def mid(self) -> int:
        return (self.top + self.bottom) // 2

    @property
    def is_leaf(self) -> bool:
        return self.bottom - self.top == 1

    def child(self, above_mid: bool) -> "Node":
        return Node(self.top, self.mid) if above_mid else Node(self.mid, self.bottom)


def iai(i: int, S: Sequence[int], delta: float, coin: Coin) -> Script[int]:
    """Iterative-Attempting-Insertion: the place in S at which i belongs."""
    tau, place = 0, None
    while place is None:
        tau += 1
        place = yield from ati(i, S, 2 ** -(tau + 1), 6 * delta / (pi**2 * tau**2), coin)
    return place


def ati(i: int, S: Sequence[int], epsilon: float, delta: float, coin: Coin) -> Script[int | None]:
    """Attempting-Insertion: a random walk on the tree over S. None means "unsure"."""

    def beats(place: int, error: float) -> Script[bool]:
        if not 0 <= place < len(S):
            return place >= 0
        return (yield from atc(i, S[place], epsilon, error, coin))

    def is_inside(node: Node, error: float) -> Script[bool]:
        return (yield from beats(node.bottom, error)) and not (yield from beats(node.top, error))

    h = ceil(1 + log2(1 + len(S)))
    t_max = ceil(max(4 * h, 512 / 25 * log(2 / delta)))
    walk, c = [Node(-1, len(S))], dict[Node, int]()
    for t in range(1, t_max + 1):
        X = walk[-1]
        if len(walk) == 1:
            walk.append(X.child((yield from beats(X.mid, 1 - q))))
        elif not X.is_leaf:
            if (yield from is_inside(X, 1 - q ** (1 / 3))):
                walk.append(X.child((yield from beats(X.mid, 1 - q ** (1 / 3)))))
            else:
                walk.pop()
        elif (yield from is_inside(X, 1 - sqrt(q))):
            c[X] = c.get(X, 0) + 1
            if c[X] > t / 2 + sqrt(t / 2 * log(pi**2 * t**2 / (3 * delta))) + 1:
                return X.bottom
        elif c.get(X):
            c[X] -= 1
        else:
            walk.pop()
    return next((leaf.bottom for leaf, counter in c.items() if counter >= 1 + 5 * t_max / 16), None)


def atc(i: int, j: int, epsilon: float, delta: float, coin: Coin) -> Script[bool]:
    """Attempting-Comparison: whether i beats j.

    The paper compares once at a time. This asks at once for as many as it would certainly go on to need.
    """
    b_max = ceil(log(2 / delta) / (2 * epsilon**2))
    t = lead = 0
    while t < b_max:
        batch = 1
        while t + batch < b_max and abs(lead) + batch <= _decisive_lead(t + batch, delta):
            batch += 1
        winners = yield [pair_of(i, j)] * batch
        t, lead = t + batch, lead + 2 * winners.count(i) - batch
        if abs(lead) > _decisive_lead(t, delta):
            break
    return lead > 0 if lead else coin()


@lru_cache(maxsize=1 << 16)
def _decisive_lead(t: int, delta: float) -> float:
    """Wins less losses, where the win rate leaves 1/2 ± b_t."""
    b_t = sqrt(log(pi**2 * t**2 / (3 * delta)) / (2 * t))
    return 2 * t * b_t
