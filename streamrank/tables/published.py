"""What is published, read back."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from time import monotonic
from typing import TypeVar

import msgspec

from streamrank.log.port import COMPACTION_LAG_MS, Log, LogError, Topic, partitions_for
from streamrank.messages.outputs import Ranking, Rating, Request, rating_prefix, view_key

Table = dict[bytes, bytes]
Output = TypeVar("Output", Ranking, Rating, Request)
logger = logging.getLogger(__name__)


async def read_table(log: Log, topic: Topic, partition: int, prefix: bytes = b"") -> Table:
    """The last value of each key that starts with `prefix`. Memory grows with the keys, not with history."""
    return (await table_and_end(log, topic, partition, prefix))[0]


async def table_and_end(log: Log, topic: Topic, partition: int, prefix: bytes = b"") -> tuple[Table, int]:
    """`read_table`, with the offset from which to follow it."""
    table: Table = {}
    start = 0
    while True:
        began = monotonic()
        _, end = await log.bounds(topic, partition)
        async for batch in log.read(topic, partition, start, end):
            for key, value in dict(zip(batch.keys, batch.values, strict=True)).items():
                if key is None or not key.startswith(prefix):
                    continue
                if value:
                    table[key] = value
                else:
                    table.pop(key, None)
        # During a slow read, compaction may have removed a record whose replacement lies past `end`.
        if monotonic() - began < COMPACTION_LAG_MS / 2000:
            return table, end
        start = end


async def rankings(log: Log, board: str | None = None) -> list[Ranking]:
    """The published ranking of every board, or of one, in order of name."""
    found = []
    for partition in partitions_for(log, board):
        table, _ = await _one_or_all(
            log, Topic.RANKINGS, partition, None if board is None else board.encode()
        )
        found += [_decode(Ranking, key, value) for key, value in table.items()]
    return sorted(found, key=lambda ranking: ranking.board)


async def views(log: Log, board: str | None = None) -> list[Ranking]:
    """The published ranking of each view, by board and then by view."""
    found = await _read(log, Ranking, Topic.VIEWS, board, rating_prefix(board))
    return sorted(found, key=lambda ranking: (ranking.board, ranking.view))


async def ratings(log: Log, board: str | None = None) -> list[Rating]:
    """The rows of the rating table, by board and then by entity."""
    rows = await _read(log, Rating, Topic.RATINGS, board, rating_prefix(board))
    return sorted(rows, key=lambda row: (row.board, row.entity))


async def open_requests(log: Log, board: str | None = None) -> list[Request]:
    """The requests that are neither answered nor withdrawn."""
    requests = await _read(log, Request, Topic.OPEN, board)
    return [request for request in requests if board in (None, request.board)]


async def follow_rankings(
    log: Log, board: str | None = None, view: str | None = None
) -> AsyncGenerator[Ranking]:
    """The current rankings, then their updates. A slow reader skips to the newer ones.

    A board's `offset` never goes back, unless a tombstone withdraws its ranking first.
    """
    topic, key = Topic.RANKINGS, None if board is None else board.encode()
    if board is not None and view is not None:
        topic, key = Topic.VIEWS, view_key(board, view)
    updates: asyncio.Queue[Ranking | Exception] = asyncio.Queue(1)

    async def relay(partition: int) -> None:
        try:
            async with aclosing(_follow_partition(log, topic, partition, key)) as followed:
                async for ranking in followed:
                    await updates.put(ranking)
        except Exception as error:
            await updates.put(error)

    relays = [asyncio.create_task(relay(partition)) for partition in partitions_for(log, board)]
    try:
        while True:
            update = await updates.get()
            if isinstance(update, Exception):
                raise update
            yield update
    finally:
        for task in relays:
            task.cancel()
        await asyncio.wait(relays)


async def _follow_partition(
    log: Log, topic: Topic, partition: int, wanted: bytes | None
) -> AsyncGenerator[Ranking]:
    table, end = await _one_or_all(log, topic, partition, wanted)
    reached: dict[bytes, int] = {}
    while table:
        name, current = table.popitem()
        if ranking := _ranking_or_warning(name, current):
            reached[name] = ranking.offset
            yield ranking
    async with aclosing(log.read(topic, partition, end)) as batches:
        async for batch in batches:
            newest: dict[bytes, Ranking] = {}
            for key, value in zip(batch.keys, batch.values, strict=True):
                if key is None or wanted not in (None, key):
                    continue
                if not value:
                    reached.pop(key, None)
                    newest.pop(key, None)
                # A worker that was paused may wake and write an older ranking.
                elif (ranking := _ranking_or_warning(key, value)) and ranking.offset >= reached.get(key, -1):
                    reached[key], newest[key] = ranking.offset, ranking
            for ranking in newest.values():
                yield ranking


async def _read(
    log: Log, kind: type[Output], topic: Topic, board: str | None, prefix: bytes = b""
) -> list[Output]:
    found = []
    for partition in partitions_for(log, board):
        table = await read_table(log, topic, partition, prefix)
        found += [_decode(kind, key, value) for key, value in table.items()]
    return found


async def _one_or_all(log: Log, topic: Topic, partition: int, wanted: bytes | None) -> tuple[Table, int]:
    table, end = await table_and_end(log, topic, partition, wanted or b"")
    return {key: value for key, value in table.items() if wanted in (None, key)}, end


def _ranking_or_warning(key: bytes, value: bytes) -> Ranking | None:
    try:
        return _decode(Ranking, key, value)
    except LogError as error:
        logger.warning("Skipped: %s", error)
        return None


def _decode(kind: type[Output], key: bytes, value: bytes) -> Output:
    try:
        return msgspec.json.decode(value, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        name = key[:200].decode(errors="replace")
        raise LogError(
            f"what is published under {name!r} is not a {kind.__name__.lower()}: {error}"
        ) from None
