"""Hands the records of one partition of a table to a function, through any outage."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import aclosing

import msgspec
from tenacity import before_sleep_log, retry, retry_if_exception_type, wait_fixed

from streamrank.log.port import Batch, Log, LogUnavailable, Topic
from streamrank.tables.published import table_and_end

logger = logging.getLogger(__name__)
_TAKEN_AT_ONCE = 5_000
_patiently = retry(
    retry=retry_if_exception_type(LogUnavailable),
    wait=wait_fixed(1),
    before_sleep=before_sleep_log(logger, logging.WARNING),
)


class TableReader:
    def __init__(self, log: Log, topic: Topic, partition: int, take: Callable[[bytes, bytes], None]) -> None:
        self._log, self._where, self._take = log, (topic, partition), take
        self._position = 0

    @_patiently
    async def load(self) -> None:
        table, self._position = await table_and_end(self._log, *self._where)
        while table:
            self._take_one(*table.popitem())
            if len(table) % _TAKEN_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def catch_up(self) -> None:
        _, end = await self._log.bounds(*self._where)
        async for batch in self._log.read(*self._where, self._position, end):
            self._take_batch(batch)
        self._position = end

    @_patiently
    async def follow(self, after: Sequence["TableReader"] = ()) -> None:
        """For ever. The tables in `after` catch up between reading each batch and handing it over."""
        async with aclosing(self._log.read(*self._where, self._position)) as batches:
            async for batch in batches:
                for table in after:
                    await table.catch_up()
                self._take_batch(batch)

    def _take_batch(self, batch: Batch) -> None:
        for key, value in zip(batch.keys, batch.values, strict=True):
            self._take_one(key or b"", value)
        self._position = batch.offsets[-1] + 1

    def _take_one(self, key: bytes, value: bytes) -> None:
        try:
            self._take(key, value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            logger.warning("Skipped a published record that is not streamrank's, %.200r: %s", key, error)
