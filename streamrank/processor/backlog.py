"""Boards that wait their turn."""

from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from itertools import chain, filterfalse
from math import inf

from streamrank.engine.fold import Fold
from streamrank.engine.state import BoardState
from streamrank.processor.lanes import LANES, LIGHT, LIMITS_S, lane_of

# Of a round, the most that goes to the boards named last, and to boards that are only rechecked.
_LATEST_SHARE, _RECHECK_SHARE = 0.1, 0.2
_RETRY_GROUPS = 8


class Backlog:
    """First come, first served, so that no board starves. But each round also has room for the boards that
    were named last, so that a live vote waits neither for a flood of boards nor for a `*` event's sweep.

    Every board enters by the first lane, and is weighed only when its turn comes.
    """

    def __init__(
        self, fold: Fold, most: int, cost: Callable[[BoardState], float], in_thread: Container[str]
    ) -> None:
        self._fold, self._most, self._cost, self._in_thread = fold, most, cost, in_thread
        self._changed: list[OrderedDict[str, None]] = [OrderedDict() for _ in LANES]
        self._latest: deque[str] = deque(maxlen=max(int(most * _LATEST_SHARE), 1))
        self._unchecked: OrderedDict[str, None] = OrderedDict()
        self._sweep_is_due = False
        # The boards of each lane's last round, until it is done; and those that came up meanwhile.
        self._taken: list[Collection[str]] = [() for _ in LANES]
        self._held: set[str] = set()
        # The boards of rounds that were broken off, in smaller groups. They get every other round.
        self._retries: deque[Collection[str]] = deque()
        self._may_retry = True

    def __len__(self) -> int:
        return sum(map(len, (*self._changed, *self._retries))) + len(self._unchecked) + len(self._held)

    @property
    def is_flooded(self) -> bool:
        """Whether more boards have changed than the next two rounds can take."""
        return len(self._changed[LIGHT]) > 2 * self._most

    def has_work(self, lane: int) -> bool:
        is_due = self._unchecked or self._sweep_is_due or self._retries
        return bool(self._changed[lane] or (lane == LIGHT and is_due))

    def add(self, boards: Collection[str]) -> None:
        changed = self._changed[LIGHT]
        for board in filterfalse(changed.__contains__, boards):
            changed[board] = None
        self._latest += boards

    def recheck_all(self) -> None:
        """A sweep under way ends first, so that a stream of `*` events starves no board."""
        self._sweep_is_due = True

    def take_round(self, lane: int, share: float = 1.0) -> list[BoardState]:
        """`share` is the part of a full round of the first lane that this partition may have."""
        taken: dict[str, BoardState] = {}
        if lane != LIGHT:
            self._take(lane, _oldest(self._changed[lane]), 0, taken)
        elif self._retries and self._may_retry:
            self._may_retry = False
            self._take(LIGHT, iter(self._retries.popleft()), inf, taken)
        else:
            self._may_retry = True
            if self._sweep_is_due and not self._unchecked:
                self._unchecked, self._sweep_is_due = OrderedDict.fromkeys(self._fold.names()), False
            for names, part in (
                (self._latest_changed(), _LATEST_SHARE),
                (_oldest(self._changed[LIGHT]), 1.0),
                (_oldest(self._unchecked), _RECHECK_SHARE),
            ):
                self._take(LIGHT, names, part * share, taken)
        self._taken[lane] = taken.keys()
        return list(taken.values())

    def retry(self, boards: Sequence[BoardState]) -> None:
        """For a round that was broken off. Its slow board is soon alone, and then moves to another lane."""
        names = [board.name for board in boards]
        groups = (dict.fromkeys(names[start::_RETRY_GROUPS]) for start in range(_RETRY_GROUPS))
        self._retries += filter(None, groups)

    def done(self, lane: int) -> None:
        self._taken[lane] = ()
        self.offer_held()

    def offer_held(self) -> None:
        """Call it when a round or a thread has let go of boards."""
        free = [name for name in self._held if not self.is_busy(name)]
        self._held.difference_update(free)
        self.add(free)

    def _take(self, lane: int, names: Iterator[str], part: float, taken: dict[str, BoardState]) -> None:
        """Looks at one board, and at more until that part of a round is used."""
        count, seconds = self._most * part, LIMITS_S[LIGHT] * part
        for name in names:
            if self.is_busy(name):
                self._held.add(name)
            elif name not in taken and self._fold.has(name):
                board = self._fold.board(name)
                cost = self._cost(board)
                if (right := lane_of(cost)) > lane:
                    self._changed[right][name] = None
                else:
                    taken[name] = board
                    seconds -= cost
            count -= 1
            if count <= 0 or seconds <= 0:
                return

    def is_busy(self, name: str) -> bool:
        return name in self._in_thread or any(name in names for names in chain(self._taken, self._retries))

    def _latest_changed(self) -> Iterator[str]:
        changed = self._changed[LIGHT]
        while self._latest:
            if (name := self._latest.pop()) in changed:
                del changed[name]
                yield name


def _oldest(queue: OrderedDict[str, None]) -> Iterator[str]:
    while queue:
        yield queue.popitem(last=False)[0]
