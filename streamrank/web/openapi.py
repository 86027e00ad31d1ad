"""The OpenAPI document. FastAPI describes the parameters, and msgspec the messages."""

from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from streamrank.web.replies import Problem

_REFERENCE = "#/components/schemas/{name}"
_MEANINGS = {
    400: "The request cannot be carried out as it is",
    401: "No valid token",
    403: "Not allowed for this role, Host or Origin",
    404: "No such thing",
    413: "The body is too large",
    422: "A bad parameter or event; nothing was appended",
    429: "Over the rate limit",
    503: "Not ready; try again",
}
_components: dict[str, Any] = {}


@cache
def schema_of(message: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([message], ref_template=_REFERENCE)
    _components.update(components)
    return schema


def json_of(message: Any, **more: Any) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema_of(message), **more}}}


def answers(message: Any, *errors: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`: the message, these errors, and those that any route can give."""
    statuses = sorted({401, 403, 422, 429, 503, *errors})
    problems: dict[int | str, dict[str, Any]] = {
        status: {"description": _MEANINGS[status], **json_of(Problem)} for status in statuses
    }
    return {200: json_of(message) if message else {}, **problems}


def document(app: FastAPI) -> dict[str, Any]:
    found = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    components = found.setdefault("components", {})
    components["schemas"] = components.get("schemas", {}) | _components
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return found | {"security": [{"token": []}, {}]}
