"""Tells whether a log is still the one that was folded, and not another under the same name."""

from contextlib import aclosing
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from streamrank.log.port import Batch, Log, Topic


class RecordFingerprint(NamedTuple):
    """One record of the log. Its hash covers the append time, so the same event sent again differs."""

    offset: int
    hash: str

    @staticmethod
    def of(batch: Batch, index: int) -> "RecordFingerprint":
        return RecordFingerprint(
            batch.offsets[index], xxh3_64_hexdigest(b"%d %b" % (batch.times[index], batch.values[index]))
        )


class Identity(NamedTuple):
    """The first and the last record folded."""

    first: RecordFingerprint
    last: RecordFingerprint

    async def holds_in(self, log: Log, partition: int) -> bool:
        if (await log.bounds(Topic.EVENTS, partition))[1] <= self.last.offset:
            return False
        for fingerprint in self:
            async with aclosing(
                log.read(Topic.EVENTS, partition, fingerprint.offset, fingerprint.offset + 1)
            ) as reading:
                found = [RecordFingerprint.of(batch, 0) async for batch in reading]
            # A prune may have removed or changed any record before its expiry.
            if found != [fingerprint] and fingerprint.offset >= await log.pruned_to(partition) - 1:
                return False
        return True
