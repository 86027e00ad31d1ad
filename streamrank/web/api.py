"""The routes under /v1."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException

from streamrank.client.connection import LONGEST_WAIT_S, MOST_BOARDS, MOST_ENTRIES
from streamrank.insight.explain import Explanation
from streamrank.insight.history import Sample
from streamrank.messages import limits
from streamrank.messages.events import Event
from streamrank.messages.outputs import Ranking
from streamrank.tables.messages import Boards, Card, Question, Sent
from streamrank.web import metrics, voters
from streamrank.web.gateway import Gateway, caller_of, gateway_of, needs
from streamrank.web.openapi import answers, json_of
from streamrank.web.replies import reply, tagged

_LARGEST_NUMBER = 2**53
_STREAM_PAUSE_S, _STREAM_LOOK_S, _STREAM_KEEP_ALIVE_S = 0.1, 1.0, 15.0
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


class _AnyName(PathConvertor):
    """The path arrives decoded, and a board's name may hold slashes and line breaks."""

    regex = "(?s:.+)"


register_url_convertor("name", _AnyName())
router = APIRouter(prefix="/v1", tags=["streamrank"])

Board = Annotated[str, Path(min_length=1, description='Percent-encoded, "/" included.')]
Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_LENGTH)]
Judge = Annotated[
    str | None, Query(min_length=1, max_length=limits.NAME_LENGTH, description="Ignored for a voter.")
]
Number = Annotated[int, Query(ge=0, le=_LARGEST_NUMBER)]
Limit = Annotated[int | None, Query(ge=1, le=MOST_ENTRIES)]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT_S, description="The most seconds to wait.")]
_UNCHANGED = {304: {"description": "The ETag in If-None-Match still holds"}}


class Progress(msgspec.Struct):
    """How far a board's published ranking has got. Before the first, `offset` is -1."""

    offset: int
    reached: bool


@router.post(
    "/events",
    dependencies=needs("voter"),
    responses=answers(Sent, 400, 413),
    openapi_extra={"requestBody": {"required": True, **json_of(Event | list[Event])}},
)
async def post_events(request: Request, wait: Wait = 0) -> Response:
    """Appends one event or a list, and answers once they are durable. One bad event appends nothing.

    With `wait`, it also waits for the rankings that take them into account: see `published`.
    """
    connection, judge = gateway_of(request).connection, caller_of(request).fixed_judge
    records, ids = _records(await request.body()), None
    if judge is not None:
        await connection.loaded()
        records, ids = voters.vetted(records, judge, connection.dispatcher.request)
    sent = await connection.send(records)
    metrics.APPENDED.inc(sent.appended)
    sent.ids = ids
    if wait:
        mirror, deadline = connection.mirror, time.monotonic() + wait
        for board, offset in sent.offsets.items():
            if not await mirror.reached(board, offset, deadline - time.monotonic()):
                break
        else:
            sent.published = True
    return reply(sent)


@router.get("/boards", dependencies=needs("reader"), responses=answers(Boards) | _UNCHANGED)
async def list_boards(
    request: Request,
    search: str = "",
    skip: Number = 0,
    limit: Annotated[int, Query(ge=1, le=MOST_BOARDS)] = 100,
) -> Response:
    """The boards whose name holds `search`, in any case."""
    return tagged(request, await gateway_of(request).connection.boards(search, skip, limit))


@router.get(
    "/boards/{board:name}/ranking", dependencies=needs("reader"), responses=answers(Ranking, 404) | _UNCHANGED
)
async def get_ranking(request: Request, board: Board, skip: Number = 0, limit: Limit = None) -> Response:
    """The published ranking. `skip` and `limit` page through every entity, past the leading ones too."""
    gateway = gateway_of(request)
    published = await _published(gateway, board)
    return tagged(
        request, await gateway.connection.ranking(board, skip, limit) if skip or limit else published
    )


@router.get(
    "/boards/{board:name}/entities",
    dependencies=needs("reader"),
    responses=answers(list[Card], 404) | _UNCHANGED,
)
async def get_entities(request: Request, board: Board, skip: Number = 0, limit: Limit = None) -> Response:
    """The names, descriptions and images of a stretch of the ranking."""
    connection = gateway_of(request).connection
    ranking = await connection.ranking(board, skip, limit)
    if ranking is None:
        raise _unpublished()
    return tagged(request, connection.mirror.cards(board, [entry.entity for entry in ranking.entries]))


