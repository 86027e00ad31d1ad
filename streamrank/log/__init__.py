"""Opens a log by its URL: a file path, or kafka://host:port[,host:port][/prefix]."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from streamrank.log.port import Log, LogError

MAX_PARTITIONS = 1_000


def is_kafka(url: str) -> bool:
    return url.lower().startswith("kafka://")


def is_log(source: str) -> bool:
    """For a command that takes either a log or some other file."""
    from streamrank.log.sqlite.file import is_log_file

    return is_kafka(source) or is_log_file(Path(source))


async def open_log(
    url: str, *, create: bool = False, partitions: int | None = None, replicas: int | None = None
) -> Log:
    """With `create`, makes what is missing and checks what exists. `partitions` must match the log.

    `replicas` is for new topics on Kafka.
    """
    if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
        raise LogError(f"a log has from 1 to {MAX_PARTITIONS:,} partitions, not {partitions:,}")
    if is_kafka(url):
        from streamrank.log.kafka import Address, KafkaLog

        return await KafkaLog.open(
            Address.parse(url), create=create, partitions=partitions, replicas=replicas
        )
    if not url or "://" in url or url.lower().startswith("kafka:"):
        # The URL is not repeated, because it may hold a password.
        raise LogError("a log is a file path or kafka://host:port[,host:port][/prefix]")
    if replicas not in (None, 1):
        raise LogError("an embedded log is one file: replicas need Kafka")
    from streamrank.log.sqlite import SqliteLog

    return await SqliteLog.open(Path(url), create=create, partitions=partitions)


@asynccontextmanager
async def opened(
    url: str, *, create: bool = False, partitions: int | None = None, replicas: int | None = None
) -> AsyncIterator[Log]:
    log = await open_log(url, create=create, partitions=partitions, replicas=replicas)
    try:
        yield log
    finally:
        await log.close()
