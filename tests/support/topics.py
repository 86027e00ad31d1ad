"""Reading a log in one call, and doing to its topics what an operator or another client might."""

import asyncio
from contextlib import asynccontextmanager

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streamrank.log.kafka import Address


async def until(condition, seconds=60):
    """Waits for an async condition to hold."""
    async with asyncio.timeout(seconds):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def read_all(log, topic, partition=0, start=0, end=None):
    """(offset, value) of each record, by default up to the present end."""
    if end is None:
        _, end = await log.bounds(topic, partition)
    batches = log.read(topic, partition, start, end)
    return [pair async for batch in batches for pair in zip(batch.offsets, batch.values, strict=True)]


@asynccontextmanager
async def administering(url):
    address = Address.parse(url, environ={})
    client = AIOKafkaAdminClient(bootstrap_servers=address.brokers)
    await client.start()
    try:
        yield Admin(client, address)
    finally:
        await client.close()


class Admin:
    """Topics go by their short names. Each change returns once the broker shows it."""

    def __init__(self, client, address):
        self._client, self._address = client, address

    async def partitions(self):
        """The partition count of each of the log's topics."""
        prefix = self._address.topic("")
        return {
            topic["topic"].removeprefix(prefix): len(topic["partitions"])
            for topic in await self._client.describe_topics()
            if topic["topic"].startswith(prefix)
        }

    async def brokers(self):
        return len((await self._client.describe_cluster())["brokers"])

    async def groups(self):
        return [name for name, *_ in await self._client.list_consumer_groups()]

    async def replicas(self, name):
        [topic] = await self._client.describe_topics([self._address.topic(name)])
        return [len(partition["replicas"]) for partition in topic["partitions"]]

    async def config(self, name):
        [response] = await self._client.describe_configs([self._resource(name)])
        return {key: value for key, value, *_ in response.resources[0][4]}

    async def create(self, name, partitions=1, config=None):
        topic = NewTopic(self._address.topic(name), partitions, 1, topic_configs=config)
        await self._client.create_topics([topic])
        await self._until_count(name, partitions)

    async def delete(self, name):
        await self._client.delete_topics([self._address.topic(name)])
        await self._until_count(name, None)

    async def grow(self, name, partitions):
        await self._client.create_partitions({self._address.topic(name): NewPartitions(partitions)})
        await self._until_count(name, partitions)

    async def configure(self, name, config):
        """Replaces all that the topic overrides."""
        await self._client.alter_configs([self._resource(name, config)])

        async def shown():
            return config.items() <= (await self.config(name)).items()

        await until(shown)

    async def delete_before(self, name, partition, offset):
        where = TopicPartition(self._address.topic(name), partition)
        await self._client.delete_records({where: RecordsToDelete(offset)})

    async def compact_eagerly(self, name):
        """From now on each write closes a segment, and what it replaced goes within a second or so."""
        eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0.0", "delete.retention.ms": "0"}
        await self.configure(
            name, {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"} | eager
        )

    def _resource(self, name, config=None):
        return ConfigResource(ConfigResourceType.TOPIC, self._address.topic(name), config)

    async def _until_count(self, name, count):
        async def shown():
            return (await self.partitions()).get(name) == count

        await until(shown)
