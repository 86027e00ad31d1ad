"""Copies one partition's strays to where they belong."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

import msgspec

from streamrank.engine.strays import Stray
from streamrank.log.port import Log, Record, Topic
from streamrank.messages import codec
from streamrank.processor import metrics

# In the table of checkpoints, followed by the partition.
COPIED_KEY = b"copied/"


class _Copied(msgspec.Struct, frozen=True):
    """How far the strays are copied. The time tells them from those of a later log under the same name."""

    offset: int = -1
    time: int = 0


class Forwarder:
    """A copy counts once however often it is made. The note of progress only spares a replay the writes."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log, self._key = log, b"%b%d" % (COPIED_KEY, partition)
        self._waiting: list[Stray] = []
        self._copied = self._noted = self._inherited = _Copied()
        self._flushing = asyncio.Lock()
        # Since the worker's log last mentioned them.
        self.unreported = 0

    def load(self, checkpoints: dict[bytes, bytes]) -> None:
        self._inherited = codec.decode_output(checkpoints.get(self._key, b""), _Copied) or _Copied()

    def add(self, strays: Sequence[Stray]) -> None:
        done = self._inherited
        self._waiting += [stray for stray in strays if stray.offset > done.offset or stray.time > done.time]

    async def flush(self) -> None:
        """After a failure it starts with the same strays again, so the first copies of all are in order."""
        async with self._flushing:
            if not (strays := self._waiting[:]):
                return
            copies: defaultdict[int, list[Record]] = defaultdict(list)
            for stray in strays:
                for home in stray.homes:
                    copies[home].append((stray.board.encode(), stray.copy))
            await self._log.append_all(Topic.EVENTS, copies)
            del self._waiting[: len(strays)]
            self._copied = _Copied(strays[-1].offset, max(self._copied.time, *(s.time for s in strays)))
            self.unreported += len(strays)
            metrics.FORWARDED.inc(len(strays))

    def note(self) -> list[Record]:
        """The progress since the last note, for the table of checkpoints."""
        before, self._noted = self._noted, self._copied
        return [] if before == self._copied else [(self._key, msgspec.json.encode(self._copied))]
