"""One connection to a broker, which waits out quotas and slow links, and gives up on silence."""

import asyncio
import fcntl
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.errors import SaslAuthenticationFailed

from streamrank.log.kafka.address import Address

# A broker is gone once no byte has moved for this long.
SILENCE_S = 10.0

# Proxies and tunnels take bytes sooner than they pass them on. They get time for that at this rate.
_SLOWEST_BYTES_A_SECOND = 32 * 1024
_IDLE_MS = 300_000
# aiokafka's own timeout knows nothing of progress.
_NEVER_MS = 86_400_000


class Connection(AIOKafkaConnection):  # type: ignore[misc]
    def __init__(self, address: Address, host: str, port: int) -> None:
        super().__init__(
            host,
            port,
            client_id="streamrank",
            request_timeout_ms=_NEVER_MS,
            max_idle_ms=_IDLE_MS,
            **address.security(),
        )

    async def ask(self, request: Any) -> Any:
        return (await self.ask_all([request]))[0]

    async def ask_all(self, requests: Sequence[Any], largest: int = 0) -> list[Any]:
        """Sends them at once. `largest` is the size of the largest request, if that is considerable."""
        pending: list[asyncio.Future[Any]] = []
        responses = []
        try:
            pending += (asyncio.ensure_future(self.send(request)) for request in requests)
            for answer in pending:
                await self._wait(answer, SILENCE_S + largest / _SLOWEST_BYTES_A_SECOND)
                responses.append(response := answer.result())
                # Over a quota, the broker answers at once and then ignores the connection for this long.
                if throttle_ms := getattr(response, "throttle_time_ms", 0):
                    await asyncio.wait([self._closed_fut], timeout=throttle_ms / 1000)
        finally:
            for answer in pending:
                answer.cancel()
        return responses

    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _BearerLogin(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    async def _wait(self, answer: asyncio.Future[Any], patience: float) -> None:
        buffered, moved_at = None, time.monotonic()
        while not (await asyncio.wait([answer], timeout=SILENCE_S / 10))[0]:
            if buffered != (buffered := self._buffered()):
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > patience:
                raise TimeoutError

    def _buffered(self) -> object:
        """Differs from call to call while bytes come in or go out."""
        if self._writer is None:
            return None
        transport, unacknowledged = self._writer.transport, b""
        # Only Linux tells what the kernel still holds.
        with suppress(OSError, ValueError, AttributeError):
            socket = transport.get_extra_info("socket")
            unacknowledged = fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4))
        return len(self._reader._buffer), transport.get_write_buffer_size(), unacknowledged


class _BearerLogin(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """A broker refuses a token with a challenge (RFC 7628), which aiokafka would take for success."""
        if payload:
            raise SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)
