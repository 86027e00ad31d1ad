"""A client's work, done straight on the topics. The gateway is this, behind HTTP."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from functools import cached_property

from cachetools import LRUCache

from streamrank.client.connection import Connection, Offer
from streamrank.client.copies import Mirrored
from streamrank.errors import NotInSettings
from streamrank.log.port import Log, LogUnavailable, Topic, home
from streamrank.messages import codec
from streamrank.messages.outputs import Ranking, Reject, Request
from streamrank.tables import answers, published, writer
from streamrank.tables.dispatch import Dispatcher
from streamrank.tables.messages import Assignment, Boards, Selection, Sent, Tally
from streamrank.tables.mirror import Mirror
from streamrank.tables.pagination import Pager
from streamrank.tables.recent import Recent
from streamrank.tables.rerank import Candidates, Reranked, Reranker

# A batch for more boards is a producer's, and is spared the bookkeeping.
_BOARDS_OF_A_JUDGE = 1_000
_LOADING_S, _TRAILING_S = 10.0, 0.5
_BOARDS_KEPT = 10_000


class LogConnection(Connection):
    def __init__(self, log: Log) -> None:
        self.log = log
        self._mirror: Mirror | None = None
        self._written: LRUCache[str, int] = LRUCache(_BOARDS_KEPT)
        self._births: dict[int, int] = {}
        self._requests = Recent(log, Topic.REQUESTS, lambda key, value: (key, value))
        self._rejects = Recent(log, Topic.REJECTS, _place_of_reject)

    @property
    def mirror(self) -> Mirror:
        """Started on first use: a producer needs none."""
        self._mirror = self._mirror or Mirror(self.log)
        return self._mirror

    @cached_property
    def dispatcher(self) -> Dispatcher:
        return Dispatcher(self.mirror)

    @cached_property
    def _pager(self) -> Pager:
        return Pager(self.mirror)

    @cached_property
    def _copies(self) -> Mirrored:
        return Mirrored(self.mirror)

    async def loaded(self) -> Mirror:
        mirror = self.mirror
        if not await mirror.until(None, lambda: mirror.ready, _LOADING_S):
            raise LogUnavailable("still reading what is published: try again shortly")
        return mirror

    async def send(self, records: Sequence[bytes]) -> Sent:
        answered = await self._answered(records) if self._mirror else {}
        if any(request.task is not None or request.pool for request in answered.values()):
            writer.checked_boards(records)
            records = list(records)
            for index, request in answered.items():
                settings = self.mirror.terms(request.board).settings
                records[index] = answers.tagged(records[index], request, settings)
        receipt = await writer.append_events(self.log, records)
        if len(receipt) <= _BOARDS_OF_A_JUDGE:
            self._written.update(receipt)
        for request in answered.values():
            self.dispatcher.answered(request, receipt[request.board])
        return Sent(len(records), dict(receipt))

    async def reached(self, board: str, offset: int, wait: float) -> bool:
        return await (await self.loaded()).reached(board, offset, wait)

    async def boards(self, search: str, skip: int, limit: int) -> Boards:
        mirror, wanted = await self.loaded(), search.casefold()
        names = [name for name in mirror.names() if wanted in name.casefold()] if wanted else mirror.names()
        return Boards(len(names), [mirror.summaries[name] for name in names[skip : skip + limit]])

    async def ranking(self, board: str, selection: Selection) -> Ranking | None:
        await self.loaded()
        return await self._pager.page(board, selection)

    def reranker(self, board: str) -> Reranker | None:
        return self._copies.at_hand(board) if self._mirror and self._mirror.ready else None

    async def rerank(self, board: str, asked: Candidates) -> Reranked:
        await self.loaded()
        return self._copies.at_hand(board).rerank(asked)

    async def follow(self, board: str, view: str | None) -> AsyncGenerator[Ranking]:
        (await self.loaded()).check_view(board, view)
        async with aclosing(published.follow_rankings(self.log, board, view)) as rankings:
            async for ranking in rankings:
                yield ranking

    async def next(self, board: str, judge: str | None, pool: str | None, wait: float) -> Offer:
        mirror = await self.loaded()

        def look() -> Offer | None:
            terms = mirror.terms(board)
            if not terms.is_over_for(pool):
                return self.dispatcher.assign(board, judge, terms.pool_of(pool))
            return "settled" if self._is_current(board) and pool in (None, *terms.settings.pools) else None

        # A shared request falls free with time, which is no change to the board: hence the last look.
        if offer := await mirror.until(board, look, wait) or look():
            return offer
        known = mirror.terms(board).settings.pools
        if pool is not None and pool not in known and board in mirror.rankings and self._is_current(board):
            raise NotInSettings(board, "pool", pool, known)
        return "later"

    async def held(self, board: str, judge: str, pool: str | None) -> list[Assignment]:
        terms = (await self.loaded()).terms(board)
        return self.dispatcher.held(board, judge, terms.pool_of(pool))

    async def request(self, board: str, request_id: str, *, patient: bool = False) -> Request | None:
        """One that the processor really made, even if it closed before this process started."""
        mirror, key = await self.loaded(), request_id.encode()
        request = self.dispatcher.request(request_id)
        if request is None and (patient or mirror.tags_answers(board)):
            partition = self.log.partition_for(Topic.REQUESTS, key)
            request = codec.decode_output(await self._requests.find(partition, key) or b"", Request)
        if request is None and patient:
            # Another gateway may have seen it, and handed it out, a moment before this one.
            request = await mirror.until(board, lambda: mirror.request(request_id), _TRAILING_S)
        return request if request and request.board == board else None

    async def tally(self, board: str, pool: str | None, offsets: Sequence[int]) -> Tally:
        mirror, partition = await self.loaded(), home(self.log, board)
        terms = mirror.terms(board)
        settled = terms.is_over_for(pool) and self._is_current(board)
        tally = Tally(mirror.offset(board), settled, terms.is_spent(pool), [], await self._birth(partition))
        # A reject is written before the ranking that covers it.
        if folded := [offset for offset in offsets if offset <= tally.offset]:
            rejects = await self._rejects.read(partition)
            tally.rejected = [offset for offset in folded if (partition, offset) in rejects]
        return tally

    async def close(self) -> None:
        """Leaves the log open."""
        if self._mirror:
            await self._mirror.close()

    async def _answered(self, records: Sequence[bytes]) -> dict[int, Request]:
        """The request that each answer among them is for, by its index."""
        found = {}
        for index, named in enumerate(map(answers.request_named, records)):
            if named and (request := await self.request(*named)):
                found[index] = request
        return found

    async def _birth(self, partition: int) -> int | None:
        if partition not in self._births:
            first, end = await self.log.bounds(Topic.EVENTS, partition)
            async with aclosing(self.log.read(Topic.EVENTS, partition, first, end)) as batches:
                if batch := await anext(batches, None):
                    self._births[partition] = batch.times[0]
        return self._births.get(partition)

    def _is_current(self, board: str) -> bool:
        """What was just sent from here may unsettle a board."""
        return self.mirror.offset(board) >= self._written.get(board, -1)


def _place_of_reject(_: bytes | None, value: bytes) -> tuple[tuple[int, int] | None, bytes]:
    reject = codec.decode_output(value, Reject)
    return (reject.partition, reject.offset) if reject else None, b""
