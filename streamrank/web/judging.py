"""The routes that hand requests to judges, and tell them what became of their answers."""

import asyncio
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response

from streamrank.tables.messages import Assignment, Tally
from streamrank.web.gateway import caller_of, gateway_of, needs
from streamrank.web.openapi import answers
from streamrank.web.parameters import Board, Wait, name
from streamrank.web.prose import html_of
from streamrank.web.replays import BoardSurplus, Job
from streamrank.web.replies import reply
from streamrank.web.voters import blinded

router = APIRouter(prefix="/v1/boards/{board:name}", tags=["judging"], dependencies=needs("voter"))

Judge = Annotated[str | None, name("Ignored for a voter.")]
Pool = Annotated[str | None, name("Ignored for a voter. By default, the first that is not advisory.")]
Html = Annotated[bool, Query(description="Adds a task's texts as HTML, rendered from Markdown.")]
Offsets = Annotated[
    str,
    Query(pattern=r"^([0-9]{1,16}(,[0-9]{1,16}){0,99})?$", description="From posting answers, with commas."),
]
_NONE = {204: {"description": "None now; without Retry-After, the board or the pool is settled"}}


class Surplus(msgspec.Struct):
    """A judge's answers that stand but are not rated, as of `offset`."""

    offset: int
    ids: list[str]


@router.get("/next", responses=answers(Assignment, 404) | _NONE)
async def next_request(
    request: Request,
    board: Board,
    judge: Judge = None,
    pool: Pool = None,
    wait: Wait = 0.5,
    html: Html = False,
) -> Response:
    """A request that this judge has not had, with its entities' details."""
    judge, pool = caller_of(request).voter or (judge, pool)
    offer = await gateway_of(request).connection.next(board, judge, pool, wait)
    if isinstance(offer, Assignment):
        return reply(await _presented(request, offer, html))
    again = {"Retry-After": "1"} if offer == "later" else {}
    return Response(status_code=204, headers={"Cache-Control": "no-store", **again})


@router.get("/held", responses=answers(list[Assignment]))
async def held_requests(
    request: Request, board: Board, judge: Judge = None, pool: Pool = None, html: Html = False
) -> Response:
    """The requests that `next` gave this judge and nobody has answered, for a judge who lost them."""
    judge, pool = caller_of(request).voter or (judge, pool)
    held = await gateway_of(request).connection.held(board, judge, pool) if judge else []
    return reply([await _presented(request, question, html) for question in held])


@router.get("/tally", responses=answers(Tally))
async def get_tally(request: Request, board: Board, pool: Pool = None, offsets: Offsets = "") -> Response:
    """Whether the board still asks, and which of these answers the processor rejected."""
    _, pool = caller_of(request).voter or (None, pool)
    asked = [int(offset) for offset in offsets.split(",") if offset]
    return reply(await gateway_of(request).connection.tally(board, pool, asked))


@router.get("/surplus", responses=answers(Surplus))
async def get_surplus(request: Request, board: Board, judge: Judge = None) -> Response:
    """This judge's answers that came after the budget was spent. Until it is, no replay is needed."""
    gateway = gateway_of(request)
    mirror = await gateway.connection.loaded()
    found = BoardSurplus(mirror.offset(board), {})
    if 0 in mirror.terms(board).unspent.values():
        replayed = await gateway.replays.answer(Job(gateway.config.log_url, "surplus", board), found.offset)
        found = msgspec.json.decode(replayed, type=BoardSurplus)
    judge, _ = caller_of(request).voter or (judge, None)
    return reply(Surplus(found.offset, found.by_judge.get(judge or "", [])))


async def _presented(request: Request, question: Assignment, html: bool) -> Assignment:
    if caller_of(request).voter:
        question = blinded(question)
    if html and question.task is not None:
        question.prompt_html = await asyncio.to_thread(html_of, question.prompt or "")
        for card in question.entities:
            card.html = await asyncio.to_thread(html_of, card.text or "")
    return question
