"""Where an OAUTHBEARER login gets its token: from a file, or by OAuth's client credentials grant."""

import asyncio
import re
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider

from streamrank.log.port import LogError

_TIMEOUT_S = 10.0
# The share of a token's life for which new connections use it.
_REUSED_FOR = 0.75
# RFC 6750's b64token.
_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Faust's consumer asks from a thread and an event loop of its own, so `source` simply blocks."""

    def __init__(self, source: Callable[[], str], extensions: dict[str, str]) -> None:
        self._source, self._extensions = source, extensions

    async def token(self) -> str:
        token = (await asyncio.to_thread(self._source)).strip()
        if not _TOKEN.fullmatch(token):
            raise LogError("the OAUTHBEARER token is empty, or has characters that no token has")
        return token

    def extensions(self) -> dict[str, str]:
        return self._extensions


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class ClientCredentials:
    """RFC 6749, section 4.4."""

    def __init__(self, url: str, client: str, secret: str, scope: str | None, trust: ssl.SSLContext) -> None:
        self._url, self._client, self._trust = url, client, trust
        login = b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
        self._headers = {"Authorization": f"Basic {login}"}
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._lock = threading.Lock()
        self._token, self._renew_at = "", 0.0

    def __call__(self) -> str:
        with self._lock:
            # Not the monotonic clock, which stands still while the machine sleeps.
            if (now := time.time()) >= self._renew_at:
                grant = self._request()
                self._token, self._renew_at = grant.access_token, now + _REUSED_FOR * grant.expires_in
            return self._token

    def _request(self) -> _Grant:
        import httpx

        try:
            response = httpx.post(
                self._url, data=self._form, headers=self._headers, verify=self._trust, timeout=_TIMEOUT_S
            )
        except httpx.HTTPError as error:
            # An OSError passes, for us and for aiokafka's consumer alike.
            raise OSError(f"no token from STREAMRANK_KAFKA_TOKEN_URL: {error}") from None
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise OSError(f"no token from STREAMRANK_KAFKA_TOKEN_URL: HTTP {response.status_code}")
        try:
            return msgspec.json.decode(response.content, type=_Grant, strict=False)
        except (msgspec.DecodeError, UnicodeError):
            raise LogError(
                f"STREAMRANK_KAFKA_TOKEN_URL gave no token to client {self._client!r} "
                f"(HTTP {response.status_code}); check the URL, the client's secret and the scope"
            ) from None
