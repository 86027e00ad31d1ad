"""The published tables, followed into memory. Values stay bytes until somebody asks for them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from streamrank.log.port import Log, Topic
from streamrank.messages.outputs import Ranking, Request
from streamrank.messages.settings import Settings
from streamrank.tables.messages import BoardSummary, Card
from streamrank.tables.table_reader import TableReader

Value = TypeVar("Value")


class _Row(msgspec.Struct, gc=False):
    offset: int


class Terms(msgspec.Struct):
    """What a published ranking says about asking for more."""

    settings: Settings = Settings()
    unspent: dict[str, int] = {}
    settled: bool = False


_decode_terms = msgspec.json.Decoder(Terms).decode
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
        # By partition, the highest offset of any ranking.
        self.folded: dict[int, int] = {}
        self._board_of_request: dict[bytes, str] = {}
        self._names: list[str] | None = None
        self._changes: WeakValueDictionary[str | None, asyncio.Event] = WeakValueDictionary()
        self._failure: Exception | None = None
        self._tasks = [
            asyncio.create_task(self._keep(follow, partition))
            for follow in (self._follow_rankings, self._follow_requests)
            for partition in range(log.partitions)
        ]
        self._loading = len(self._tasks)

    @property
    def ready(self) -> bool:
        return not self._loading and self._failure is None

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

    def fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        self._announce(list(self._changes))

    def names(self) -> list[str]:
        if self._names is None:
            self._names = sorted(self.summaries)
        return self._names

    def ranking(self, board: str) -> Ranking | None:
        return _decode_ranking(self.rankings[board]) if board in self.rankings else None

    def terms(self, board: str) -> Terms:
        return _decode_terms(self.rankings.get(board, b"{}"))

    def cards(self, board: str, entities: Iterable[str]) -> list[Card]:
        rows = self.ratings.get(board, {})
        return [_decode_card(rows[entity]) if entity in rows else Card(entity) for entity in entities]

    def offset(self, board: str) -> int:
        summary = self.summaries.get(board)
        return -1 if summary is None else summary.offset

    def request(self, request_id: str) -> Request | None:
        """One that is open."""
        key = request_id.encode()
        board = self._board_of_request.get(key)
        return None if board is None else decode_request(self.open[board][key])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)

    async def _keep(self, follow: Callable[[int], Awaitable[None]], partition: int) -> None:
        try:
            await follow(partition)
        except Exception as error:
            self.fail(error)

    def _caught_up(self) -> None:
        self._loading -= 1
        self._announce([None])

    async def _follow_rankings(self, partition: int) -> None:
        rankings = TableReader(self._log, Topic.RANKINGS, partition, partial(self._take_ranking, partition))
        rows = TableReader(self._log, Topic.RATINGS, partition, self._take_row)
        await rankings.load()
        await rows.load()
        self._caught_up()
        # A ranking is written after its rows, so they lie before the present end of their topic.
        await rankings.follow(first=rows.catch_up)

    async def _follow_requests(self, partition: int) -> None:
        requests = TableReader(self._log, Topic.OPEN, partition, self._take_request)
        await requests.load()
        self._caught_up()
        await requests.follow()

    def _take_ranking(self, partition: int, key: bytes, value: bytes) -> None:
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
            self.folded[partition] = max(summary.offset, self.folded.get(partition, -1))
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
            del self.open[self._board_of_request.pop(key)][key]

    def _announce(self, boards: Iterable[str | None]) -> None:
        for board in boards:
            if change := self._changes.pop(board, None):
                change.set()
