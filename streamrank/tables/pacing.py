"""How one process spends the end of a budget, where an answer too many is paid for and not rated."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

# How long a judge is waited for: twice the typical answer, within these bounds.
_LEAST_PATIENCE_S, MOST_PATIENCE_S = 5.0, 120.0
_ANSWERS_KEPT, _FEWEST_ANSWERS = 30, 4
# A share above this is taken for the whole, since the published budget trails the answers.
_NEARLY_ALONE = 0.75


class _Answer(NamedTuple):
    offset: int
    # What was left of the budget when it was sent.
    unspent: int


class Pace:
    """The judges of one pool on one board that came through this process."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=_ANSWERS_KEPT)
        self._answers: deque[_Answer] = deque(maxlen=_ANSWERS_KEPT)
        # When each request that is still with its judge went out.
        self._given: deque[float] = deque()

    @property
    def patience(self) -> float:
        return min(max(2 * median(self._seconds or [0]), _LEAST_PATIENCE_S), MOST_PATIENCE_S)

    def gave(self, now: float) -> None:
        self._given.append(now)

    def answered(self, seconds: float | None, offset: int, unspent: int) -> None:
        if self._given:
            self._given.popleft()
        if seconds is not None:
            self._seconds.append(seconds)
        self._answers.append(_Answer(offset, unspent))

    def has_room(self, now: float, published: int, unspent: int) -> bool:
        """Beside other processes, it takes the share of what is left that it has lately had."""
        given_up = now - self.patience
        while self._given and self._given[0] < given_up:
            self._given.popleft()
        counted = sum(answer.offset <= published for answer in self._answers)
        if counted < _FEWEST_ANSWERS or counted > _NEARLY_ALONE * (
            spent := self._answers[0].unspent - unspent
        ):
            return True
        under_way = len(self._given) + len(self._answers) - counted
        return under_way < math.ceil(unspent * counted / spent)
