"""Boards that wait their turn."""

from collections import OrderedDict
from collections.abc import Iterable

from streamrank.engine.fold import Fold
from streamrank.engine.state import BoardState

# A round ends at this many boards or events, whichever comes first.
_ROUND_BOARDS = 500
_ROUND_EVENTS = 50_000


class Backlog:
    """First come, first served, so that no board starves. Boards with news go before those only rechecked."""

    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self._changed: OrderedDict[str, None] = OrderedDict()
        self._unchecked: OrderedDict[str, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._changed) + len(self._unchecked)

    def add(self, boards: Iterable[str]) -> None:
        self._changed.update(dict.fromkeys(boards))

    def recheck(self, boards: Iterable[str]) -> None:
        self._unchecked.update(dict.fromkeys(boards))

    def take_round(self, most: int = _ROUND_BOARDS) -> list[BoardState]:
        taken: dict[str, BoardState] = {}
        # Each queue has its share of every round.
        for queue, share in ((self._changed, most), (self._unchecked, most // 5)):
            events = 0
            for _ in range(min(share, len(queue))):
                name = queue.popitem(last=False)[0]
                if self._fold.has(name):
                    taken[name] = self._fold.board(name)
                    events += taken[name].events
                if events >= _ROUND_EVENTS:
                    break
        return list(taken.values())
