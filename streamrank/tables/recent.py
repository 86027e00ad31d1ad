"""The latest records of a topic that is not a table. They are read only when somebody asks."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from cachetools import FIFOCache

from streamrank.log.port import Log, Topic

_KEPT_OF_A_PARTITION = 25_000
_FRESH_S = 0.1


@dataclass
class _Partition:
    position: int = 0
    read_at: float = -math.inf
    values: FIFOCache[Hashable, bytes] = field(default_factory=lambda: FIFOCache(_KEPT_OF_A_PARTITION))
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Recent:
    def __init__(
        self, log: Log, topic: Topic, index: Callable[[bytes | None, bytes], tuple[Hashable, bytes]]
    ):
        """`index` gives, for a record's key and value, what to find it by and what to keep of it."""
        self._log, self._topic, self._index = log, topic, index
        self._partitions: defaultdict[int, _Partition] = defaultdict(_Partition)

    async def read(self, number: int) -> FIFOCache[Hashable, bytes]:
        """Up to the partition's present end."""
        partition = self._partitions[number]
        first, end = await self._log.bounds(self._topic, number)
        async with partition.reading:
            start = max(first, partition.position, end - _KEPT_OF_A_PARTITION)
            if start < end:
                async for batch in self._log.read(self._topic, number, start, end):
                    partition.values.update(map(self._index, batch.keys, batch.values))
                partition.position = end
            partition.read_at = time.monotonic()
        return partition.values

    async def find(self, number: int, key: Hashable) -> bytes | None:
        """A run of keys that are not there costs one read."""
        partition = self._partitions[number]
        if key not in partition.values and time.monotonic() - partition.read_at > _FRESH_S:
            await self.read(number)
        return partition.values.get(key)
