"""Responses, and errors as responses."""

import logging
from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from xxhash import xxh3_64_hexdigest

from streamrank.errors import InvalidEvent, NotInSettings
from streamrank.log.port import LogError
from streamrank.tables.writer import InvalidEventAt

logger = logging.getLogger(__name__)


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request failed."""

    detail: str
    # The place of the bad event in a batch, from 0.
    index: int | None = None


def reply(message: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = message if isinstance(message, bytes) else msgspec.json.encode(message)
    return Response(body, status, {"Cache-Control": "no-store", **(headers or {})}, "application/json")


def tagged(request: Request, message: Any) -> Response:
    """With an ETag, or 304 if the caller has it already."""
    response = reply(message, headers={"Cache-Control": "private, no-cache"})
    tag = response.headers["ETag"] = f'"{xxh3_64_hexdigest(response.body)}"'
    known = request.headers.get("if-none-match", "")
    if tag in known or known == "*":
        return Response(status_code=304, headers={"ETag": tag, "Cache-Control": "private, no-cache"})
    return response


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, index: int | None = None
) -> Response:
    return reply(Problem(detail, index), status, headers)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return problem(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")

    @app.exception_handler(InvalidEvent)
    async def invalid(_: Request, error: InvalidEvent) -> Response:
        return problem(422, str(error), index=error.index if isinstance(error, InvalidEventAt) else None)

    @app.exception_handler(NotInSettings)
    async def unknown(_: Request, error: NotInSettings) -> Response:
        return problem(404, str(error))

    @app.exception_handler(LogError)
    async def unavailable(_: Request, error: LogError) -> Response:
        # The cause names files and brokers, which are the operator's business.
        logger.warning("Answered 503: %s", error)
        return problem(
            503, "the log is not ready; what was sent may or may not be in it", {"Retry-After": "1"}
        )

    @app.exception_handler(ClientDisconnect)
    async def gone(_: Request, __: ClientDisconnect) -> Response:
        return problem(400, "the body ended early")
