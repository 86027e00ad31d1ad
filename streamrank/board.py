"""One ranking: events in, requests and rankings out."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from streamrank.engine.fold import Fold
from streamrank.engine.state import BoardState
from streamrank.errors import InvalidEvent
from streamrank.messages import codec, settings
from streamrank.messages.events import milliseconds
from streamrank.messages.outputs import Ranking, Request
from streamrank.store.controls import Query


class Board:
    """A board on its own, without a log. Any setting can be given as a keyword.

    >>> board = Board("snacks", model="elo")
    >>> board.apply([{"type": "comparison", "board": "snacks", "a": "fig", "b": "nut", "outcome": "b"}])
    >>> [(entry.entity, entry.rating) for entry in board.ranking().entries]
    [('nut', 1516.0), ('fig', 1484.0)]
    """

    def __init__(self, name: str, **initial_settings: Any) -> None:
        self.name = codec.parse({"type": "entity", "board": name, "entity": "-"}).board
        self._fold = Fold(
            Query(defaults=settings.checked(initial_settings)), misplaced=self._misplaced, new=True
        )

    @property
    def state(self) -> BoardState:
        """An expiry replaces it."""
        return self._fold.board(self.name)

    def apply(self, events: Iterable[codec.EventLike], *, append_time: datetime | int | None = None) -> None:
        """Folds in dicts or typed events, as a log would.

        A bad event does not stop the others: they are all counted, and then InvalidEvent names it.
        """
        if type(events) is not list and isinstance(events, Mapping):
            raise TypeError("apply takes a list of events")
        records = list(map(codec.serialise, events))
        times = () if append_time is None else [milliseconds(append_time)] * len(records)
        if rejects := self._fold.apply(records, None, times).rejects:
            start = self._fold.position - len(records)
            more = f" ({len(rejects) - 1} more were rejected)" if len(rejects) > 1 else ""
            raise InvalidEvent(f"event {rejects[0].offset - start}: {rejects[0].reason}{more}")

    def propose(self, limit: int = 1) -> list[Request]:
        """Up to `limit` requests beside those still open. Answer each with `request` set to its id."""
        return self.state.propose(limit)

    def ranking(self) -> Ranking:
        """With every entry."""
        return self.state.standings().ranking()

    def _misplaced(self, board: str) -> str | None:
        return None if board == self.name else f"the event is for board {board!r}, not {self.name!r}"
