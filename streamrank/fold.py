"""Records to boards. The processor, `replay`, `audit`, `rank` and `Board` are all this one fold."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from streamrank import codec
from streamrank.boards.state import BoardState, Lens
from streamrank.events import EVERY_BOARD, Broadcastable, Event, milliseconds
from streamrank.outputs import Reject
from streamrank.votes import intake
from streamrank.votes.ledger import Ledger

# Starts the reason for rejecting a valid event that came to the wrong partition.
MISROUTED = "misrouted: "
_KEPT_BYTES = 4096
# The decoded events of this many records stay in the processor's cache through all the passes over them.
_AT_ONCE = 4096
_AS_LOGGED = Lens()


@dataclass(slots=True)
class Folded:
    """What a batch did. `boards` holds those that it named, which may include `*`."""

    boards: set[str]
    repeats: int
    rejects: list[Reject]
    # The ids of the open requests that were answered.
    closed: list[str]


class Fold:
    """One partition of a log."""

    def __init__(
        self,
        lens: Lens = _AS_LOGGED,
        *,
        partitions: int = 1,
        misplaced: Callable[[str], str | None] | None = None,
    ) -> None:
        """`misplaced` gives the reason why a board does not belong here, or None if it does."""
        self.lens, self._partitions, self._misplaced = lens, partitions, misplaced
        self.ledger = Ledger()
        # The offset after the last record.
        self.position = 0
        self._states: dict[str, BoardState] = {}
        self._latest_time = 0

    def apply(
        self,
        records: Sequence[bytes],
        offsets: Sequence[int] | None = None,
        times: Sequence[int] | None = None,
    ) -> Folded:
        """Without a log behind them, records are numbered in turn and appended at their own time."""
        if offsets is None:
            offsets = range(self.position, self.position + len(records))
        folded = Folded(set(), 0, [], [])
        for start in range(0, len(records), _AT_ONCE):
            piece = slice(start, start + _AT_ONCE)
            self._apply(records[piece], offsets[piece], None if times is None else times[piece], folded)
        return folded

    def _apply(
        self, records: Sequence[bytes], offsets: Sequence[int], times: Sequence[int] | None, folded: Folded
    ) -> None:
        events, causes = codec.decode_all(records)
        places: Sequence[int] = range(len(records))
        if causes:
            places = [place for place in places if place not in causes]
        if self._misplaced and (strays := self._strays(events, self._misplaced)):
            causes.update({places[index]: cause for index, cause in strays.items()})
            events = [event for index, event in enumerate(events) if index not in strays]
            places = [place for place in places if place not in causes]
        if times is None:
            times = self._own_times(events)
        elif causes:
            times = [times[place] for place in places]
        kept = [offsets[place] for place in places] if causes else offsets
        receipt = intake.append(self.ledger, events, kept, times)
        folded.boards |= receipt.boards
        folded.repeats += receipt.repeats
        folded.closed += [
            request
            for board, request in receipt.answered
            if (state := self._states.get(board)) and state.requests.open.pop(request, None)
        ]
        for offset, cause in receipt.causes.items():
            causes[bisect_left(offsets, offset)] = cause
        folded.rejects += [
            Reject(
                cause,
                self.lens.partition,
                offsets[at],
                records[at][:_KEPT_BYTES].decode(errors="backslashreplace"),
            )
            for at, cause in sorted(causes.items())
        ]
        self.position = offsets[-1] + 1

    def names(self) -> list[str]:
        return [name for name, track in self.ledger.tracks.items() if track.rows and name != EVERY_BOARD]

    def has(self, board: str) -> bool:
        track = self.ledger.tracks.get(board)
        return track is not None and bool(track.rows) and board != EVERY_BOARD

    def board(self, name: str) -> BoardState:
        if name not in self._states:
            self._states[name] = BoardState(name, self.ledger, self.lens)
        return self._states[name]

    def _strays(self, events: list[Event], misplaced: Callable[[str], str | None]) -> dict[int, str]:
        boards = {event.board for event in events}
        newcomers = [board for board in boards if board != EVERY_BOARD and not self.has(board)]
        causes = {board: cause for board in newcomers if (cause := misplaced(board))}
        if not causes and EVERY_BOARD not in boards:
            return {}
        found = ((index, causes.get(event.board) or self._lone(event)) for index, event in enumerate(events))
        return {index: cause for index, cause in found if cause}

    def _lone(self, event: Event) -> str | None:
        count = self._partitions
        if event.board == EVERY_BOARD and isinstance(event, Broadcastable) and 1 < count != event.partitions:
            return (
                f"{MISROUTED}a `*` event must reach all {count} partitions. Send it through streamrank's "
                f'client, API or import, or copy it to each partition with "partitions": {count}'
            )
        return None

    def _own_times(self, events: list[Event]) -> list[int]:
        given = [event.first_appended or event.time for event in events]
        if not any(given):
            return [self._latest_time] * len(events)
        times = list(accumulate((milliseconds(time or 0) for time in given), max, initial=self._latest_time))
        self._latest_time = times[-1]
        return times[1:]
