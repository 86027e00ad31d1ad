"""The log on Kafka."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from functools import cache, partial
from typing import Self

from streamrank.log.base import BaseLog, check_partitions
from streamrank.log.kafka import layout, reading, topics
from streamrank.log.kafka.address import Address
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.kafka.columns import fetch_in_batches
from streamrank.log.kafka.kept import KeptEvents
from streamrank.log.kafka.producer import PartitionProducer
from streamrank.log.port import Batch, Pruning, Record, Topic

__all__ = ["Address", "KafkaLog", "fetch_in_batches"]


class KafkaLog(BaseLog):
    def __init__(self, cluster: Cluster, found: layout.Layout) -> None:
        super().__init__(found.partitions, found.request_partitions)
        self.address, self.forwarding = cluster.address, found.forwarding
        self._cluster = cluster
        self._producers: dict[tuple[Topic, int], PartitionProducer] = {}
        self._events = cache(partial(KeptEvents, cluster))

    @classmethod
    async def open(
        cls, address: Address, *, create: bool, partitions: int | None, replicas: int | None
    ) -> Self:
        cluster = Cluster(address)
        try:
            found = await (layout.ensure(cluster, partitions, replicas) if create else layout.find(cluster))
            check_partitions(address, found.partitions, partitions)
            return cls(cluster, found)
        except BaseException:
            cluster.close()
            raise

    async def partitions_of(self, topic: Topic) -> range:
        count = partial(self._cluster.count_partitions, self.address.topic(topic))
        return range(await self._cluster.retrying(count))

    async def bounds(self, topic: Topic, partition: int) -> tuple[int, int]:
        if topic is Topic.EVENTS:
            return await self._events(partition).bounds()
        return await reading.bounds(self._cluster, self.address.topic(topic), partition)

    async def pruned_to(self, partition: int) -> int:
        return await self._events(partition).pruned_to()

    def read(
        self, topic: Topic, partition: int, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[Batch]:
        if topic is Topic.EVENTS:
            return self._events(partition).read(start, end)
        return reading.read(self._cluster, self.address.topic(topic), partition, start, end, events=False)

    async def prune(self, partition: int, pruning: Pruning) -> None:
        await self._events(partition).prune(pruning)

    async def finish_pruning(self, partition: int) -> None:
        await self._events(partition).finish()

    async def remove_rejects(self, partition: int, offsets: Collection[int]) -> None:
        cut = max(offsets) + 1
        async for batch in self.read(Topic.REJECTS, partition, 0, cut):
            others = batch.only([at for at, offset in enumerate(batch.offsets) if offset not in offsets])
            await self.append(Topic.REJECTS, partition, list(zip(others.keys, others.values, strict=True)))
        await topics.delete_before(self._cluster, self.address.topic(Topic.REJECTS), partition, cut)

    async def scrub(self) -> None:
        """A client cannot hurry the brokers."""

    async def close(self) -> None:
        self._cluster.close()
        for producer in list(self._producers.values()):
            await producer.commits.idle()

    async def _write(self, topic: Topic, records: Mapping[int, Sequence[Record]]) -> dict[int, Sequence[int]]:
        writes = [
            self._producer(topic, partition).commits.submit(some) for partition, some in records.items()
        ]
        return dict(zip(records, await asyncio.gather(*writes), strict=True))

    def _producer(self, topic: Topic, partition: int) -> PartitionProducer:
        if (topic, partition) not in self._producers:
            # Events are read again at every replay, and checkpoints are compressed already.
            compress = topic not in (Topic.EVENTS, Topic.CHECKPOINTS)
            producer = PartitionProducer(
                self._cluster, self.address.topic(topic), partition, compress=compress
            )
            self._producers[topic, partition] = producer
        return self._producers[topic, partition]
