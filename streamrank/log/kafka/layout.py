"""Finds or creates a log's topics. Kafka forgets a topic's first partition count, so `.meta` records it."""

import time
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import msgspec

from streamrank.log.base import check_format, check_partitions
from streamrank.log.kafka import reading, topics
from streamrank.log.kafka.cluster import Cluster, Forbidden
from streamrank.log.kafka.producer import PartitionProducer
from streamrank.log.kafka.topics import META
from streamrank.log.partitioner import partition_of
from streamrank.log.port import Forwarding, LogError, Topic

FORMAT = 1
REQUEST_PARTITIONS = 8

_OPEN_PATIENCE_S = 2.0
_KEY = b"log"
_SAMPLE = 200


class _Meta(msgspec.Struct):
    format: int
    partitions: int = 0
    forwarding: Forwarding | None = None


class Layout(NamedTuple):
    partitions: int
    request_partitions: int
    forwarding: Forwarding | None


_NOTHING_RECORDED = _Meta(FORMAT)


async def find(cluster: Cluster) -> Layout:
    """It needs rights on the events alone."""
    others = [name for name in topics.NAMES if name != Topic.EVENTS]
    found = await cluster.retrying(partial(topics.existing, cluster, others), _OPEN_PATIENCE_S)
    if Topic.EVENTS not in found:
        raise LogError(
            f"there is no log at {cluster.address}: topic {cluster.address.topic(Topic.EVENTS)} does not "
            "exist. `streamrank run` or `import` creates one"
        )
    recorded = _NOTHING_RECORDED
    try:
        if await cluster.retrying(partial(cluster.describe, [cluster.address.topic(META)])):
            recorded = await _recorded(cluster)
    except Forbidden:
        await _refuse_if_grown(cluster, found[Topic.EVENTS])
    return Layout(_count(found, recorded), found.get(Topic.REQUESTS, REQUEST_PARTITIONS), recorded.forwarding)


async def ensure(cluster: Cluster, partitions: int | None, replicas: int | None) -> Layout:
    """`find`, after creating what is missing and checking what exists."""
    address = cluster.address
    found = await cluster.retrying(partial(topics.existing, cluster), _OPEN_PATIENCE_S)
    recorded = await _recorded(cluster) if META in found else _NOTHING_RECORDED
    await topics.check_configs(cluster, found)
    count = _count(found, recorded) if Topic.EVENTS in found else partitions or recorded.partitions or 1
    check_partitions(address, count, partitions)
    wanted: dict[str, int] = {**dict.fromkeys(Topic, count), Topic.REQUESTS: REQUEST_PARTITIONS, META: 1}
    for names in ([Topic.EVENTS], wanted):
        if missing := {name: wanted[name] for name in names if name not in found}:
            if await topics.create(cluster, missing, replicas):
                # Someone else was quicker, or the broker's view was stale: what we found is out of date.
                return await ensure(cluster, partitions, replicas)
            found |= missing
    # Any number of partitions will do for the requests.
    if short := [topic for topic in Topic if topic is not Topic.REQUESTS and found[topic] < count]:
        await topics.grow(cluster, dict.fromkeys(short, count))
    forwarding = recorded.forwarding or await _begin_forwarding(cluster, found, recorded)
    if (meta := _Meta(FORMAT, count, forwarding)) != recorded:
        record = _KEY, msgspec.json.encode(meta)
        await PartitionProducer(cluster, address.topic(META), 0).commits.submit([record])
    topics.report_replicas(cluster, found, replicas)
    return Layout(count, found[Topic.REQUESTS], forwarding)


async def _begin_forwarding(cluster: Cluster, found: Mapping[str, int], recorded: _Meta) -> Forwarding:
    """From the start, unless a release that rejected such records has used the log."""
    if recorded is _NOTHING_RECORDED:
        return Forwarding()
    topic = cluster.address.topic(Topic.EVENTS)
    ends = [(await reading.bounds(cluster, topic, partition))[1] for partition in range(found[Topic.EVENTS])]
    return Forwarding(tuple(ends), time.time_ns() // 1_000_000)


def _count(found: Mapping[str, int], recorded: _Meta) -> int:
    """A topic never loses partitions: with fewer than recorded, it was deleted and created again."""
    return min(recorded.partitions or found[Topic.EVENTS], found[Topic.EVENTS])


async def _refuse_if_grown(cluster: Cluster, count: int) -> None:
    """Without `.meta`, only the oldest records' keys can show that the log began with fewer partitions."""
    topic = cluster.address.topic(Topic.EVENTS)
    placed: list[tuple[bytes, int]] = []
    for partition in range(count if count > 1 else 0):
        first, end = await reading.bounds(cluster, topic, partition)
        async for batch in reading.read(
            cluster, topic, partition, first, min(end, first + _SAMPLE), events=False
        ):
            placed += [(key, partition) for key in batch.keys if key and key != b"*"]

    def explains(size: int) -> bool:
        fits = [partition_of(key, size) == partition for key, partition in placed if partition < size]
        return bool(fits) and all(fits)

    if not explains(count) and any(map(explains, range(1, count))):
        raise Forbidden(
            f"topic {topic} seems to have gained partitions. To find its boards, this user also needs Read "
            f"on topic {cluster.address.topic(META)}"
        )


async def _recorded(cluster: Cluster) -> _Meta:
    topic, value = cluster.address.topic(META), b""
    async for batch in reading.read(
        cluster, topic, 0, *await reading.bounds(cluster, topic, 0), events=False
    ):
        value = dict(zip(batch.keys, batch.values, strict=True)).get(_KEY, value)
    if not value:
        return _NOTHING_RECORDED
    try:
        meta = msgspec.json.decode(value, type=_Meta)
    except msgspec.DecodeError as error:
        raise LogError(f"topic {topic} was not written by streamrank: {error}") from None
    check_format(cluster.address, meta.format, FORMAT)
    return meta
