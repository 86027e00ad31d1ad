"""The published tables, followed into memory. Values stay bytes until somebody asks for them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec
from cachetools import FIFOCache

from streamrank.client.messages import BoardSummary, Card
from streamrank.log.port import Log, LogUnavailable, Topic
from streamrank.outputs import Ranking, Request
from streamrank.views import table_and_end

Records = Iterable[tuple[bytes | None, bytes]]
Value = TypeVar("Value")
logger = logging.getLogger(__name__)

# So that a late answer can still be checked against its request.
_CLOSED_REQUESTS_KEPT = 50_000
_RETRY_S = 1.0


class _Row(msgspec.Struct, gc=False):
    offset: int


_decode_summary = msgspec.json.Decoder(BoardSummary).decode
_decode_ranking = msgspec.json.Decoder(Ranking).decode
_decode_card = msgspec.json.Decoder(Card).decode
_decode_row = msgspec.json.Decoder(_Row).decode
_decode_row_key = msgspec.json.Decoder(tuple[str, str]).decode
decode_request = msgspec.json.Decoder(Request).decode


class Mirror:
    """A board's rating rows here are never older than its ranking."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.summaries: dict[str, BoardSummary] = {}
        self.rankings: dict[str, bytes] = {}
        # By board, then by entity or by request id.
        self.ratings: dict[str, dict[str, bytes]] = {}
        self.open: dict[str, dict[bytes, bytes]] = {}
        self._board_of_request: dict[bytes, str] = {}
        self._closed: FIFOCache[bytes, bytes] = FIFOCache(_CLOSED_REQUESTS_KEPT)
        self._names: list[str] | None = None
        self._changes: WeakValueDictionary[str | None, asyncio.Event] = WeakValueDictionary()
        followers = [
            partial(follow, partition)
            for follow in (self._follow_rankings, self._follow_requests)
            for partition in range(log.partitions)
        ]
        self._behind: set[int] = set(range(len(followers)))
        self._failure: Exception | None = None
        self._tasks = [asyncio.create_task(self._keep(*each)) for each in enumerate(followers)]

    @property
    def ready(self) -> bool:
        return not self._behind and self._failure is None

    async def until(self, board: str | None, look: Callable[[], Value], seconds: float | None) -> Value:
        """Looks again at each change of the board, until `look` gives something true or the time is up.

        Board None stands for the mirror itself. Raises the error that stopped it, if one has.
        """
        if (found := look()) and self._failure is None:
            return found
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not found and self._failure is None:
                    change = self._changes.setdefault(board, asyncio.Event())
                    await change.wait()
                    found = look()
        if self._failure is not None:
            raise self._failure
        return found

    async def reached(self, board: str, offset: int, seconds: float) -> bool:
        return await self.until(board, lambda: self.offset(board) >= offset, seconds)

    async def watch(self) -> None:
        """Ends only by raising the error that stops the mirror."""
        await self.until(None, lambda: False, None)

    def names(self) -> list[str]:
        if self._names is None:
            self._names = sorted(self.summaries)
        return self._names

    def ranking(self, board: str) -> Ranking | None:
        return _decode_ranking(self.rankings[board]) if board in self.rankings else None

    def cards(self, board: str, entities: Iterable[str]) -> list[Card]:
        rows = self.ratings.get(board, {})
        return [_decode_card(rows[entity]) if entity in rows else Card(entity) for entity in entities]

    def offset(self, board: str) -> int:
        summary = self.summaries.get(board)
        return -1 if summary is None else summary.offset

    def request(self, request_id: str) -> Request | None:
        """One that is open, or was until lately."""
        key = request_id.encode()
        board = self._board_of_request.get(key)
        value = self._closed.get(key) if board is None else self.open[board][key]
        return None if value is None else decode_request(value)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def _keep(self, number: int, follow: Callable[[Callable[[], None]], Awaitable[None]]) -> None:
        def caught_up() -> None:
            self._behind.discard(number)
            self._announce([None])

        while self._failure is None:
            try:
                await follow(caught_up)
            except LogUnavailable as error:
                logger.warning("Reading what is published, again: %s", error)
                self._behind.add(number)
                await asyncio.sleep(_RETRY_S)
            except Exception as error:
                self._failure = error
                self._announce(list(self._changes))

    async def _follow_rankings(self, partition: int, caught_up: Callable[[], None]) -> None:
        log = self._log
        rankings, start = await table_and_end(log, Topic.RANKINGS, partition)
        rows, rows_read = await table_and_end(log, Topic.RATINGS, partition)
        for board in self._boards_of(partition, self.ratings):
            del self.ratings[board]
        _take_each(self._take_row, _drained(rows))
        gone = [(board.encode(), b"") for board in self._boards_of(partition, self.rankings)]
        _take_each(self._take_ranking, (record for record in gone if record[0] not in rankings))
        _take_each(self._take_ranking, _drained(rankings))
        caught_up()
        async with aclosing(log.read(Topic.RANKINGS, partition, start)) as batches:
            async for batch in batches:
                # A ranking is written after its rows, so they lie before the present end of their topic.
                _, end = await log.bounds(Topic.RATINGS, partition)
                async for more in log.read(Topic.RATINGS, partition, rows_read, end):
                    _take_each(self._take_row, zip(more.keys, more.values, strict=True))
                rows_read = end
                _take_each(self._take_ranking, zip(batch.keys, batch.values, strict=True))

    async def _follow_requests(self, partition: int, caught_up: Callable[[], None]) -> None:
        requests, start = await table_and_end(self._log, Topic.OPEN, partition)
        known = [key for board in self._boards_of(partition, self.open) for key in self.open[board]]
        _take_each(self._take_request, [(key, b"") for key in known if key not in requests])
        _take_each(self._take_request, _drained(requests))
        caught_up()
        async with aclosing(self._log.read(Topic.OPEN, partition, start)) as batches:
            async for batch in batches:
                _take_each(self._take_request, zip(batch.keys, batch.values, strict=True))

    def _boards_of(self, partition: int, boards: Iterable[str]) -> list[str]:
        return [b for b in boards if self._log.partition_for(Topic.EVENTS, b.encode()) == partition]

    def _take_ranking(self, key: bytes, value: bytes) -> None:
        board = key.decode()
        if not value:
            self.summaries.pop(board, None)
            self.rankings.pop(board, None)
            self._names = None
        # A worker that was paused may wake and write older records.
        elif (summary := _decode_summary(value)).offset >= self.offset(board):
            if board not in self.summaries:
                self._names = None
            self.summaries[board], self.rankings[board] = summary, value
        self._announce([board])

    def _take_row(self, key: bytes, value: bytes) -> None:
        board, entity = _decode_row_key(key)
        rows = self.ratings.setdefault(board, {})
        if not value:
            rows.pop(entity, None)
        elif _decode_row(value).offset >= (_decode_row(rows[entity]).offset if entity in rows else -1):
            rows[entity] = value

    def _take_request(self, key: bytes, value: bytes) -> None:
        if value:
            board = self._board_of_request.setdefault(key, decode_request(value).board)
            self.open.setdefault(board, {})[key] = value
            self._announce([board])
        elif key in self._board_of_request:
            self._closed[key] = self.open[self._board_of_request.pop(key)].pop(key)

    def _announce(self, boards: Iterable[str | None]) -> None:
        for board in boards:
            if change := self._changes.pop(board, None):
                change.set()


def _take_each(take: Callable[[bytes, bytes], None], records: Records) -> None:
    for key, value in records:
        try:
            take(key or b"", value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            logger.warning("Skipped a published record that is not streamrank's, %.200r: %s", key, error)


def _drained(table: dict[bytes, bytes]) -> Iterator[tuple[bytes, bytes]]:
    while table:
        yield table.popitem()
