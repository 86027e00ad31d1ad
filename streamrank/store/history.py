"""A board's accepted events, retracted or not, by their place among them."""

from bisect import bisect_left
from typing import NamedTuple

from streamrank.messages.events import id_identity
from streamrank.store.keys import key_of
from streamrank.store.ledger import Ledger


class Logged(NamedTuple):
    kind: int
    entities: list[str]
    # Epoch milliseconds.
    time: int
    tags: dict[str, str]
    # Whether it gave any details, as an `entity` event may.
    is_detailed: bool


class History:
    def __init__(self, ledger: Ledger, board: str) -> None:
        self._ledger, self._board = ledger, board

    def __len__(self) -> int:
        return len(self._ledger.boards[self._board].rows)

    def __getitem__(self, place: int) -> Logged:
        ledger = self._ledger
        with ledger.lock:
            own = ledger.boards[self._board]
            row, names = own.rows[place], ledger.entities.names(own)
            entities = [names[member] for member in ledger.members[ledger.bound[row] : ledger.bound[row + 1]]]
            return Logged(
                ledger.kind[row],
                entities,
                min(ledger.time[row], ledger.appended[row]),
                ledger.tags_at(row),
                row in ledger.details,
            )

    @property
    def names(self) -> list[str]:
        """Every entity ever mentioned."""
        with self._ledger.lock:
            return self._ledger.entities.names(self._ledger.boards[self._board])[:]

    def kinds(self, start: int) -> list[int]:
        return [self._ledger.kind[row] for row in self._ledger.boards[self._board].rows[start:]]

    def place_of(self, event_id: str) -> int:
        with self._ledger.lock:
            row = self._ledger.keys.find(key_of(id_identity(self._board, event_id)))
            if row is None:
                raise KeyError(event_id)
            return bisect_left(self._ledger.boards[self._board].rows, row)
