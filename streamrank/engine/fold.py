"""Records to boards. The processor, `replay`, `audit`, `rank` and `Board` are all this one fold."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import msgspec

from streamrank.arrays import Ints
from streamrank.engine.requests import OpenRequests
from streamrank.engine.state import BoardState
from streamrank.messages import codec, kinds
from streamrank.messages.events import EVERY_BOARD, Event, is_lone
from streamrank.messages.outputs import Reject
from streamrank.store import digest, expiry, intake
from streamrank.store.batch import EventBatch
from streamrank.store.compaction import Compaction
from streamrank.store.controls import AS_LOGGED, Query
from streamrank.store.ledger import Ledger

# Starts the reason for rejecting a valid event that came to the wrong partition.
MISROUTED = "misrouted: "
_KEPT_BYTES = 4096
# This many decoded events and names stay in the processor's cache through all the passes over them.
_OBJECTS_AT_ONCE, _FEWEST_AT_ONCE = 12_000, 1_000


class Folded(msgspec.Struct):
    """What a batch did. `boards` holds those that it named, which may include `*`."""

    boards: set[str]
    # Votes that had already expired count among these.
    repeats: int = 0
    rejects: list[Reject] = []
    # The ids of the open requests that were answered.
    closed: list[str] = []
    # The boards that an expiry ended. A later event may have begun one again.
    ended: list[str] = []

    def add(self, later: "Folded") -> None:
        self.boards |= later.boards
        self.repeats += later.repeats
        self.rejects += later.rejects
        self.closed += later.closed
        self.ended += later.ended


class Fold:
    """One partition of a log."""

    def __init__(
        self,
        query: Query = AS_LOGGED,
        *,
        partition: int = 0,
        partitions: int = 1,
        misplaced: Callable[[str], str | None] | None = None,
        new: bool = False,
        only: str | None = None,
        keeps_offsets: bool = False,
        compacts: bool = True,
    ) -> None:
        """`misplaced` gives the reason why a board does not belong here, or None if it does.

        Records are `new` if they come from a user and not from a log; see `codec.decode`.
        With `only`, it passes over the events of every other board.
        Unless it `compacts` at once after an expiry, the caller takes the steps of `compact`.
        """
        self._new, self._wanted = new, None if only is None else {only, EVERY_BOARD}
        self.query, self.partition = query, partition
        self._partitions, self._misplaced = partitions, misplaced
        self.ledger = Ledger(keeps_offsets=keeps_offsets)
        # The offset after the last record.
        self.position = 0
        self._compacts = compacts
        self._compaction: Compaction | None = None
        self._states: dict[str, BoardState] = {}
        self._requests: dict[str, OpenRequests] = {}
        # The boards that were found to belong here.
        self._at_home: set[str] = set()

    def apply(
        self,
        records: Sequence[bytes],
        offsets: Sequence[int] | None = None,
        times: Sequence[int] = (),
    ) -> Folded:
        """Without a log behind them, records are numbered in turn and have no append times."""
        if offsets is None:
            offsets = range(self.position, self.position + len(records))
        if 0 < len(records) <= _FEWEST_AT_ONCE:
            return self._apply(records, offsets, times)
        whole = Folded(set())
        objects_a_record = 1 + len(self.ledger.members) / self.ledger.size if self.ledger.size else 3
        pieces = round(len(records) / max(_OBJECTS_AT_ONCE / objects_a_record, _FEWEST_AT_ONCE)) or 1
        at_once = len(records) // pieces + 1
        for start in range(0, len(records), at_once):
            piece = slice(start, start + at_once)
            whole.add(self._apply(records[piece], offsets[piece], times[piece]))
        return whole

    def apply_batch(self, batch: EventBatch) -> Folded:
        """Folds events that need no decoding, such as a table's. They are numbered in turn."""
        batch.offsets = range(self.position, self.position + len(batch.kinds))
        causes: dict[int, str] = {}
        folded = self._append(batch, set(batch.boards), causes)
        folded.rejects = [Reject(causes[offset], self.partition, offset, "") for offset in sorted(causes)]
        self.position += len(batch.kinds)
        return folded

    def names(self) -> list[str]:
        return self.ledger.names()

    def has(self, board: str) -> bool:
        return self.ledger.has(board)

    def has_expiry_after(self, board: str, offset: int) -> bool:
        return self.ledger.has_expiry_after(board, offset)

    def counted_offsets(self) -> Ints:
        """Of the events that it holds, retracted or not, in order. It needs `keeps_offsets`."""
        return self.ledger.offsets()

    def seals(self) -> dict[str, str]:
        """Of every board, without fitting any."""
        return digest.all_seals(self.ledger)

    def board(self, name: str) -> BoardState:
        if name not in self._states:
            requests = self._requests.setdefault(name, OpenRequests(name))
            self._states[name] = BoardState(name, self.ledger, self.query, self.partition, requests)
        return self._states[name]

    @property
    def needs_compaction(self) -> bool:
        return self._compaction is not None or self.ledger.needs_compaction

    def compact(self) -> None:
        """One short step toward freeing what has expired. No ranking changes.

        A thread that is working on a board goes on with the old ledger.
        """
        if self._compaction is None or self._compaction.is_spoilt:
            self._compaction = Compaction(self.ledger)
        if compacted := self._compaction.step():
            self.ledger, self._compaction, self._states = compacted, None, {}
            self._requests = {
                name: kept for name, kept in self._requests.items() if kept.open or self.has(name)
            }
            self._at_home.clear()

    def _apply(self, records: Sequence[bytes], offsets: Sequence[int], times: Sequence[int]) -> Folded:
        events, causes = codec.decode_all(records, new=self._new)
        places = offsets
        if causes:
            places, times = codec.of_valid(offsets, causes), codec.of_valid(times, causes)
            causes = {offsets[index]: cause for index, cause in causes.items()}
        if self._wanted and len(kept := [i for i, e in enumerate(events) if e.board in self._wanted]) < len(
            events
        ):
            events, places, times = (
                [events[i] for i in kept],
                [places[i] for i in kept],
                times and [times[i] for i in kept],
            )
        batch = EventBatch.of(events, places, times)
        boards = set(batch.boards)
        if self._misplaced and not boards <= self._at_home:
            at_home = self._without_strays(events, batch, boards, self._misplaced, causes)
            if at_home is not batch:
                batch, boards = at_home, set(at_home.boards)
        folded = self._append(batch, boards, causes)
        if causes:
            for offset, cause in sorted(causes.items()):
                original = records[bisect_left(offsets, offset)][:_KEPT_BYTES].decode(
                    errors="backslashreplace"
                )
                folded.rejects.append(Reject(cause, self.partition, offset, original))
        self.position = offsets[-1] + 1
        return folded

    def _append(self, batch: EventBatch, boards: set[str], causes: dict[int, str]) -> Folded:
        folded = Folded(boards)
        if batch.details and kinds.EXPIRY in batch.kinds:
            if len(batch.kinds) > 1:
                for half in batch.halves():
                    folded.add(self._append(half, set(half.boards), causes))
                return folded
            if not self.ledger.knows(batch.identities[0]):
                return self._expire(batch)
        while intake.must_compact_first(self.ledger, batch, boards):
            self.compact()
        late = expiry.too_late(self.ledger, batch) if self.ledger.horizons else []
        timely = batch.only(sorted(set(range(len(batch.kinds))).difference(late))) if late else batch
        folded.repeats = len(late) + intake.append(
            self.ledger, timely, set(timely.boards) if late else boards, causes
        )
        for index in late:
            self.ledger.note_offset(batch.boards[index], batch.offsets[index])
        for index, request in batch.requests.items():
            if (requests := self._requests.get(batch.boards[index])) and requests.open.pop(request, None):
                folded.closed.append(request)
        return folded

    def _expire(self, batch: EventBatch) -> Folded:
        board = batch.boards[0]
        named = self.names() if board == EVERY_BOARD else list(filter(self.has, [board]))
        with self.ledger.lock:
            expiry.expire(self.ledger, batch)
            intake.append(self.ledger, batch, {board}, {})
        ended = [name for name in named if not self.has(name)]
        for name in ended:
            self._states.pop(name, None)
            self._requests.pop(name, None)
        while self._compacts and self.needs_compaction:
            self.compact()
        return Folded({board}, ended=ended)

    def _without_strays(
        self,
        events: list[Event],
        batch: EventBatch,
        boards: set[str],
        misplaced: Callable[[str], str | None],
        causes: dict[int, str],
    ) -> EventBatch:
        """Adds the reason for each stray to `causes`, by its offset."""
        newcomers = {board: misplaced(board) for board in boards - self._at_home - {EVERY_BOARD}}
        self._at_home.update(board for board, cause in newcomers.items() if not cause)
        if boards <= self._at_home:
            return batch
        kept = []
        for index, event in enumerate(events):
            if cause := newcomers.get(event.board):
                causes[batch.offsets[index]] = cause
            elif is_lone(event, self.partition, self._partitions):
                causes[batch.offsets[index]] = (
                    f"{MISROUTED}this `*` event did not reach all {self._partitions} partitions, and was "
                    "written before streamrank forwarded such records. Send it again"
                )
            else:
                kept.append(index)
        return batch.only(kept)
