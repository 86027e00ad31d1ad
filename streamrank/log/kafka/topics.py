"""How each topic is configured: creating it so, and refusing one that would lose records."""

import logging
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import (
    CreatePartitionsRequest,
    CreateTopicsRequest,
    DeleteRecordsRequest,
    DescribeConfigsRequest,
)

from streamrank.log.kafka.cluster import BROKER_TIMEOUT_MS, Cluster, TryAgain, check
from streamrank.log.kafka.producer import MAX_BATCH_BYTES
from streamrank.log.port import COMPACTION_LAG_MS, RETENTION_MS, TABLES, LogError, Topic

META = "meta"
# What a prune saved of the events that it deleted. The first prune creates it.
KEPT = "kept"
NAMES = (*Topic, META, KEPT)
REPLICAS = 3

Config = Mapping[str, object]

_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_KEPT_FOR_EVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_REQUIRED: dict[str, dict[str, str]] = {
    **dict.fromkeys((Topic.EVENTS, KEPT), _KEPT_FOR_EVER | _APPEND_TIME),
    **{name: {"cleanup.policy": "compact"} for name in (*TABLES, META)},
}
_CLEAN_ELECTIONS: dict[str, object] = {"unclean.leader.election.enable": "false"}
_DAY_MS = 86_400_000
_LAG = "min.compaction.lag.ms"
# Kafka never compacts the segment that it is writing, and by default that one holds a gigabyte or a week.
_COMPACTED_SOON = {
    "segment.bytes": 16 * 1024 * 1024,
    "segment.ms": 3_600_000,
    "delete.retention.ms": 3_600_000,
    _LAG: COMPACTION_LAG_MS,
}
_PREFERRED: dict[str, Config] = {
    # Kafka drops only whole segments, so their age decides how long pruned bytes stay on its disks.
    **dict.fromkeys((Topic.EVENTS, KEPT), _CLEAN_ELECTIONS | {"segment.ms": _DAY_MS}),
    **dict.fromkeys(TABLES, _COMPACTED_SOON),
    Topic.CHECKPOINTS: _COMPACTED_SOON | {"max.compaction.lag.ms": _DAY_MS},
    **{
        topic: {"cleanup.policy": "delete", "retention.ms": kept, "segment.ms": kept // 4}
        for topic, kept in RETENTION_MS.items()
    },
}
# What to offer a cluster that sets a floor under segments, as managed ones do.
_SECOND_BEST = {"segment.bytes": 100 * 1024 * 1024, "segment.ms": 4 * 3_600_000}
_NOT_ALLOWED = (errors.PolicyViolationError.errno, errors.InvalidConfigurationError.errno)

logger = logging.getLogger(__name__)


async def existing(cluster: Cluster, optional: Iterable[str] = (KEPT,)) -> dict[str, int]:
    """The partitions of each of the log's topics that exists, by its short name."""
    names = {cluster.address.topic(name): name for name in NAMES}
    counts = await cluster.describe(list(names), set(map(cluster.address.topic, optional)))
    return {names[topic]: count for topic, count in counts.items()}


async def create(cluster: Cluster, counts: Mapping[str, int], replicas: int | None) -> set[str]:
    """Creates the topics, and gives those that turned out to exist already."""
    created = _Creation(cluster, counts)
    existed = await created.run(replicas or await created.most_replicas())
    await cluster.retrying(partial(_visible, cluster, dict.fromkeys(counts, 1)))
    return existed


class _Creation:
    """Asks for the preferred settings, and settles for what the cluster's policy allows of them."""

    def __init__(self, cluster: Cluster, counts: Mapping[str, int]) -> None:
        self._cluster, self._counts = cluster, counts

    async def most_replicas(self) -> int:
        """KRaft also places replicas on a broker that is down for the moment, which no metadata lists."""
        name = next(iter(self._counts))
        for replicas in range(REPLICAS, self._cluster.size, -1):
            [(code, _)] = await self._ask({name: _REQUIRED.get(name, {})}, replicas, validate_only=True)
            if not code:
                return replicas
        return min(REPLICAS, self._cluster.size)

    async def run(self, replicas: int) -> set[str]:
        common = _APPEND_TIME | {
            "max.message.bytes": MAX_BATCH_BYTES,
            "min.insync.replicas": max(1, replicas - 1),
        }
        configs = {
            name: {**common, **_PREFERRED.get(name, {}), **_REQUIRED.get(name, {})} for name in self._counts
        }
        existed = set()
        for name, (code, detail) in zip(configs, await self._ask(configs, replicas), strict=True):
            if code in _NOT_ALLOWED:
                allowed = await self._allowed(name, configs[name], replicas)
                [(code, detail)] = await self._ask({name: allowed}, replicas)
            if code == errors.TopicAlreadyExistsError.errno:
                existed.add(name)
            else:
                check(code, f"create topic {self._cluster.address.topic(name)}", detail)
        return existed

    async def _allowed(self, name: str, preferred: Config, replicas: int) -> Config:
        config: dict[str, object] = {**_REQUIRED.get(name, {})}
        for key in [key for key in preferred if key not in config]:
            for value in (preferred[key], *([_SECOND_BEST[key]] if key in _SECOND_BEST else [])):
                [(code, _)] = await self._ask({name: config | {key: value}}, replicas, validate_only=True)
                if code not in _NOT_ALLOWED:
                    config[key] = value
                    break
            else:
                topic = self._cluster.address.topic(name)
                logger.info("The cluster does not allow %s=%s on topic %s", key, preferred[key], topic)
        return config

    async def _ask(
        self, configs: Mapping[str, Config], replicas: int, *, validate_only: bool = False
    ) -> list[tuple[int, str | None]]:
        """The error code and its detail for each topic, once none is a passing error."""
        topic = self._cluster.address.topic
        wanted: list[tuple[object, ...]] = [
            (topic(name), self._counts[name], replicas, [], [(key, str(config[key])) for key in config])
            for name, config in configs.items()
        ]

        async def attempt() -> list[tuple[int, str | None]]:
            request = CreateTopicsRequest(wanted, BROKER_TIMEOUT_MS, validate_only=validate_only)
            answers = {}
            for name, code, detail in (await self._cluster.ask_controller(request)).topic_errors:
                with suppress(LogError):
                    check(code, f"create topic {name}", detail)
                answers[name] = code, detail
            return [answers[topic(name)] for name in configs]

        return await self._cluster.retrying(attempt)


async def grow(cluster: Cluster, counts: Mapping[str, int]) -> None:
    wanted = [(cluster.address.topic(name), (count, None)) for name, count in counts.items()]

    async def attempt() -> None:
        request = CreatePartitionsRequest(wanted, BROKER_TIMEOUT_MS, validate_only=False)
        for topic, code, detail in (await cluster.ask_controller(request)).topic_errors:
            # Someone else just has.
            if code != errors.InvalidPartitionsError.errno:
                check(code, f"add partitions to {topic}", detail)

    await cluster.retrying(attempt)
    await cluster.retrying(partial(_visible, cluster, counts))


async def ensure_kept(cluster: Cluster) -> None:
    """With as many partitions and replicas as the events have."""
    found = await cluster.retrying(partial(existing, cluster, set(NAMES) - {Topic.EVENTS, KEPT}))
    wanted = {KEPT: found[Topic.EVENTS]}
    if KEPT not in found:
        await create(cluster, wanted, cluster.replicas[cluster.address.topic(Topic.EVENTS)])
    elif found[KEPT] < wanted[KEPT]:
        await grow(cluster, wanted)
    await check_configs(cluster, [KEPT])


async def delete_before(cluster: Cluster, topic: str, partition: int, offset: int) -> None:
    async def attempt() -> None:
        async with cluster.leader(topic, partition) as leader:
            response = await leader.ask(
                DeleteRecordsRequest([(topic, [(partition, offset)])], BROKER_TIMEOUT_MS)
            )
        _, _, code, *_ = response.topics[0][1][0]
        check(code, f"delete records of {topic}")

    if offset:
        await cluster.retrying(attempt)


def report_replicas(cluster: Cluster, names: Iterable[str], replicas: int | None) -> None:
    wanted = replicas or min(REPLICAS, cluster.size)
    counts = {topic: cluster.replicas[topic] for topic in map(cluster.address.topic, names)}
    if short := [f"{topic} has {count}" for topic, count in counts.items() if count < wanted]:
        logger.warning(
            "Too few replicas: %s, and %d are wanted. Losing a broker can lose records. Add replicas with "
            "kafka-reassign-partitions.sh, and then raise min.insync.replicas",
            ", ".join(sorted(short)),
            wanted,
        )


async def check_configs(cluster: Cluster, names: Collection[str]) -> None:
    """Refuses settings that lose records, and warns of one that only misleads readers for a moment."""
    faults = []
    for name, config in (await cluster.retrying(partial(_configs, cluster, names))).items():
        required = _REQUIRED[name]
        if any(config.get(key, value) != value for key, value in required.items()):
            need = "be compacted, and never expire"
            if required["cleanup.policy"] == "delete":
                need = "keep every record for ever, stamped with its append time"
            faults.append(_fault(cluster, name, f"must {need}", config, required))
        elif name in TABLES and int(config.get(_LAG, COMPACTION_LAG_MS)) < COMPACTION_LAG_MS:
            need = "should delay compaction, or a reader can miss a row that is being replaced"
            logger.warning("%s", _fault(cluster, name, need, config, {_LAG: str(COMPACTION_LAG_MS)}))
    if faults:
        raise LogError("\n".join(faults))


async def _configs(cluster: Cluster, names: Collection[str]) -> dict[str, dict[str, str]]:
    checked = {cluster.address.topic(name): name for name in names if name in _REQUIRED}
    if not checked:
        return {}
    resources = [
        (ConfigResourceType.TOPIC, topic, [*_REQUIRED[name], _LAG]) for topic, name in checked.items()
    ]
    configs = {}
    for code, detail, _, topic, entries in (await cluster.ask(DescribeConfigsRequest(resources))).resources:
        check(code, f"describe the configuration of {topic}", detail)
        configs[checked[topic]] = {key: value for key, value, *_ in entries}
    return configs


def _fault(
    cluster: Cluster, name: str, need: str, config: Mapping[str, str], right: Mapping[str, str]
) -> str:
    topic = cluster.address.topic(name)
    wrong = sorted(key for key, value in right.items() if config.get(key, value) != value)
    has = ", ".join(f"{key}={config[key]}" for key in wrong)
    fix = ",".join(f"{key}={right[key]}" for key in wrong)
    login = "" if cluster.address.protocol == "PLAINTEXT" else " --command-config client.properties"
    return (
        f"topic {topic} {need}, but has {has}. Fix it with:\n"
        f"  kafka-configs.sh --bootstrap-server {','.join(cluster.address.brokers)}{login} --alter"
        f" --entity-type topics --entity-name {topic} --add-config {fix}"
    )


async def _visible(cluster: Cluster, least: Mapping[str, int]) -> None:
    """Brokers learn of a change a moment after the controller has made it."""
    found = await existing(cluster, set(NAMES) - set(least))
    if late := [name for name, count in least.items() if found.get(name, 0) < count]:
        raise TryAgain(f"topic {cluster.address.topic(late[0])} is not ready")
