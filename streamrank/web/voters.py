"""All that a voter may send: an answer to a real request, and the undoing of their own answer.

An answer's id is `REQUEST/REVISION/JUDGE`. A revision goes out with retractions of the earlier ones,
so at most one answer stands for each request and voter, whichever gateways they went through.
"""

import re
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace
from starlette.exceptions import HTTPException

from streamrank.messages import codec
from streamrank.messages.events import Choice, Comparison, Event, Ordering, Retraction
from streamrank.messages.outputs import Request
from streamrank.tables import writer

_MOST_EVENTS = 100
_ANSWER_ID = re.compile(r"(?P<request>[^/]+)/(?P<revision>[0-9])/(?P<judge>.+)", re.DOTALL)
_NOT_THEIRS = {"weight": 1, "time": None, "first_appended": None, "tags": None, "features": None}

FindRequest = Callable[[str, str], Awaitable[Request | None]]


class _Forbidden(Exception):
    pass


async def vetted(records: Sequence[bytes], judge: str, find: FindRequest) -> tuple[list[bytes], list[str]]:
    """The records to append, without unknown fields, and the id given to each of the voter's events."""
    if len(records) > _MOST_EVENTS:
        raise HTTPException(413, f"a voter may send {_MOST_EVENTS} events at once")
    groups = []
    for index, event in enumerate(writer.decoded(records)):
        try:
            groups.append(await _vet(event, judge, find))
        except _Forbidden as error:
            raise HTTPException(403, f"the event at index {index}: {error}") from None
    return [codec.encode(event) for group in groups for event in group], [str(g[-1].id) for g in groups]


async def _vet(event: Event, judge: str, find: FindRequest) -> list[Event]:
    for field, default in _NOT_THEIRS.items():
        if getattr(event, field, default) != default:
            raise _Forbidden(f"a voter cannot set `{field}`")
    if isinstance(event, Retraction):
        own = _ANSWER_ID.fullmatch(event.event or "")
        if own is None or own["judge"] != judge:
            raise _Forbidden("a voter can retract only their own answers")
        await _real_request(own["request"], event.board, find)
        return [_undoing(event.board, own[0], judge)]
    if not isinstance(event, Comparison | Choice | Ordering) or event.request is None:
        raise _Forbidden("a voter can only answer a request from `next`, with `request` set to its id")
    request = await _real_request(event.request, event.board, find)
    if not _is_as_shown(event, request.shown):
        raise _Forbidden("the answer must hold the request's entities, in the order shown")
    own = _ANSWER_ID.fullmatch(event.id or "")
    revision = int(own["revision"]) if own and (own["request"], own["judge"]) == (request.id, judge) else 0
    *earlier, latest = [f"{request.id}/{number}/{judge}" for number in range(revision + 1)]
    return [*(_undoing(event.board, each, judge) for each in earlier), replace(event, id=latest, judge=judge)]


async def _real_request(request_id: str, board: str, find: FindRequest) -> Request:
    request = await find(board, request_id)
    if request is None:
        raise _Forbidden("this board has no such request, or it closed over a day ago")
    return request


def _is_as_shown(event: Comparison | Choice | Ordering, shown: list[str]) -> bool:
    if isinstance(event, Ordering):
        return sorted(name for tier in event.order for name in tier) == sorted(shown)
    return ([event.a, event.b] if isinstance(event, Comparison) else event.shown) == shown


def _undoing(board: str, answer_id: str, judge: str) -> Retraction:
    return Retraction(board=board, id=f"undo/{answer_id}", event=answer_id, judge=judge)
