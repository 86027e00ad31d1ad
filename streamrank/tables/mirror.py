"""The published tables, followed into memory. Values stay bytes until somebody asks for them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import TypeVar
from weakref import WeakValueDictionary

import msgspec

from streamrank.errors import NotInSettings
from streamrank.log.port import Log, Topic
from streamrank.messages.outputs import Ranking, Request, Text, text_key, view_key
from streamrank.messages.settings import Settings
from streamrank.tables.messages import BoardSummary, Card
from streamrank.tables.table_reader import TableReader

Key = TypeVar("Key")
Value = TypeVar("Value")


class _Row(msgspec.Struct, gc=False):
    offset: int


class Terms(msgspec.Struct):
    """What a published ranking says about asking for more."""

    settings: Settings = Settings()
    unspent: dict[str, int] = {}
    settled: bool = False

    def pool_of(self, named: str | None) -> str:
        return named or self.settings.default_pool

    def is_spent(self, pool: str | None) -> bool:
        return self.unspent.get(self.pool_of(pool)) == 0

    def is_over_for(self, pool: str | None) -> bool:
        return self.settled or self.is_spent(pool)


# A judge's every call reads them, and a ranking is mostly entries.
_decode_terms = lru_cache(64)(msgspec.json.Decoder(Terms).decode)
_decode_summary = msgspec.json.Decoder(BoardSummary).decode
_decode_ranking = msgspec.json.Decoder(Ranking).decode
_decode_text = msgspec.json.Decoder(Text).decode
_decode_card = msgspec.json.Decoder(Card).decode
_decode_row = msgspec.json.Decoder(_Row).decode
_decode_row_key = msgspec.json.Decoder(tuple[str, str]).decode
decode_request = msgspec.json.Decoder(Request).decode


class Mirror:
    """A board's rating rows and views here are never older than its ranking."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.summaries: dict[str, BoardSummary] = {}
        self.rankings: dict[str, bytes] = {}
        # By their keys in their topics.
        self._views: dict[bytes, bytes] = {}
        self._texts: dict[bytes, bytes] = {}
        self._boards_with_texts: set[str] = set()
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
            for follow in (
                self._follow_rankings,
                partial(self._follow, Topic.OPEN, self._take_request),
                partial(self._follow, Topic.TEXTS, self._take_text),
            )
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

    def published(self, board: str, view: str | None) -> bytes | None:
        return self.rankings.get(board) if view is None else self._views.get(view_key(board, view))

    def ranking(self, board: str, view: str | None = None) -> Ranking | None:
        record = self.published(board, view)
        return None if record is None else _decode_ranking(record)

    def check_view(self, board: str, view: str | None) -> None:
        """A board that is not published yet may have any."""
        if (
            view is not None
            and board in self.rankings
            and view not in (known := self.terms(board).settings.views)
        ):
            raise NotInSettings(board, "view", view, known)

    def tags_answers(self, board: str) -> bool:
        """Whether the board's requests may have a task or a pool."""
        return board in self._boards_with_texts or bool(self.terms(board).settings.pools)

    def has_text(self, board: str, task: str, entity: str) -> bool:
        return text_key(board, task, entity) in self._texts

    def text(self, board: str, task: str, entity: str | None) -> Text | None:
        """An entity's response or, for None, the prompt."""
        record = self._texts.get(text_key(board, task, entity))
        return None if record is None else _decode_text(record)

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
        views = TableReader(self._log, Topic.VIEWS, partition, self._take_view)
        for table in (rankings, rows, views):
            await table.load()
        self._caught_up()
        # A ranking is written after its rows and views, so they lie before the present ends of their topics.
        await rankings.follow(after=(rows, views))

    async def _follow(self, topic: Topic, take: Callable[[bytes, bytes], None], partition: int) -> None:
        table = TableReader(self._log, topic, partition, take)
        await table.load()
        self._caught_up()
        await table.follow()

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
        _keep_newer(rows := self.ratings.setdefault(board, {}), entity, value)
        if not rows:
            del self.ratings[board]

    def _take_view(self, key: bytes, value: bytes) -> None:
        _keep_newer(self._views, key, value)

    def _take_text(self, key: bytes, value: bytes) -> None:
        if value:
            board, self._texts[key] = _decode_text(value).board, value
            self._boards_with_texts.add(board)
            self._announce([board])
        else:
            self._texts.pop(key, None)

    def _take_request(self, key: bytes, value: bytes) -> None:
        if value:
            board = self._board_of_request.setdefault(key, decode_request(value).board)
            self.open.setdefault(board, {})[key] = value
            self._announce([board])
        elif key in self._board_of_request:
            del self.open[board := self._board_of_request.pop(key)][key]
            if not self.open[board]:
                del self.open[board]

    def _announce(self, boards: Iterable[str | None]) -> None:
        for board in boards:
            if change := self._changes.pop(board, None):
                change.set()


def _keep_newer(table: dict[Key, bytes], key: Key, value: bytes) -> None:
    if not value:
        table.pop(key, None)
    elif _decode_row(value).offset >= (_decode_row(table[key]).offset if key in table else -1):
        table[key] = value
