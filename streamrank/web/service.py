"""The routes beside the API: pages, images, sessions, probes and metrics."""

import asyncio
from pathlib import Path

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from streamrank.web import metrics
from streamrank.web.access import ROLES, Caller, Role
from streamrank.web.gateway import Gateway, caller_of, gateway_of, needs
from streamrank.web.guard import PAGES, bearer_of, cookie_name, cookies_of
from streamrank.web.openapi import answers
from streamrank.web.replies import reply

STATIC = Path(__file__).with_name("static")
_PROBE_S = 2
_COOKIE_S = 30 * 86_400
router = APIRouter(tags=["service"])


class Session(msgspec.Struct):
    """What the caller may do. `judge` is the name that a voter's votes carry."""

    roles: list[Role]
    judge: str | None
    pool: str | None


class Status(msgspec.Struct):
    status: str


@router.get("/v1/session", dependencies=needs(*ROLES), responses=answers(Session))
async def get_session(request: Request) -> Response:
    """Who the caller is."""
    return _session(caller_of(request))


@router.post("/v1/session", dependencies=needs(*ROLES), responses=answers(Session))
async def open_session(request: Request) -> Response:
    """Trades a token for a cookie. With a shared voter token, each browser is a voter of its own."""
    tokens, cookies = gateway_of(request).config.tokens, cookies_of(request)
    token = tokens and tokens.find(bearer_of(request) or "")
    if not (tokens and token):
        return _session(caller_of(request))
    cookie = tokens.cookie(token, cookies)
    name = cookie_name(request, token.role)
    response = _session(tokens.browser([cookie, *(c for c in cookies if c != request.cookies.get(name))]))
    secure = request.url.scheme == "https"
    response.set_cookie(name, cookie, _COOKIE_S, secure=secure, httponly=True, samesite="strict")
    return response


@router.get("/healthz", responses=answers(Status))
async def healthz() -> Response:
    """The process is alive."""
    return reply(Status("alive"))


@router.get("/readyz", responses=answers(Status))
async def readyz(request: Request) -> Response:
    """503 until the gateway, and any processor beside it, has caught up; and while the log is away."""
    await check_ready(gateway_of(request))
    return reply(Status("ready"))


async def check_ready(gateway: Gateway) -> None:
    if not (gateway.connection.mirror.ready and gateway.processor_ready()):
        raise HTTPException(503, "catching up with the log", {"Retry-After": "1"})
    try:
        async with asyncio.timeout(_PROBE_S):
            await gateway.connection.log.probe()
    except TimeoutError:
        raise HTTPException(503, "the log does not answer", {"Retry-After": "1"}) from None


@router.get("/metrics", dependencies=needs("reader"), response_class=Response, responses=answers(None))
async def get_metrics(request: Request) -> Response:
    """In Prometheus's text format."""
    metrics.BOARDS.set(len(gateway_of(request).connection.mirror.summaries))
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


@router.get("/images/{name}", dependencies=needs(*ROLES), include_in_schema=False)
async def get_image(request: Request, name: str) -> Response:
    gallery = gateway_of(request).config.gallery
    image = gallery and gallery.image(name)
    if not image:
        raise HTTPException(404, "no such image")
    # An SVG opened by itself must not run its scripts as this site.
    headers = {"Content-Security-Policy": "sandbox", "Cache-Control": "private, max-age=600"}
    return FileResponse(image.path, headers=headers, media_type=image.media_type)


@router.get("/offline.js", include_in_schema=False)
async def get_service_worker() -> Response:
    """A service worker serves only the pages at or below its own path."""
    return FileResponse(STATIC / "offline.js")


async def page(request: Request) -> Response:
    name = request.scope["path"].strip("/") or "boards"
    return FileResponse(STATIC / f"{name}.html", headers={"Cache-Control": "no-cache"})


for _path in PAGES:
    router.add_api_route(_path, page, include_in_schema=False)


def _session(caller: Caller) -> Response:
    return reply(Session([role for role in ROLES if caller.may(role)], *(caller.voter or (None, None))))
