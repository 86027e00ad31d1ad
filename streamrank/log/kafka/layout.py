"""Finds or creates a log's topics. Kafka forgets a topic's first partition count, so `.meta` records it."""

from functools import partial

import msgspec

from streamrank.log.base import check_format, check_partitions
from streamrank.log.kafka import reading, topics
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.kafka.producer import PartitionProducer
from streamrank.log.kafka.topics import META
from streamrank.log.port import LogError, Topic

FORMAT = 1
REQUEST_PARTITIONS = 8

_OPEN_PATIENCE_S = 2.0
_KEY = b"log"


class _Meta(msgspec.Struct):
    format: int
    partitions: int = 0


async def ensure(cluster: Cluster, *, create: bool, partitions: int | None) -> tuple[int, int]:
    """The partition counts of the log and of its requests. Without `create` it changes and checks nothing."""
    address = cluster.address
    found = await cluster.retrying(partial(topics.existing, cluster), _OPEN_PATIENCE_S)
    is_new = Topic.EVENTS not in found
    if is_new and not create:
        raise LogError(
            f"there is no log at {address}: topic {address.topic(Topic.EVENTS)} does not exist. "
            "`streamrank run` or `import` creates one"
        )
    recorded = await _recorded(cluster) if META in found else None
    if create:
        await topics.check_configs(cluster, found)
    if is_new:
        found |= await topics.create(cluster, {Topic.EVENTS: partitions or recorded or 1})
        # A producer of someone else's may have made the broker create it first, with the broker's defaults.
        await topics.check_configs(cluster, {Topic.EVENTS: found[Topic.EVENTS]})
    # A topic never loses partitions: with fewer than recorded, it was deleted and created again.
    count = found[Topic.EVENTS] if is_new or not recorded else min(recorded, found[Topic.EVENTS])
    check_partitions(address, count, partitions)
    if create:
        found |= await _complete(cluster, found, count)
        if count != recorded:
            record = _KEY, msgspec.json.encode(_Meta(FORMAT, count))
            await PartitionProducer(cluster, address.topic(META), 0).commits.submit([record])
    return count, found.get(Topic.REQUESTS, REQUEST_PARTITIONS)


async def _complete(cluster: Cluster, found: dict[str, int], count: int) -> dict[str, int]:
    wanted: dict[str, int] = {**dict.fromkeys(Topic, count), Topic.REQUESTS: REQUEST_PARTITIONS, META: 1}
    missing = {name: size for name, size in wanted.items() if name not in found}
    created = await topics.create(cluster, missing) if missing else {}
    # Any number of partitions will do for the requests.
    outputs = [topic for topic in Topic if topic is not Topic.REQUESTS]
    if short := [topic for topic in outputs if (found | created)[topic] < count]:
        await topics.grow(cluster, dict.fromkeys(short, count))
    return created


async def _recorded(cluster: Cluster) -> int | None:
    topic, value = cluster.address.topic(META), b""
    async for batch in reading.read(
        cluster, topic, 0, *await reading.bounds(cluster, topic, 0), events=False
    ):
        value = dict(zip(batch.keys, batch.values, strict=True)).get(_KEY, value)
    if not value:
        return None
    try:
        meta = msgspec.json.decode(value, type=_Meta)
    except msgspec.DecodeError as error:
        raise LogError(f"topic {topic} was not written by streamrank: {error}") from None
    check_format(cluster.address, meta.format, FORMAT)
    return meta.partitions
