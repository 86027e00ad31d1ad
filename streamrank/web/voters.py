"""All that a voter may see and send: an answer to a real request, and the undoing of their own answer.

An answer's id is `REQUEST/REVISION/JUDGE`. A revision goes out with retractions of the earlier ones,
so at most one answer stands for each request and voter, whichever gateways they went through.
On a task, a voter knows the entities only by their places.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from streamrank.client.over_log import LogConnection
from streamrank.messages import codec
from streamrank.messages.events import Choice, Comparison, Event, Ordering, Retraction
from streamrank.messages.outputs import Request
from streamrank.tables import writer
from streamrank.tables.messages import Assignment, Card
from streamrank.web.access import Voter

_MOST_EVENTS = 100
_ANSWER_ID = re.compile(r"(?P<request>[^/]+)/(?P<revision>[0-9])/(?P<judge>.+)", re.DOTALL)
_NOT_THEIRS = {"weight": 1, "time": None, "first_appended": None, "features": None}

Vote = Comparison | Choice | Ordering


class _Forbidden(Exception):
    pass


def blinded(question: Assignment) -> Assignment:
    if question.task is None:
        return question
    shown = _as_seen(question)
    cards = zip(shown, question.entities, strict=True)
    blank = [Card(alias, image_urls=card.image_urls, text=card.text) for alias, card in cards]
    return replace(question, shown=shown, entities=blank)


async def vetted(
    records: Sequence[bytes], voter: Voter, connection: LogConnection
) -> tuple[list[bytes], list[str]]:
    """The records to append, without unknown fields, and the id given to each of the voter's events."""
    if len(records) > _MOST_EVENTS:
        raise HTTPException(413, f"a voter may send {_MOST_EVENTS} events at once")
    groups = []
    for index, event in enumerate(writer.decoded(records)):
        try:
            groups.append(await _vet(event, voter, connection))
        except _Forbidden as error:
            raise HTTPException(403, f"the event at index {index}: {error}") from None
    return [codec.encode(event) for group in groups for event in group], [str(g[-1].id) for g in groups]


async def _vet(event: Event, voter: Voter, connection: LogConnection) -> list[Event]:
    judge = voter.judge
    for field, default in _NOT_THEIRS.items():
        if getattr(event, field, default) != default:
            raise _Forbidden(f"a voter cannot set `{field}`")
    if isinstance(event, Retraction):
        own = _ANSWER_ID.fullmatch(event.event or "")
        if own is None or own["judge"] != judge:
            raise _Forbidden("a voter can retract only their own answers")
        await _real_request(own["request"], event.board, connection)
        return [_undoing(event.board, own[0], judge)]
    if not isinstance(event, Vote) or event.request is None:
        raise _Forbidden("a voter can only answer a request from `next`, with `request` set to its id")
    request = await _real_request(event.request, event.board, connection)
    if request.pool != voter.pool and (
        voter.pool or request.pool != connection.mirror.terms(event.board).settings.default_pool
    ):
        raise _Forbidden("the request is for another pool")
    if event.tags and not event.tags.items() <= {("task", request.task), ("pool", request.pool)}:
        raise _Forbidden("a voter can set no `tags` but the request's task and pool")
    own = _ANSWER_ID.fullmatch(event.id or "")
    revision = int(own["revision"]) if own and (own["request"], own["judge"]) == (request.id, judge) else 0
    *earlier, latest = [f"{request.id}/{number}/{judge}" for number in range(revision + 1)]
    answer = replace(_with_true_names(event, request), id=latest, judge=judge, tags=None)
    return [*(_undoing(event.board, each, judge) for each in earlier), answer]


async def _real_request(request_id: str, board: str, connection: LogConnection) -> Request:
    request = await connection.request(board, request_id, patient=True)
    if request is None:
        raise _Forbidden("this board has no such request, or it closed over a day ago")
    return request


def _as_seen(request: Request | Assignment) -> list[str]:
    places = range(1, len(request.shown) + 1)
    return request.shown if request.task is None else [f"answer-{place}" for place in places]


def _with_true_names(vote: Vote, request: Request) -> Vote:
    seen = _as_seen(request)
    name = dict(zip(seen, request.shown, strict=True))
    if isinstance(vote, Comparison) and [vote.a, vote.b] == seen:
        return replace(vote, a=name[vote.a], b=name[vote.b])
    if isinstance(vote, Choice) and vote.shown == seen:
        return replace(vote, shown=request.shown, chosen=[name[each] for each in vote.chosen])
    if isinstance(vote, Ordering) and {each for tier in vote.order for each in tier} == name.keys():
        return replace(vote, order=[[name[each] for each in tier] for tier in vote.order])
    raise _Forbidden("the answer must hold the request's entities, in the order shown")


def _undoing(board: str, answer_id: str, judge: str) -> Retraction:
    return Retraction(board=board, id=f"undo/{answer_id}", event=answer_id, judge=judge)
