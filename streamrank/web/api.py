"""The routes that take events and give rankings."""

import re
import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from streamrank.client.connection import MOST_BOARDS, MOST_ENTRIES, UNPUBLISHED
from streamrank.messages import codec, limits
from streamrank.messages.events import Event
from streamrank.messages.outputs import Ranking
from streamrank.tables.messages import Boards, Card, Selection, Sent
from streamrank.tables.rerank import Candidates, Reranked
from streamrank.tables.writer import InvalidEventAt
from streamrank.web import metrics, voters
from streamrank.web.gateway import Gateway, caller_of, gateway_of, needs
from streamrank.web.openapi import answers, json_of
from streamrank.web.parameters import Board, Number, Wait, name
from streamrank.web.replays import EntityRecord, Job, NamedSample
from streamrank.web.replies import reply, tagged
from streamrank.web.updates import updates

_VOTE = {"type": "comparison", "board": "snacks", "a": "fig", "b": "nut", "outcome": "a"}


class _Outline(msgspec.Struct, gc=False):
    """The least that an event has."""

    type: str
    board: str | int


_check_list = msgspec.json.Decoder(list[_Outline]).decode
_decode_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


router = APIRouter(prefix="/v1", tags=["streamrank"])

Entity = Annotated[
    str, Query(min_length=1, max_length=limits.NAME_LENGTH, json_schema_extra={"example": "fig"})
]
OnlyEntity = Annotated[str | None, name("Only this entity.")]
View = Annotated[str | None, name("One of the board's `views`.")]
Search = Annotated[
    str,
    Query(max_length=limits.NAME_LENGTH, description="Text in the entity or its display name, in any case."),
]
Limit = Annotated[int | None, Query(ge=1, le=MOST_ENTRIES)]
_UNCHANGED = {304: {"description": "The ETag in If-None-Match still holds"}}


async def _selection(
    skip: Number = 0, limit: Limit = None, search: Search = "", entity: OnlyEntity = None, view: View = None
) -> Selection:
    return Selection(skip, limit, search, entity, view)


Selected = Annotated[Selection, Depends(_selection)]


class Progress(msgspec.Struct):
    """How far a board's published ranking has got. Before the first, `offset` is -1."""

    offset: int
    reached: bool


@router.post(
    "/events",
    dependencies=needs("voter"),
    responses=answers(Sent, 400, 413),
    openapi_extra={"requestBody": {"required": True, **json_of(Event | list[Event], example=_VOTE)}},
)
async def post_events(request: Request, wait: Wait = 0) -> Response:
    """Appends one event or a list, and answers once they are durable. One bad event appends nothing.

    With `wait`, it also waits for the rankings that take them into account: see `published`.
    """
    connection, voter = gateway_of(request).connection, caller_of(request).voter
    records, ids = _records(await request.body()), None
    if voter:
        records, ids = await voters.vetted(records, voter, connection)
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
async def get_ranking(request: Request, board: Board, selection: Selected) -> Response:
    """The published ranking. `skip`, `limit` and `search` reach every entity, past the leading ones too."""
    gateway = gateway_of(request)
    if selection == Selection():
        return tagged(request, await _published(gateway, board, None))
    return tagged(request, await _selected(gateway, board, selection))


@router.get(
    "/boards/{board:name}/entities",
    dependencies=needs("reader"),
    responses=answers(list[Card], 404) | _UNCHANGED,
)
async def get_entities(request: Request, board: Board, selection: Selected) -> Response:
    """The names, descriptions and images of a stretch of the ranking."""
    gateway = gateway_of(request)
    ranking = await _selected(gateway, board, selection)
    return tagged(
        request, gateway.connection.mirror.cards(board, [entry.entity for entry in ranking.entries])
    )


@router.post(
    "/boards/{board:name}/rerank",
    dependencies=needs("reader"),
    responses=answers(Reranked, 400, 413),
    openapi_extra={
        "requestBody": {"required": True, **json_of(Candidates, example={"candidates": ["nut", "fig"]})}
    },
)
async def rerank(request: Request, board: Board) -> Response:
    """The candidates, best first. What the board cannot compare stays in the order given."""
    try:
        asked = msgspec.json.decode(await request.body(), type=Candidates)
    except msgspec.ValidationError as error:
        raise HTTPException(422, str(error)) from None
    except codec.UNREADABLE as error:
        raise HTTPException(400, f"not valid JSON: {error}") from None
    return reply(await gateway_of(request).connection.rerank(board, asked))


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
    responses=answers(None, 404) | {200: {"content": {"text/event-stream": {}}}},
)
async def follow_ranking(request: Request, board: Board, view: View = None, status: bool = False) -> Response:
    """Server-sent events: the ranking now and as it changes, up to ten times a second.

    With `status`, an event of that name says every two seconds whether the ranking is `behind` the log.
    """
    gateway = gateway_of(request)
    (await gateway.connection.loaded()).check_view(board, view)
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        updates(gateway, board, view, status), media_type="text/event-stream", headers=headers
    )


@router.get(
    "/boards/{board:name}/history",
    dependencies=needs("reader"),
    responses=answers(list[NamedSample], 404) | _UNCHANGED,
)
async def get_history(request: Request, board: Board, view: View = None) -> Response:
    """The leading entities' ratings over time, replayed from the log. It may trail the ranking."""
    gateway = gateway_of(request)
    await _published(gateway, board, view)
    job = Job(gateway.config.log_url, "history", board, view)
    return tagged(request, await gateway.replays.answer(job, gateway.connection.mirror.offset(board)))


@router.get(
    "/boards/{board:name}/record",
    dependencies=needs("reader"),
    responses=answers(EntityRecord, 404) | _UNCHANGED,
)
async def get_record(request: Request, board: Board, entity: Entity, view: View = None) -> Response:
    """Why an entity stands where it does, replayed from the log. Only an admin gets its `judges`."""
    gateway = gateway_of(request)
    await _published(gateway, board, view)
    mirror = gateway.connection.mirror
    if entity not in mirror.ratings.get(board, ()):
        raise HTTPException(404, "the board has no such entity")
    found = await gateway.replays.answer(
        Job(gateway.config.log_url, "record", board, view, entity), mirror.offset(board)
    )
    record = msgspec.json.decode(found, type=EntityRecord)
    if not caller_of(request).may("admin"):
        record.judges = []
    return tagged(request, record)


def _records(body: bytes) -> list[bytes]:
    body = body.strip()
    if not body.startswith(b"["):
        return [body]
    try:
        # Millions of scraps such as `1,` would take fifty times the body's memory before they were refused.
        _check_list(body)
        return list(map(bytes, _decode_list(body)))
    except msgspec.ValidationError as error:
        cause, index, field = re.split(r" - at `\$\[(\d+)]", str(error))
        raise InvalidEventAt(int(index), cause if field == "`" else f"{cause} - at `${field}") from None
    except codec.UNREADABLE as error:
        raise HTTPException(400, f"not valid JSON: {error}") from None


async def _published(gateway: Gateway, board: str, view: str | None) -> bytes:
    mirror = await gateway.connection.loaded()
    mirror.check_view(board, view)
    ranking = mirror.published(board, view)
    if ranking is None:
        raise _unpublished()
    return ranking


async def _selected(gateway: Gateway, board: str, selection: Selection) -> Ranking:
    ranking = await gateway.connection.ranking(board, selection)
    if ranking is None:
        raise _unpublished()
    return ranking


def _unpublished() -> HTTPException:
    return HTTPException(404, UNPUBLISHED)
