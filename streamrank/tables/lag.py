"""Whether a board's published ranking has fallen behind the log, as it does when its worker stops."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from streamrank.log.port import Batch, Log, Topic, home
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, is_lone
from streamrank.tables.mirror import Mirror

# A busy worker publishes every 3 seconds.
_LATE_S = 5.0
_LOOK_S = 1.0
# A look reads no more than this, so a busy partition costs the gateway little.
_READ_AT_ONCE, _READ_BEHIND = 5_000, 1_000


class _Appended(NamedTuple):
    offset: int
    # In epoch milliseconds.
    time: float


@dataclass
class _Partition:
    position: int = 0
    looked_at: float = -math.inf
    # By board, the first and the last event read that its ranking may lack.
    waiting: dict[str, tuple[_Appended, _Appended]] = field(default_factory=dict)
    # If the last look stopped short of the end, when the last record that it read was appended.
    unread_since: float = math.inf


class Lag:
    """Reads the end of the events topic, and only while somebody asks."""

    def __init__(self, log: Log, mirror: Mirror) -> None:
        self._log, self._mirror = log, mirror
        self._partitions: defaultdict[int, _Partition] = defaultdict(_Partition)

    async def is_behind(self, board: str) -> bool:
        number = home(self._log, board)
        partition = self._partitions[number]
        if time.monotonic() - partition.looked_at > _LOOK_S:
            # Nobody else starts a look while this one lasts.
            partition.looked_at = math.inf
            try:
                await self._look(number, partition)
            finally:
                partition.looked_at = time.monotonic()
        published = self._mirror.offset(board)
        names = (board, EVERY_BOARD) if published >= 0 else (board,)
        lacking = [e.time for name in names for e in partition.waiting.get(name, ()) if e.offset > published]
        return min([partition.unread_since, *lacking]) < 1000 * (time.time() - _LATE_S)

    async def _look(self, number: int, partition: _Partition) -> None:
        first, end = await self._log.bounds(Topic.EVENTS, number)
        folded = self._mirror.folded.get(number, -1) + 1
        start = max(first, partition.position, min(folded, end - _READ_BEHIND))
        stop, last_time = min(end, start + _READ_AT_ONCE), math.inf
        if start < stop:
            async for batch in self._log.read(Topic.EVENTS, number, start, stop):
                self._take(number, batch, partition.waiting)
                last_time = batch.times[-1]
        partition.position, partition.unread_since = stop, last_time if stop < end else math.inf
        for board, (earliest, latest) in list(partition.waiting.items()):
            # `*` has no ranking, nor has a board whose events have all expired.
            published = self._mirror.offset(board) if board in self._mirror.rankings else folded - 1
            if published >= latest.offset or (board != EVERY_BOARD and home(self._log, board) != number):
                del partition.waiting[board]
            elif published >= earliest.offset:
                partition.waiting[board] = latest, latest

    def _take(self, number: int, batch: Batch, waiting: dict[str, tuple[_Appended, _Appended]]) -> None:
        events, causes = codec.decode_all(batch.values)
        valid = codec.of_valid(range(len(batch.values)), causes)
        for index, event in zip(valid, events, strict=True):
            if not is_lone(event, number, self._log.partitions):
                appended = _Appended(batch.offsets[index], batch.times[index])
                waiting[event.board] = waiting.get(event.board, (appended,))[0], appended
