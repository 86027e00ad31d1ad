"""Records to boards. The processor, `replay`, `audit`, `rank` and `Board` are all this one fold."""

from bisect import bisect_left
from collections.abc import Callable, Container, Sequence
from itertools import accumulate

import msgspec

from streamrank.engine.state import BoardState, Lens
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Broadcastable, Event, milliseconds
from streamrank.messages.outputs import Reject
from streamrank.store import intake
from streamrank.store.ledger import Ledger
from streamrank.store.spread import Arrivals

# Starts the reason for rejecting a valid event that came to the wrong partition.
MISROUTED = "misrouted: "
_KEPT_BYTES = 4096
# This many decoded events and names stay in the processor's cache through all the passes over them.
_OBJECTS_AT_ONCE, _FEWEST_AT_ONCE = 12_000, 1_000
_AS_LOGGED = Lens()


class Folded(msgspec.Struct):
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
        # The boards that were found to belong here.
        self._at_home: set[str] = set()
        # Stands in for the append time where there is no log.
        self.latest_time = 0

    def apply(
        self,
        records: Sequence[bytes],
        offsets: Sequence[int] | None = None,
        times: Sequence[int] = (),
    ) -> Folded:
        """Without a log behind them, records are numbered in turn and appended at their own time."""
        if offsets is None:
            offsets = range(self.position, self.position + len(records))
        if 0 < len(records) <= _FEWEST_AT_ONCE:
            return self._apply(records, offsets, times)
        whole = Folded(set(), 0, [], [])
        objects_a_record = 1 + len(self.ledger.members) / self.ledger.size if self.ledger.size else 3
        at_once = max(int(_OBJECTS_AT_ONCE / objects_a_record), _FEWEST_AT_ONCE)
        for start in range(0, len(records), at_once):
            piece = slice(start, start + at_once)
            folded = self._apply(records[piece], offsets[piece], times[piece])
            whole.boards |= folded.boards
            whole.repeats += folded.repeats
            whole.rejects += folded.rejects
            whole.closed += folded.closed
        return whole

    def names(self) -> list[str]:
        return [name for name, track in self.ledger.tracks.items() if track.rows and name != EVERY_BOARD]

    def has(self, board: str) -> bool:
        track = self.ledger.tracks.get(board)
        return track is not None and bool(track.rows) and board != EVERY_BOARD

    def board(self, name: str) -> BoardState:
        if name not in self._states:
            self._states[name] = BoardState(name, self.ledger, self.lens)
        return self._states[name]

    def _apply(self, records: Sequence[bytes], offsets: Sequence[int], times: Sequence[int]) -> Folded:
        events, causes = codec.decode_all(records)
        if causes:
            arrivals = Arrivals(events, _without(causes, offsets), _without(causes, times))
            causes = {offsets[index]: cause for index, cause in causes.items()}
        else:
            arrivals = Arrivals(events, offsets, times)
        if self._misplaced and not arrivals.boards <= self._at_home:
            arrivals = self._without_strays(arrivals, self._misplaced, causes)
        if not times:
            arrivals.times = self._own_times(arrivals)
        folded = Folded(arrivals.boards, intake.append(self.ledger, arrivals, causes), [], [])
        for _, board, request in arrivals.answers:
            if board in self._states and request in (waiting := self._states[board].requests.open):
                del waiting[request]
                folded.closed.append(request)
        if causes:
            for offset, cause in sorted(causes.items()):
                original = records[bisect_left(offsets, offset)][:_KEPT_BYTES].decode(
                    errors="backslashreplace"
                )
                folded.rejects.append(Reject(cause, self.lens.partition, offset, original))
        self.position = offsets[-1] + 1
        return folded

    def _without_strays(
        self, arrivals: Arrivals, misplaced: Callable[[str], str | None], causes: dict[int, str]
    ) -> Arrivals:
        """Adds the reason for each stray to `causes`, by its offset."""
        newcomers = {board: misplaced(board) for board in arrivals.boards - self._at_home - {EVERY_BOARD}}
        self._at_home.update(board for board, cause in newcomers.items() if not cause)
        if arrivals.boards <= self._at_home:
            return arrivals
        kept = []
        for index, event in enumerate(arrivals.events):
            if cause := newcomers.get(event.board) or self._lone(event):
                causes[arrivals.offsets[index]] = cause
            else:
                kept.append(index)
        return arrivals.only(kept)

    def _lone(self, event: Event) -> str | None:
        count = self._partitions
        if event.board == EVERY_BOARD and isinstance(event, Broadcastable) and 1 < count != event.partitions:
            return (
                f"{MISROUTED}a `*` event must reach all {count} partitions. Send it through streamrank's "
                f'client, API or import, or copy it to each partition with "partitions": {count}'
            )
        return None

    def _own_times(self, arrivals: Arrivals) -> list[int]:
        if not arrivals.timed:
            return [self.latest_time] * len(arrivals.events)
        given = (milliseconds(event.first_appended or event.time or 0) for event in arrivals.events)
        times = list(accumulate(given, max, initial=self.latest_time))
        self.latest_time = times[-1]
        return times[1:]


def _without(indexes: Container[int], numbers: Sequence[int]) -> list[int]:
    return [number for index, number in enumerate(numbers) if index not in indexes]
