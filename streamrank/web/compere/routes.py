"""compere's routes, with its paths, bodies and status codes."""

import random
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import combinations
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field

from streamrank.web.compere.board import CompereBoard, CompereComparison, CompereEntity
from streamrank.web.gateway import gateway_of, needs
from streamrank.web.openapi import answers
from streamrank.web.replies import reply
from streamrank.web.service import check_ready

router = APIRouter(tags=["compere"])
_READ, _WRITE = needs("reader"), needs("admin")
# Every pair of this many entities is looked at.
_COMPARED_AT_MOST = 100

_Name = Annotated[str, Field(min_length=1, max_length=200)]
_Description = Annotated[str, Field(max_length=1_000)]
_Images = Annotated[list[str], Field(max_length=10)]
Skip = Annotated[int, Query(ge=0, le=2**53)]
Limit = Annotated[int, Query(ge=1, le=1_000)]


class NewEntity(BaseModel):
    name: _Name
    description: _Description | None = None
    image_urls: _Images | None = None


class EntityChanges(BaseModel):
    name: _Name | None = None
    description: _Description | None = None
    image_urls: _Images | None = None


class NewComparison(BaseModel):
    entity1_id: int
    entity2_id: int
    selected_entity_id: int


class ComperePair(msgspec.Struct):
    entity1: CompereEntity
    entity2: CompereEntity


class CompereMessage(msgspec.Struct):
    message: str


class CompereHealth(msgspec.Struct):
    status: str
    timestamp: datetime
    version: str


class CompereReadiness(msgspec.Struct):
    status: str
    database: str
    timestamp: datetime


async def _fresh_board(request: Request) -> CompereBoard:
    board = gateway_of(request).compere
    await board.refresh()
    return board


Board = Annotated[CompereBoard, Depends(_fresh_board)]


@router.post("/entities/", dependencies=_WRITE, responses=answers(CompereEntity, 400, 413))
async def create_entity(board: Board, entity: NewEntity) -> Response:
    return reply(await board.create(entity.model_dump()))


@router.get("/entities/", dependencies=_READ, responses=answers(list[CompereEntity]))
async def list_entities(board: Board, skip: Skip = 0, limit: Limit = 100, search: str = "") -> Response:
    wanted = search.casefold()
    found = [e for e in board.entities() if wanted in e.name.casefold() or wanted in e.description.casefold()]
    return reply(found[skip : skip + limit])


@router.get("/entities/{entity_id}", dependencies=_READ, responses=answers(CompereEntity, 404))
async def get_entity(board: Board, entity_id: int) -> Response:
    return reply(board.entity(entity_id))


@router.put("/entities/{entity_id}", dependencies=_WRITE, responses=answers(CompereEntity, 400, 404, 413))
async def update_entity(board: Board, entity_id: int, changes: EntityChanges) -> Response:
    said = changes.model_dump(exclude_unset=True, exclude={"name"} if changes.name is None else None)
    await board.change(entity_id, said)
    return reply(board.entity(entity_id))


@router.delete("/entities/{entity_id}", dependencies=_WRITE, responses=answers(CompereMessage, 404))
async def delete_entity(board: Board, entity_id: int) -> Response:
    """Retires the entity. Its comparisons stay, and its id is not used again."""
    await board.change(entity_id, {"retired": True})
    return reply(CompereMessage("Entity deleted successfully"))


@router.post("/comparisons/", dependencies=_WRITE, responses=answers(CompereComparison, 400, 404, 413))
async def create_comparison(board: Board, vote: NewComparison) -> Response:
    return reply(await board.vote(vote.entity1_id, vote.entity2_id, vote.selected_entity_id))


@router.get("/comparisons/", dependencies=_READ, responses=answers(list[CompereComparison]))
async def list_comparisons(
    board: Board, skip: Skip = 0, limit: Limit = 100, entity_id: int | None = None
) -> Response:
    return reply(board.comparisons(skip, limit, entity_id))


@router.get("/mab/next_comparison", dependencies=_READ, responses=answers(ComperePair, 400))
@router.get("/comparisons/next", dependencies=_READ, responses=answers(ComperePair, 400))
async def next_comparison(board: Board) -> Response:
    return reply(ComperePair(*board.next_pair()))


@router.get("/comparisons/{comparison_id}", dependencies=_READ, responses=answers(CompereComparison, 404))
async def get_comparison(board: Board, comparison_id: int) -> Response:
    return reply(board.comparison(comparison_id))


@router.post("/mab/update", dependencies=_WRITE, responses=answers(CompereMessage, 404))
async def update_bandit(board: Board, comparison_id: int) -> Response:
    """Only checks the id: a vote counts when it is posted."""
    board.comparison(comparison_id)
    return reply(CompereMessage("MAB updated successfully"))


@router.get("/ratings", dependencies=_READ, responses=answers(list[CompereEntity]))
async def get_ratings(board: Board) -> Response:
    return reply(board.entities())


@router.get("/dissimilar_entities", dependencies=_READ, responses=answers(list[CompereEntity]))
async def dissimilar_entities(board: Board) -> Response:
    """The two whose names and descriptions have the least share of words in common."""
    entities = board.entities()
    drawn = random.sample(entities, min(len(entities), _COMPARED_AT_MOST))
    words = {each.id: set(re.findall(r"\w+", f"{each.name} {each.description}".casefold())) for each in drawn}

    def likeness(pair: Sequence[CompereEntity]) -> float:
        first, second = (words[each.id] for each in pair)
        return len(first & second) / max(len(first | second), 1)

    return reply(min(combinations(drawn, 2), key=likeness, default=drawn))


@router.get("/health/ready", responses=answers(CompereReadiness))
async def readiness(request: Request) -> Response:
    await check_ready(gateway_of(request))
    return reply(CompereReadiness("ready", "connected", datetime.now(UTC)))


@router.get("/health", responses=answers(CompereHealth))
async def health(request: Request) -> Response:
    return reply(CompereHealth("healthy", datetime.now(UTC), request.app.version))
