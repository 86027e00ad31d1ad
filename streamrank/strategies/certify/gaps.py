"""How lopsided this board's pairs tend to be. It steers bets and the search; no guarantee rests on it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats

# The chances with which the better of a pair might win.
CHANCES = 0.5 + np.concatenate([np.geomspace(0.001, 0.04, 10)[:-1], np.geomspace(0.04, 0.49, 20)])
_BROAD: Floats = np.gradient(CHANCES) ** 0.5 / (np.gradient(CHANCES) ** 0.5).sum()
_LOGS = np.log([CHANCES, 1 - CHANCES])
# The broad prior always counts for this many pairs, and for this share of them.
_BROAD_PAIRS, _BROAD_SHARE = 1, 0.03
_STEPS = 20
_LEAST_WORTH = 0.1


class Lesson(NamedTuple):
    # Over CHANCES.
    prior: Floats
    # The log odds that one answer would be worth, if all pairs were equally lopsided.
    worth: float


FIRST = Lesson(_BROAD, 0.8)


def learn(records: Iterable[tuple[int, int]], prior: Floats) -> Lesson:
    """What explains these wins and losses. The prior comes by EM from an earlier one."""
    tally = Counter(records)
    counts, pairs = np.array(list(tally), float), np.array(list(tally.values()), float)[:, None]
    logs = np.logaddexp(_log_likelihood(*counts.T[:, :, None]), _log_likelihood(*counts.T[::-1, :, None]))
    likelihood = np.exp(logs - logs.max(1, keepdims=True))
    for _ in range(_STEPS):
        joint = likelihood * prior
        prior = (joint * (pairs / joint.sum(1, keepdims=True))).sum(0) + _BROAD_PAIRS * _BROAD
        prior /= prior.sum()
    overall = (logs * pairs).sum(0)
    worth = np.average(_LOGS[0] - _LOGS[1], weights=_BROAD * np.exp(overall - overall.max()))
    return Lesson((1 - _BROAD_SHARE) * prior + _BROAD_SHARE * _BROAD, max(float(worth), _LEAST_WORTH))


def posterior(prior: Floats, wins: int, losses: int) -> Floats:
    logs = _log_likelihood(wins, losses)
    weights: Floats = prior * np.exp(logs - logs.max())
    return weights / float(weights.sum())


class Odds(dict[tuple[int, int], float]):
    """By wins and losses: the log odds that the chance of a win is above `bar`, rather than as far below."""

    def __init__(self, prior: Floats, bar: float) -> None:
        mirrored = 1 / (1 + ((1 - bar) / bar) ** 2 * CHANCES / (1 - CHANCES))
        self._win, self._loss = np.log([CHANCES, mirrored]), np.log([1 - CHANCES, 1 - mirrored])
        self._prior = np.log(prior)

    def __missing__(self, record: tuple[int, int]) -> float:
        above, below = np.logaddexp.reduce(self._prior + record[0] * self._win + record[1] * self._loss, 1)
        odds = self[record] = float(above - below)
        return odds


def _log_likelihood(wins: Floats | int, losses: Floats | int) -> Floats:
    logs: Floats = wins * _LOGS[0] + losses * _LOGS[1]
    return logs
