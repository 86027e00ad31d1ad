"""What every request passes first: the rate limit, the Host and Origin checks, its token and its size."""

import ipaddress
import math
import re
import time
from contextlib import ExitStack
from functools import lru_cache

from cachetools import LRUCache
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamrank.web import metrics
from streamrank.web.access import OWNER, ROLES, STRANGER, Caller, Role
from streamrank.web.capacity import Capacity
from streamrank.web.config import Config
from streamrank.web.replies import problem

PAGES = frozenset({"/", "/board", "/vote", "/docs"})
_PROBES = frozenset({"/healthz", "/readyz", "/health", "/health/ready"})
# Enough for any vote. Only an admin's events may be more.
_SMALL_BODY_BYTES = 256 * 1024
_BURST_S = 3
_CLIENTS_KEPT = 100_000
_HOST = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_POLICY = (
    b"default-src 'self'; img-src 'self' http: https: data:; style-src 'self' 'unsafe-inline'; "
    b"object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def bearer_of(request: HTTPConnection) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def cookie_name(request: HTTPConnection, role: Role) -> str:
    """Browsers share cookies among a host's ports, and two gateways must not sign each other's users out."""
    host = _HOST.fullmatch(request.headers.get("host", ""))
    return f"streamrank-{role}-{(host and host['port']) or 'default'}"


def cookies_of(request: HTTPConnection) -> list[str]:
    return [cookie for role in ROLES if (cookie := request.cookies.get(cookie_name(request, role)))]


class Guard:
    def __init__(self, app: ASGIApp, config: Config, capacity: Capacity) -> None:
        self._app, self._config, self._capacity = app, config, capacity
        # When each client's bucket will be full again.
        self._full_at: LRUCache[str, float] = LRUCache(_CLIENTS_KEPT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
                route = getattr(scope.get("route"), "name", "other")
                metrics.count_request(route, message["status"], time.perf_counter() - began)
            await send(message)

        request, path = HTTPConnection(scope), scope["path"]
        with ExitStack() as held:
            app = self._app
            try:
                if path not in _PROBES:
                    self._check_rate(request)
                    held.enter_context(self._capacity.serving(is_stream=path.endswith("/updates")))
                self._check_site(request)
                caller = scope["user"] = self._identify(request)
                most, is_bulk = self._config.body_bytes, caller.may("admin") and path == "/v1/events"
                receive = _limited(request, receive, most if is_bulk else min(most, _SMALL_BODY_BYTES))
            except HTTPException as refusal:
                app = problem(refusal.status_code, refusal.detail, refusal.headers)
            await app(scope, receive, send_guarded)

    def _check_rate(self, request: HTTPConnection) -> None:
        rate = self._config.rate_limit
        if not rate:
            return
        client, now = request.client.host if request.client else "", time.monotonic()
        full_at = max(self._full_at.get(client, now), now)
        if (wait := full_at - now - _BURST_S) > 0:
            raise HTTPException(
                429, f"over {rate:g} requests a second", {"Retry-After": str(math.ceil(wait))}
            )
        self._full_at[client] = full_at + 1 / rate

    def _check_site(self, request: HTTPConnection) -> None:
        headers = request.headers
        host, origin = headers.get("host", ""), headers.get("origin")
        # Another site can point its own name at this machine. With tokens, that gains it nothing.
        if self._config.tokens is None:
            parts = _HOST.fullmatch(host)
            if parts is None or not is_loopback(parts["ipv6"] or parts["name"]):
                raise HTTPException(403, "without tokens, the Host must be localhost or a loopback address")
        if origin in self._config.origins:
            return
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise HTTPException(403, "requests from other sites are refused: see --allow-origin")
        # Browsers send no Origin for an image or a link, yet `next` hands a request out.
        is_link_to_page = request.scope["path"] in PAGES and headers.get("sec-fetch-dest") == "document"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link_to_page:
            raise HTTPException(403, "requests from other sites are refused: see --allow-origin")

    def _identify(self, request: HTTPConnection) -> Caller:
        tokens = self._config.tokens
        if tokens is None:
            return OWNER
        if (secret := bearer_of(request)) is None:
            return tokens.browser(cookies_of(request))
        token = tokens.find(secret)
        return tokens.bearer(token) if token else STRANGER


def _limited(request: HTTPConnection, receive: Receive, most: int) -> Receive:
    def check(size: int) -> None:
        if size > most:
            raise HTTPException(413, f"the body is over {most:,} bytes: send smaller batches")

    check(int(request.headers.get("content-length", 0)))
    received = 0

    async def receive_counted() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        check(received)
        return message

    return receive_counted
