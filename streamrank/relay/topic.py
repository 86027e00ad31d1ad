"""Someone else's Kafka topic, read through the log's own connections, TLS and SASL."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, closing
from functools import partial

import xxhash
from aiokafka.protocol.metadata import MetadataRequest

from streamrank.errors import StreamrankError
from streamrank.log.kafka import Address, KafkaLog, reading
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.port import Batch, Log, Topic
from streamrank.relay.bookmarks import Bookmark, fingerprint


class ForeignTopic:
    def __init__(self, url: str) -> None:
        address = Address.parse(url)
        if not url.partition("://")[2].partition("/")[2]:
            raise StreamrankError("name the topic to import: kafka://host:port/topic")
        self.name = address.prefix
        self._cluster = Cluster(address)

    async def identity(self, log: Log) -> str:
        """The same through any of the cluster's addresses. Refuses the log's own events."""
        if self.name not in await self._cluster.retrying(partial(self._cluster.describe, [self.name])):
            raise StreamrankError(f"topic {self.name} does not exist")
        cluster_id = await self._cluster_id(self._cluster)
        if isinstance(log, KafkaLog) and self.name == log.address.topic(Topic.EVENTS):
            with closing(Cluster(log.address)) as own:
                if await self._cluster_id(own) == cluster_id:
                    raise StreamrankError(
                        f"{self.name} is this log's own topic: it cannot be relayed to itself"
                    )
        return xxhash.xxh3_64_hexdigest(f"{cluster_id}/{self.name}".encode())[:8]

    async def partitions(self, patience: float) -> range:
        return range(
            await self._cluster.retrying(partial(self._cluster.count_partitions, self.name), patience)
        )

    async def bounds(self, partition: int) -> tuple[int, int]:
        return await reading.bounds(self._cluster, self.name, partition)

    def read(self, partition: int, start: int, end: int | None) -> AsyncGenerator[Batch]:
        return reading.read(self._cluster, self.name, partition, start, end, events=False)

    async def holds(self, partition: int, bookmark: Bookmark) -> bool:
        """Whether the bookmark's record is still where it was."""
        first, end = await self.bounds(partition)
        if first <= bookmark.last < end:
            async with aclosing(self.read(partition, bookmark.last, bookmark.last + 1)) as batches:
                async for batch in batches:
                    return fingerprint(batch.values[0], batch.times[0]) == bookmark.fingerprint
        return False

    def close(self) -> None:
        self._cluster.close()

    async def _cluster_id(self, cluster: Cluster) -> str:
        request = MetadataRequest([self.name], allow_auto_topic_creation=False)
        return str((await cluster.retrying(partial(cluster.ask, request))).cluster_id)
