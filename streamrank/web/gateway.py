"""What the routes share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from fastapi import Depends, Request, params
from starlette.exceptions import HTTPException

from streamrank.client.over_log import LogConnection
from streamrank.tables.lag import Lag
from streamrank.web.access import Caller, Role
from streamrank.web.capacity import Capacity
from streamrank.web.compere.board import CompereBoard
from streamrank.web.config import Config
from streamrank.web.replays import Replays


@dataclass
class Gateway:
    config: Config
    connection: LogConnection
    replays: Replays
    lag: Lag
    compere: CompereBoard
    # Whether the processor in this process, if there is one, has caught up.
    processor_ready: Callable[[], bool]
    capacity: Capacity = field(default_factory=Capacity)
    # Ends the streams, which would otherwise hold up a shutdown.
    closing: bool = False


def gateway_of(request: Request) -> Gateway:
    gateway: Gateway = request.app.state.gateway
    return gateway


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope["user"]
    return caller


def needs(*roles: Role) -> list[params.Depends]:
    """A route's dependencies, when any of these roles may call it. They also check its query's names."""
    return [Depends(_check_for(roles))]


def _check_for(roles: tuple[Role, ...]) -> Callable[[Request], Awaitable[None]]:
    async def check(request: Request) -> None:
        caller = caller_of(request)
        if not caller.roles:
            detail = "a valid token is needed: send `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
        if not any(map(caller.may, roles)):
            raise HTTPException(403, f"this needs the role {' or '.join(roles)}")
        if request.scope["query_string"] and request.scope["path"].startswith("/v1/"):
            _check_query(request)

    return check


def _check_query(request: Request) -> None:
    """A filter that was silently ignored would pass a whole board off as a part of it."""
    route = request.scope["route"].dependant
    known = [parameter.alias for each in (route, *route.dependencies) for parameter in each.query_params]
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(422, f"unknown query parameter {name[:50]!r}: this route takes {takes}")
    if len(request.query_params.multi_items()) > len(request.query_params):
        raise HTTPException(422, "a query parameter is given twice")
