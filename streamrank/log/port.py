"""What the rest of streamrank needs from a log. Kafka and SQLite both provide it."""

from bisect import bisect_left
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from streamrank.errors import StreamrankError

# Key and value together. Under the broker's default limit for a batch, with room for its header.
MAX_RECORD_BYTES = 1_000_000

Record = tuple[bytes | None, bytes | None]


class Topic(StrEnum):
    EVENTS = "events"
    RATINGS = "ratings"
    RANKINGS = "rankings"
    # The ranking of each view.
    VIEWS = "views"
    # The prompts and the responses that requests refer to.
    TEXTS = "texts"
    REQUESTS = "requests"
    REJECTS = "rejects"
    # The unanswered requests by id, for gateways and for the next owner of a partition.
    OPEN = "open"
    CHECKPOINTS = "checkpoints"


# Compacted: the last record of a key stands, and one without a value deletes the key.
TABLES = frozenset({Topic.RATINGS, Topic.RANKINGS, Topic.OPEN, Topic.CHECKPOINTS, Topic.VIEWS, Topic.TEXTS})

# A replaced record stays at least this long, so a quicker read to an offset sees the table as it then was.
COMPACTION_LAG_MS = 10_000

_DAY_MS = 86_400_000
RETENTION_MS = {Topic.REQUESTS: _DAY_MS, Topic.REJECTS: 7 * _DAY_MS}


class LogError(StreamrankError):
    """The log cannot be used as it is."""


class LogUnavailable(LogError):
    """The log did not answer, or did not take a write. The write may have happened; trying again may work."""


class EventsGone(LogError):
    """Something other than `prune` deleted events. The log goes on at `resumes_at`."""

    def __init__(self, log: object, partition: int, offset: int, resumes_at: int) -> None:
        super().__init__(
            f"events are gone from {log}: partition {partition} no longer has offset {offset:,}. "
            "A ranking needs the whole history: restore the log from a backup, or save the rest with "
            "`streamrank export --salvage` and import that into a new log"
        )
        self.offset, self.resumes_at = offset, resumes_at


@dataclass(frozen=True, slots=True)
class Batch:
    """Consecutive committed records of one partition, as columns."""

    offsets: Sequence[int]
    # Append times, in epoch milliseconds.
    times: Sequence[int]
    # Empty on the events topic, where a record's own `board` decides.
    keys: Sequence[bytes | None]
    # A record without a value has b"".
    values: Sequence[bytes]

    def index_of(self, offset: int) -> int:
        """How many of the records come before that offset."""
        return bisect_left(self.offsets, offset)

    def part(self, start: int, end: int | None = None) -> "Batch":
        return Batch(
            self.offsets[start:end], self.times[start:end], self.keys[start:end], self.values[start:end]
        )

    def only(self, indexes: Sequence[int]) -> "Batch":
        offsets, times, values = self.offsets, self.times, self.values
        keys = [self.keys[at] for at in indexes] if self.keys else ()
        return Batch(
            [offsets[at] for at in indexes],
            [times[at] for at in indexes],
            keys,
            [values[at] for at in indexes],
        )


@dataclass(frozen=True)
class Pruning:
    """What to take out of one partition's events. All else keeps its offset and its append time."""

    # The partition's `pruned_to` when this was worked out.
    since: int
    # The offset after the expiry, which itself stays.
    until: int
    # Offsets, in order.
    removed: Sequence[int]
    replaced: Mapping[int, bytes]
    # Whether the bytes must leave the disk too, and not just the log.
    erases: bool = False

    @property
    def last_changed(self) -> int:
        return max([*self.removed[-1:], *self.replaced], default=-1)

    @property
    def pruned_to(self) -> int:
        """If nothing changes, all that could be replayed before still can be."""
        return self.until if self.last_changed >= 0 else self.since

    def removes(self, offset: int) -> bool:
        return offset in self.removed[(at := bisect_left(self.removed, offset)) : at + 1]

    def removed_from(self, batch: Batch) -> set[int]:
        first, end = (bisect_left(self.removed, at) for at in (batch.offsets[0], batch.offsets[-1] + 1))
        return set(self.removed[first:end])

    def applied_to(self, batch: Batch) -> Batch:
        if removed := self.removed_from(batch):
            batch = batch.only([at for at, offset in enumerate(batch.offsets) if offset not in removed])
        if not self.replaced:
            return batch
        return Batch(
            batch.offsets, batch.times, (), list(map(self.replaced.get, batch.offsets, batch.values))
        )


@dataclass(frozen=True, slots=True)
class Forwarding:
    """From where on records on the wrong partition are forwarded. Earlier ones may have been sent again."""

    # Where each partition then ended.
    ends: tuple[int, ...] = ()
    # In epoch milliseconds. It tells the records of a topic that was since created again.
    time: int = 0

    def covers(self, partition: int, offset: int, append_time: int) -> bool:
        return partition >= len(self.ends) or offset >= self.ends[partition] or append_time > self.time


class Readable(Protocol):
    """Enough to replay. An export file provides it too."""

    # Whether a record can be on the wrong partition.
    checks_routing: bool = True
    # None where nothing is forwarded: only streamrank writes to an embedded log.
    forwarding: Forwarding | None = None

    @property
    def partitions(self) -> int:
        """How many the log had at creation. Every topic but the requests has as many."""

    def partition_for(self, topic: Topic, key: bytes) -> int:
        """Where a key lives, by Kafka's default partitioner and the count at creation."""

    async def bounds(self, topic: Topic, partition: int) -> tuple[int, int]:
        """The first offset still kept, and the one after the last that can be read.

        Pruned events still begin at 0.
        """

    async def pruned_to(self, partition: int) -> int:
        """Events before this offset may have been pruned, so only a fold that reaches it is a true one."""

    def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        """Non-empty batches from `start` up to but without `end`; with no end, follows for ever.

        Events that are gone but not pruned raise EventsGone. Other topics begin with whatever is still kept.
        """


class Log(Readable, Protocol):
    async def partitions_of(self, topic: Topic) -> range:
        """The partitions that exist now, those added after creation included."""

    async def append(self, topic: Topic, partition: int, records: Sequence[Record]) -> int:
        """Writes in order, and returns the last record's offset once all are durable."""

    async def append_all(
        self, topic: Topic, records: Mapping[int, Sequence[Record]]
    ) -> dict[int, Sequence[int]]:
        """`append` to several partitions, giving each record's offset: other writers' may lie between."""

    async def probe(self) -> None:
        """Raises LogUnavailable if the log does not answer, or is known to take no writes."""

    async def prune(self, partition: int, pruning: Pruning) -> None:
        """All or nothing, for every reader. It refuses if another prune came first."""

    async def finish_pruning(self, partition: int) -> None:
        """Deletes what a prune that was killed had already replaced."""

    async def remove_rejects(self, partition: int, offsets: Collection[int]) -> None:
        """The others may get new offsets."""

    async def scrub(self) -> None:
        """Takes what was deleted or replaced off the disk, as far as the back end allows."""

    async def close(self) -> None: ...


def home(log: Readable, board: str) -> int:
    return log.partition_for(Topic.EVENTS, board.encode())


def partitions_for(log: Readable, board: str | None) -> Sequence[int]:
    """Those that hold the board, or every board."""
    return range(log.partitions) if board is None else [home(log, board)]
