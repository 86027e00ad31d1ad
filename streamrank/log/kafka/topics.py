"""How each topic is configured: creating it so, and refusing one that would lose records."""

from collections.abc import Mapping
from functools import partial

from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.errors import InvalidPartitionsError, TopicAlreadyExistsError
from aiokafka.protocol.admin import CreatePartitionsRequest, CreateTopicsRequest, DescribeConfigsRequest

from streamrank.log.kafka.cluster import REQUEST_TIMEOUT_MS, Cluster, TryAgain, check
from streamrank.log.kafka.producer import MAX_BATCH_BYTES
from streamrank.log.port import COMPACTION_LAG_MS, RETENTION_MS, TABLES, LogError, Topic

META = "meta"
REPLICAS = 3

_TIMEOUT_MS = REQUEST_TIMEOUT_MS // 2
_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_KEPT_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_REQUIRED: dict[str, dict[str, str]] = {
    Topic.EVENTS: _KEPT_FOR_EVER | _APPEND_TIME,
    **{name: {"cleanup.policy": "compact"} for name in (*TABLES, META)},
}
# Kafka never compacts the segment that it is writing, and by default that one holds a gigabyte or a week.
_COMPACTED_SOON = {
    "segment.bytes": 16 * 1024 * 1024,
    "segment.ms": 3_600_000,
    "delete.retention.ms": 3_600_000,
    "min.compaction.lag.ms": COMPACTION_LAG_MS,
}
_PREFERRED: dict[str, Mapping[str, object]] = {
    Topic.EVENTS: {"unclean.leader.election.enable": "false"},
    **dict.fromkeys(TABLES, _COMPACTED_SOON),
    **{
        topic: {"cleanup.policy": "delete", "retention.ms": kept, "segment.ms": kept // 4}
        for topic, kept in RETENTION_MS.items()
    },
}


async def create(cluster: Cluster, counts: Mapping[str, int]) -> dict[str, int]:
    """Creates the topics unless someone else just has, and gives the partitions that each really has."""
    full_name, replicas = cluster.address.topic, min(REPLICAS, cluster.size)
    common = _APPEND_TIME | {
        "max.message.bytes": MAX_BATCH_BYTES,
        "min.insync.replicas": max(1, replicas - 1),
    }
    wanted: list[tuple[object, ...]] = []
    for name, count in counts.items():
        config = {**common, **_PREFERRED.get(name, {}), **_REQUIRED.get(name, {})}
        wanted.append(
            (full_name(name), count, replicas, [], [(key, str(value)) for key, value in config.items()])
        )

    async def attempt() -> None:
        response = await cluster.ask(CreateTopicsRequest(wanted, _TIMEOUT_MS, validate_only=False))
        for topic, code, detail in response.topic_errors:
            if code != TopicAlreadyExistsError.errno:
                check(code, f"create topic {topic}", detail)

    await cluster.retrying(attempt)
    return await cluster.retrying(partial(_visible, cluster, dict.fromkeys(counts, 1)))


async def grow(cluster: Cluster, counts: Mapping[str, int]) -> None:
    wanted = [(cluster.address.topic(name), (count, None)) for name, count in counts.items()]

    async def attempt() -> None:
        response = await cluster.ask(CreatePartitionsRequest(wanted, _TIMEOUT_MS, validate_only=False))
        for topic, code, detail in response.topic_errors:
            # Someone else just has.
            if code != InvalidPartitionsError.errno:
                check(code, f"add partitions to {topic}", detail)

    await cluster.retrying(attempt)
    await cluster.retrying(partial(_visible, cluster, counts))


async def existing(cluster: Cluster) -> dict[str, int]:
    """The partitions of each of the log's topics that exists, by its short name."""
    names = {cluster.address.topic(name): name for name in (*Topic, META)}
    return {names[topic]: count for topic, count in (await cluster.describe(list(names))).items()}


async def check_configs(cluster: Cluster, found: Mapping[str, int]) -> None:
    required = {cluster.address.topic(name): _REQUIRED[name] for name in found if name in _REQUIRED}
    resources = [(ConfigResourceType.TOPIC, topic, list(config)) for topic, config in required.items()]

    async def attempt() -> list[str]:
        faults = []
        for code, detail, _, topic, entries in (
            await cluster.ask(DescribeConfigsRequest(resources))
        ).resources:
            check(code, f"describe the configuration of {topic}", detail)
            if wrong := {key: value for key, value, *_ in entries if value != required[topic][key]}:
                faults.append(_fault(cluster, topic, wrong, required[topic]))
        return faults

    if required and (faults := await cluster.retrying(attempt)):
        raise LogError("\n".join(faults))


def _fault(cluster: Cluster, topic: str, wrong: Mapping[str, str], required: Mapping[str, str]) -> str:
    need = "be compacted, and never expire"
    if topic == cluster.address.topic(Topic.EVENTS):
        need = "keep every record for ever, stamped with its append time"
    has = ", ".join(f"{key}={wrong[key]}" for key in sorted(wrong))
    fix = ",".join(f"{key}={required[key]}" for key in sorted(wrong))
    login = "" if cluster.address.protocol == "PLAINTEXT" else " --command-config client.properties"
    return (
        f"topic {topic} must {need}, but has {has}. Fix it with:\n"
        f"  kafka-configs.sh --bootstrap-server {','.join(cluster.address.brokers)}{login} --alter"
        f" --entity-type topics --entity-name {topic} --add-config {fix}"
    )


async def _visible(cluster: Cluster, least: Mapping[str, int]) -> dict[str, int]:
    """Brokers learn of a change a moment after the controller has made it."""
    found = await existing(cluster)
    if late := [name for name, count in least.items() if found.get(name, 0) < count]:
        raise TryAgain(f"topic {cluster.address.topic(late[0])} is not ready")
    return {name: found[name] for name in least}
