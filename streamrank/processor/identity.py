"""Tells whether a log is still the one that was folded, and not another under the same name."""

from contextlib import aclosing
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from streamrank.log.port import Batch, Log, Topic


class Landmark(NamedTuple):
    """One record of the log. Its hash covers the append time, so the same event sent again differs."""

    offset: int
    hash: str

    @staticmethod
    def of(batch: Batch, index: int) -> "Landmark":
        return Landmark(
            batch.offsets[index], xxh3_64_hexdigest(b"%d %b" % (batch.times[index], batch.values[index]))
        )


class Identity(NamedTuple):
    """The first and the last record folded."""

    first: Landmark
    last: Landmark

    async def holds_in(self, log: Log, partition: int) -> bool:
        if (await log.bounds(Topic.EVENTS, partition))[1] <= self.last.offset:
            return False
        for landmark in self:
            async with aclosing(
                log.read(Topic.EVENTS, partition, landmark.offset, landmark.offset + 1)
            ) as reading:
                found = [Landmark.of(batch, 0) async for batch in reading]
            # A prune may have removed or changed any record before its expiry.
            if found != [landmark] and landmark.offset >= await log.pruned_to(partition) - 1:
                return False
        return True
