"""The rules that both back ends share, so that they refuse the same things in the same words."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from streamrank.log.partitioner import partition_of
from streamrank.log.port import MAX_RECORD_BYTES, TABLES, Log, LogError, Record, Topic

# A batch is handed over once its values reach this size.
BATCH_BYTES = 2 * 1024 * 1024


class BaseLog(Log):
    def __init__(self, partitions: int, request_partitions: int) -> None:
        self._counts = dict.fromkeys(Topic, partitions) | {Topic.REQUESTS: request_partitions}

    @property
    def partitions(self) -> int:
        return self._counts[Topic.EVENTS]

    def partition_for(self, topic: Topic, key: bytes) -> int:
        return partition_of(key, self._counts[topic])

    async def append(self, topic: Topic, partition: int, records: Sequence[Record]) -> int:
        if not records:
            return (await self.bounds(topic, partition))[1] - 1
        return (await self.append_all(topic, {partition: records}))[partition][-1]

    async def append_all(
        self, topic: Topic, records: Mapping[int, Sequence[Record]]
    ) -> dict[int, Sequence[int]]:
        for some in records.values():
            _check_records(topic, some)
        return await self._write(topic, records)

    async def probe(self) -> None:
        await self.bounds(Topic.EVENTS, 0)

    @abstractmethod
    async def _write(self, topic: Topic, records: Mapping[int, Sequence[Record]]) -> dict[int, Sequence[int]]:
        """`append_all`, for records that are known to be acceptable."""


def _check_records(topic: Topic, records: Sequence[Record]) -> None:
    largest = max([len(key or b"") + len(value or b"") for key, value in records], default=0)
    if largest > MAX_RECORD_BYTES:
        raise LogError(f"a record for {topic} is {largest:,} bytes; the limit is {MAX_RECORD_BYTES:,}")
    if topic in TABLES and any(key is None for key, _ in records):
        raise LogError(f"a record for {topic} has no key, and a table needs one")


def check_format(log: object, found: int, known: int) -> None:
    if found > known:
        raise LogError(
            f"{log} has format {found}, and this streamrank reads up to {known}: upgrade streamrank"
        )


def check_partitions(log: object, found: int, asked: int | None) -> None:
    if asked not in (None, found):
        raise LogError(
            f"{log} was created with {found} partition(s), not {asked}. Leave the count out, or, "
            "to change it, export the log and import it into a new one"
        )


def pruned_meanwhile(log: object) -> LogError:
    return LogError(f"another `streamrank prune` is at work on {log}; run this one again when it has ended")


def past_the_end(log: object, partition: int, offset: int, end: int) -> LogError:
    return LogError(
        f"offset {offset:,} is past the end of {log}: partition {partition} ends at {end:,}. "
        "Was the log deleted and created again?"
    )
