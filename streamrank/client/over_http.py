"""A client's work, done through a gateway."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx
import msgspec
from httpx_sse import aconnect_sse

from streamrank.client.connection import LONGEST_WAIT_S, UNPUBLISHED, Connection, Offer
from streamrank.client.copies import Fetched
from streamrank.errors import StreamrankError
from streamrank.log.port import LogUnavailable
from streamrank.messages.outputs import Ranking
from streamrank.tables.messages import Assignment, Boards, Selection, Sent
from streamrank.tables.rerank import Candidates, Reranked, Reranker

_PASSING = frozenset({429, 502, 503, 504})


class Refused(StreamrankError):
    """The gateway said no, and would say it again."""


class _Problem(msgspec.Struct):
    detail: str


class HttpConnection(Connection):
    def __init__(self, url: str, token: str | None) -> None:
        self._http = httpx.AsyncClient(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=httpx.Timeout(2 * LONGEST_WAIT_S, connect=10),
            limits=httpx.Limits(max_connections=None),
        )
        self._copies = Fetched(self.ranking)

    async def send(self, records: Sequence[bytes]) -> Sent:
        response = await self._post("/v1/events", b"[%b]" % b",".join(records))
        return msgspec.json.decode(_checked(response).content, type=Sent)

    async def reached(self, board: str, offset: int, wait: float) -> bool:
        response = await self._get(_path(board, "offset"), at_least=offset, wait=wait)
        self._copies.outdate(board, offset)
        return bool(_checked(response).json()["reached"])

    async def boards(self, search: str, skip: int, limit: int) -> Boards:
        response = await self._get("/v1/boards", search=search, skip=skip, limit=limit)
        return msgspec.json.decode(_checked(response).content, type=Boards)

    async def ranking(self, board: str, selection: Selection) -> Ranking | None:
        response = await self._get(_path(board, "ranking"), **selection._asdict())
        if response.status_code == 404 and UNPUBLISHED in response.text:
            return None
        return msgspec.json.decode(_checked(response).content, type=Ranking)

    def reranker(self, board: str) -> Reranker | None:
        return self._copies.at_hand(board)

    async def rerank(self, board: str, asked: Candidates) -> Reranked:
        if reranker := await self._copies.get(board):
            return reranker.rerank(asked)
        response = await self._post(_path(board, "rerank"), msgspec.json.encode(asked))
        return msgspec.json.decode(_checked(response).content, type=Reranked)

    async def follow(self, board: str, view: str | None) -> AsyncGenerator[Ranking]:
        query = {} if view is None else {"view": view}
        with _reaching():
            async with aconnect_sse(self._http, "GET", _path(board, "updates"), params=query) as stream:
                if not stream.response.is_success:
                    await stream.response.aread()
                    _checked(stream.response)
                async for update in stream.aiter_sse():
                    if update.data:
                        yield msgspec.json.decode(update.data, type=Ranking)
        raise LogUnavailable("the gateway ended the stream")

    async def next(self, board: str, judge: str | None, pool: str | None, wait: float) -> Offer:
        response = _checked(await self._get(_path(board, "next"), judge=judge, pool=pool, wait=wait))
        if response.status_code == 204:
            return "later" if "Retry-After" in response.headers else "settled"
        return msgspec.json.decode(response.content, type=Assignment)

    async def held(self, board: str, judge: str, pool: str | None) -> list[Assignment]:
        response = await self._get(_path(board, "held"), judge=judge, pool=pool)
        return msgspec.json.decode(_checked(response).content, type=list[Assignment])

    async def close(self) -> None:
        await self._http.aclose()

    async def _post(self, path: str, body: bytes) -> httpx.Response:
        with _reaching():
            return await self._http.post(path, content=body, headers={"Content-Type": "application/json"})

    async def _get(self, path: str, **query: Any) -> httpx.Response:
        with _reaching():
            return await self._http.get(path, params={k: v for k, v in query.items() if v is not None})


def _path(board: str, leaf: str) -> str:
    # A board named ".." must not be taken for the parent path.
    return f"/v1/boards/{quote(board, safe='').replace('.', '%2E')}/{leaf}"


@contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except httpx.TransportError as error:
        raise LogUnavailable(f"the gateway did not answer: {type(error).__name__} {error}") from None


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    try:
        cause = msgspec.json.decode(response.content, type=_Problem).detail
    except msgspec.DecodeError:
        cause = response.reason_phrase
    kind = LogUnavailable if response.status_code in _PASSING else Refused
    raise kind(f"the gateway answered {response.status_code}: {cause}")
