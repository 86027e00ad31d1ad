"""The client. The blocking one only runs this on a thread."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from functools import partial
from os import PathLike, fspath
from typing import Self, TypeVar

import msgspec
import orjson
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_random_exponential

from streamrank.client.connection import LONGEST_WAIT_S, MOST_BOARDS, MOST_ENTRIES, Connection, Offer
from streamrank.client.judging import Decide, Decision, Panel, answer_event
from streamrank.client.over_http import HttpConnection
from streamrank.client.over_log import LogConnection
from streamrank.errors import StreamrankError
from streamrank.log import opened
from streamrank.log.port import LogUnavailable
from streamrank.messages import codec
from streamrank.messages.events import identities
from streamrank.messages.jsonbytes import dumps
from streamrank.messages.outputs import Ranking
from streamrank.tables import writer
from streamrank.tables.messages import Assignment, BoardSummary, Selection, Sent
from streamrank.tables.rerank import Reranked, checked

Result = TypeVar("Result")
# Well under the gateway's limit for a body.
_BATCH_BYTES = 2 * 1024 * 1024
_RECONNECT_S = 0.5


class AsyncClient:
    """`url` is a gateway's, a `kafka://` URL or the path of an embedded log. Use it in `async with`.

    A call that finds the other end away keeps trying for `patience` seconds.
    """

    def __init__(self, url: str | PathLike[str], *, token: str | None = None, patience: float = 30) -> None:
        self._url, self._token, self._patience = fspath(url), token, patience
        self._resources = AsyncExitStack()
        self._opened: Connection | None = None

    @property
    def _connection(self) -> Connection:
        if self._opened is None:
            raise StreamrankError("the client is not open: use it inside `async with`")
        return self._opened

    async def __aenter__(self) -> Self:
        if self._url.lower().startswith(("http://", "https://")):
            self._opened = HttpConnection(self._url, self._token)
        else:
            self._opened = LogConnection(await self._resources.enter_async_context(opened(self._url)))
        self._resources.push_async_callback(self._connection.close)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._opened = None
        await self._resources.aclose()

    async def send(self, events: codec.EventLike | Iterable[codec.EventLike], *, wait: bool = False) -> Sent:
        """Returns once the events are durable or, with `wait`, in the published rankings.

        A bad event raises InvalidEvent, and nothing is sent.
        """
        several = [events] if isinstance(events, Mapping | msgspec.Struct) else events
        total = Sent(0, {})
        for batch in writer.batches(_counting_once(list(map(writer.record_of, several))), _BATCH_BYTES):
            sent = await self._retrying(partial(self._connection.send, batch))
            total.appended += sent.appended
            total.offsets |= sent.offsets
            total.ids = sent.ids and [*(total.ids or ()), *sent.ids]
        if wait:
            for board, offset in total.offsets.items():
                await self._wait_for(board, offset)
            total.published = True
        return total

    async def boards(self, search: str = "") -> list[BoardSummary]:
        """Every board whose name holds `search`, in any case."""
        found: list[BoardSummary] = []
        while True:
            page = await self._retrying(partial(self._connection.boards, search, len(found), MOST_BOARDS))
            found += page.boards
            if len(found) >= page.total:
                return found

    async def ranking(
        self,
        board: str,
        *,
        view: str | None = None,
        skip: int = 0,
        limit: int | None = None,
        search: str = "",
    ) -> Ranking | None:
        """What is published now, or None before that. By default it holds the leading entries."""
        if skip < 0 or not (limit is None or 1 <= limit <= MOST_ENTRIES):
            raise ValueError(f"`skip` is 0 or more, and `limit` is from 1 to {MOST_ENTRIES:,}")
        return await self._retrying(
            partial(self._connection.ranking, board, Selection(skip, limit, search, view=view))
        )

    async def rerank(
        self, board: str, candidates: Iterable[str | int], *, explore: float = 0.0, seed: int | None = None
    ) -> Reranked:
        """The candidates, best first. What the board cannot compare stays in the order given.

        With `explore`, uncertain entities get their chance, and 1 suits most uses. `seed` repeats its luck.
        """
        asked = checked(candidates, explore, seed)
        if reranker := self._connection.reranker(board):
            return reranker.rerank(asked)
        return await self._retrying(partial(self._connection.rerank, board, asked))

    async def follow(self, board: str, *, view: str | None = None) -> AsyncGenerator[Ranking]:
        """The ranking now and as it changes, through any outage. A slow reader skips to the newer ones."""
        offset = -1
        await self._retrying(partial(self._connection.boards, board, 0, 1))
        while True:
            try:
                async with aclosing(self._connection.follow(board, view)) as rankings:
                    async for ranking in rankings:
                        if ranking.offset > offset:
                            offset = ranking.offset
                            yield ranking
            except LogUnavailable:
                await asyncio.sleep(_RECONNECT_S)

    async def next(
        self, board: str, *, judge: str | None = None, pool: str | None = None, wait: float = 5
    ) -> Assignment | None:
        """None when the board is settled, or has nothing for this judge within `wait` seconds."""
        offer = await self._offer(board, judge, pool, min(wait, LONGEST_WAIT_S))
        return offer if isinstance(offer, Assignment) else None

    async def answer(
        self, question: Assignment, verdict: Decision, *, judge: str | None = None, wait: bool = False
    ) -> Sent:
        """`verdict` is the best entity or entities, by card or by name; TIE; or None to skip."""
        return await self.send(answer_event(question, verdict, judge), wait=wait)

    async def judge(
        self,
        board: str,
        decide: Decide,
        *,
        name: str | None = None,
        pool: str | None = None,
        concurrency: int = 8,
        attempts: int = 4,
        limit: int | None = None,
    ) -> int:
        """Answers with `decide` until the board or pool settles or `limit` is reached; says how many.

        `decide` may be async. Where it raises `attempts` times on one question, its error is raised here.
        """
        if concurrency < 1 or attempts < 1:
            raise ValueError("`concurrency` and `attempts` are 1 or more")
        if not (name := name or pool):
            raise ValueError("a judge needs a `name` or a `pool`")
        ask = partial(self._offer, board, name, pool, 1)
        held = partial(self._retrying, partial(self._connection.held, board, name, pool))
        panel = Panel(ask, held, self.send, name, math.inf if limit is None else limit)
        return await panel.run(decide, concurrency, attempts)

    async def _offer(self, board: str, judge: str | None, pool: str | None, wait: float) -> Offer:
        offer: Offer = await self._retrying(partial(self._connection.next, board, judge, pool, wait))
        return offer

    async def _wait_for(self, board: str, offset: int) -> None:
        deadline = time.monotonic() + self._patience
        while (left := deadline - time.monotonic()) > 0:
            if await self._retrying(
                partial(self._connection.reached, board, offset, min(left, LONGEST_WAIT_S))
            ):
                return
        raise StreamrankError(
            f"the events are in the log, but board {board!r} has not caught up in {self._patience:g} s: "
            "is `streamrank run` running?"
        )

    async def _retrying(self, call: Callable[[], Awaitable[Result]]) -> Result:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(LogUnavailable),
            stop=stop_after_delay(self._patience),
            wait=wait_random_exponential(multiplier=0.1, max=2),
            reraise=True,
        )
        return await retrying(call)


def _counting_once(records: list[bytes]) -> list[bytes]:
    """Checked, and with an id for each event that would otherwise count again when it is sent again."""
    events, call = writer.decoded(records), uuid.uuid4().hex
    return [
        record if identity else dumps(orjson.loads(record) | {"id": f"{call}-{index}"})
        for index, (record, identity) in enumerate(zip(records, identities(events), strict=True))
    ]