@router.get("/boards/{board:name}/offset", dependencies=needs("reader", "voter"), responses=answers(Progress))
async def get_offset(request: Request, board: Board, at_least: Number = 0, wait: Wait = 0) -> Response:
    """Waits for the board's ranking to reach an offset, such as one that posting events returned."""
    connection = gateway_of(request).connection
    reached = await connection.reached(board, at_least, wait)
    return reply(Progress(connection.mirror.offset(board), reached))


@router.get(
    "/boards/{board:name}/updates",
    dependencies=needs("reader"),
    response_class=StreamingResponse,
    responses=answers(None) | {200: {"content": {"text/event-stream": {}}}},
)
async def follow_ranking(request: Request, board: Board) -> Response:
    """Server-sent events: the ranking now and as it changes, up to ten times a second."""
    gateway = gateway_of(request)
    await gateway.connection.loaded()
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(_updates(gateway, board), media_type="text/event-stream", headers=headers)


@router.get(
    "/boards/{board:name}/next",
    dependencies=needs("voter"),
    responses=answers(Question)
    | {204: {"description": "None now; without Retry-After, the board is settled"}},
)
async def next_request(request: Request, board: Board, judge: Judge = None, wait: Wait = 0.5) -> Response:
    """A request that this judge has not had, with its entities' details."""
    offer = await gateway_of(request).connection.next(board, caller_of(request).fixed_judge or judge, wait)
    if isinstance(offer, Question):
        return reply(offer)
    again = {"Retry-After": "1"} if offer == "later" else {}
    return Response(status_code=204, headers={"Cache-Control": "no-store", **again})


@router.get("/boards/{board:name}/held", dependencies=needs("voter"), responses=answers(list[Question]))
async def held_requests(request: Request, board: Board, judge: Judge = None) -> Response:
    """The requests that `next` gave this judge and nobody has answered, for a judge who lost them."""
    judge = caller_of(request).fixed_judge or judge
    return reply(await gateway_of(request).connection.held(board, judge) if judge else [])


@router.get(
    "/boards/{board:name}/history",
    dependencies=needs("reader"),
    responses=answers(list[Sample], 404) | _UNCHANGED,
)
async def get_history(request: Request, board: Board) -> Response:
    """The leading entities' ratings over time, replayed from the log. It may trail the ranking."""
    gateway = gateway_of(request)
    await _published(gateway, board)
    return tagged(request, await gateway.replays.answer(board, None, gateway.connection.mirror.offset(board)))


@router.get(
    "/boards/{board:name}/record",
    dependencies=needs("reader"),
    responses=answers(Explanation, 404) | _UNCHANGED,
)
async def get_record(request: Request, board: Board, entity: Name) -> Response:
    """Why an entity stands where it does, replayed from the log. Only an admin gets its `judges`."""
    gateway = gateway_of(request)
    await _published(gateway, board)
    mirror = gateway.connection.mirror
    if entity not in mirror.ratings.get(board, ()):
        raise HTTPException(404, "the board has no such entity")
    found = await gateway.replays.answer(board, entity, mirror.offset(board))
    record = msgspec.json.decode(found, type=Explanation)
    if not caller_of(request).may("admin"):
        record.judges = []
    return tagged(request, record)


def _records(body: bytes) -> list[bytes]:
    body = body.strip()
    if not body.startswith(b"["):
        return [body]
    try:
        return list(map(bytes, _decode_list(body)))
    except (msgspec.DecodeError, RecursionError) as error:
        raise HTTPException(400, f"not valid JSON: {error}") from None


async def _published(gateway: Gateway, board: str) -> bytes:
    ranking = (await gateway.connection.loaded()).rankings.get(board)
    if ranking is None:
        raise _unpublished()
    return ranking


def _unpublished() -> HTTPException:
    return HTTPException(404, "no ranking is published for this board")


async def _updates(gateway: Gateway, board: str) -> AsyncIterator[bytes]:
    mirror = gateway.connection.mirror
    last: bytes | None = None
    quiet_since = time.monotonic()

    def news() -> bytes | None:
        return ranking if (ranking := mirror.rankings.get(board)) != last else None

    with metrics.STREAMS.track_inprogress():
        yield b"retry: 1000\n\n"
        while not gateway.closing:
            if ranking := await mirror.until(board, news, _STREAM_LOOK_S):
                last, quiet_since = ranking, time.monotonic()
                yield b"data: %b\n\n" % ranking
                await asyncio.sleep(_STREAM_PAUSE_S)
            elif time.monotonic() - quiet_since > _STREAM_KEEP_ALIVE_S:
                quiet_since = time.monotonic()
                yield b":\n\n"
