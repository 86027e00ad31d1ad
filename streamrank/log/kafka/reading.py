"""Bounds and reads of any topic, committed records only."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from functools import partial

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, OffsetResetStrategy, PartitionRecords
from aiokafka.errors import OffsetOutOfRangeError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.memory_records import MemoryRecords

from streamrank.log.base import past_the_end
from streamrank.log.kafka.cluster import PATIENCE_S, Cluster, TryAgain, check
from streamrank.log.kafka.columns import Fetch, without_cycle
from streamrank.log.port import Batch, EventsGone

# A larger record batch still comes whole.
_FETCH_BYTES = 2 * 1024 * 1024
# The broker answers as soon as there is a record.
_FETCH_WAIT_MS = 2_000
# A broker never sends a record batch that is larger than ten seconds' quota.
_THROTTLED_FOR_S = 120.0


async def bounds(cluster: Cluster, topic: str, partition: int) -> tuple[int, int]:
    async def offset(which: int) -> int:
        async with cluster.leader(topic, partition) as leader:
            response = await leader.ask(OffsetRequest(-1, READ_COMMITTED, [(topic, [(partition, which)])]))
        _, code, _, found = response.topics[0][1][0]
        check(code, f"list the offsets of {topic}")
        return int(found)

    first = await cluster.retrying(partial(offset, OffsetResetStrategy.EARLIEST))
    return first, await cluster.retrying(partial(offset, OffsetResetStrategy.LATEST))


async def read(
    cluster: Cluster, topic: str, partition: int, start: int, end: int | None, *, events: bool
) -> AsyncGenerator[Batch]:
    """As `Log.read`. With `events`, keys are left out and records that are gone are an error."""
    # A follower outlasts any outage.
    patience = math.inf if end is None else PATIENCE_S
    while end is None or start < end:
        fetched = await cluster.retrying(partial(_fetch, cluster, topic, partition, start), patience)
        if fetched is None:
            first, last = await bounds(cluster, topic, partition)
            if start >= first:
                raise past_the_end(f"topic {topic}", partition, start, last)
            if events:
                raise EventsGone(f"topic {topic}", partition, start, first)
            start = first
            continue
        for batch in Fetch(fetched).batches(with_keys=not events, end=end):
            yield batch
            await asyncio.sleep(0)
        start = fetched.next_fetch_offset


async def _fetch(cluster: Cluster, topic: str, partition: int, offset: int) -> PartitionRecords | None:
    """None when the partition does not have that offset."""
    size, began = _FETCH_BYTES, time.monotonic()
    while True:
        wanted = [(topic, [(partition, offset, size)])]
        async with cluster.leader(topic, partition) as leader:
            response = await leader.ask(FetchRequest(_FETCH_WAIT_MS, 1, size, READ_COMMITTED, wanted))
        check(response.error_code, f"read {topic}")
        if response.topics:
            break
        # A fetch that would exceed a quota gets nothing. A smaller one may fit.
        size = max(size // 2, 1)
        if time.monotonic() - began > _THROTTLED_FOR_S:
            raise TryAgain(
                f"a quota lets nothing be read from {topic}; consumer_byte_rate must be at least 102400"
            )
    _, code, _, _, _, aborted, *_, data = response.topics[0][1][0]
    if code == OffsetOutOfRangeError.errno:
        return None
    check(code, f"read {topic}")
    where = TopicPartition(topic, partition)
    return without_cycle(
        PartitionRecords(where, MemoryRecords(data or b""), aborted, offset, None, None, True, READ_COMMITTED)
    )
