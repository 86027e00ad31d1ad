"""Keeps file descriptors free for probes and votes, whatever viewers and stalled clients hold."""

import asyncio
import logging
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cachetools import TTLCache
from starlette.exceptions import HTTPException
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

logger = logging.getLogger(__name__)

# A request may fall silent for this long, and must otherwise arrive at this many bytes a second.
STALL_S, _SLOWEST_RATE = 15.0, 500
_LARGEST_HEAD_BYTES = 512 * 1024
# For the log, replays and the files being served.
_OTHER_FILES = 200
_ENOUGH_FILES = 65_536
_WARNING_EVERY_S = 60


class Capacity:
    """Of the connections, requests may hold nine tenths, and viewers' streams three quarters."""

    def __init__(self) -> None:
        self._files = _raised_file_limit()
        self._connections = max(self._files - _OTHER_FILES, self._files // 2)
        self._requests = self._streams = 0
        # Connections that are owed no answer, the longest silent first.
        self.idle: dict[Connection, None] = {}
        self._warned: TTLCache[str, None] = TTLCache(8, _WARNING_EVERY_S)

    @contextmanager
    def serving(self, is_stream: bool) -> Iterator[None]:
        if self._requests >= 0.9 * self._connections:
            raise self._refusal("requests")
        if is_stream and self._streams >= 0.75 * self._connections:
            raise self._refusal("viewers")
        self._requests, self._streams = self._requests + 1, self._streams + is_stream
        try:
            yield
        finally:
            self._requests, self._streams = self._requests - 1, self._streams - is_stream

    def make_room(self, connections: int) -> None:
        if connections > self._connections and self.idle:
            self._warn("connections")
            next(iter(self.idle)).drop()

    def _refusal(self, what: str) -> HTTPException:
        self._warn(what)
        return HTTPException(503, f"too many {what} at once", {"Retry-After": "5", "Connection": "close"})

    def _warn(self, what: str) -> None:
        if what not in self._warned:
            self._warned[what] = None
            advice = "raise `ulimit -n`, or add a gateway"
            logger.warning("Too many %s for the limit of %d open files: %s", what, self._files, advice)


class Connection(HttpToolsProtocol):
    """uvicorn times out only a connection that has had its answer, and bounds no request's head."""

    def __init__(self, capacity: Capacity, **options: Any) -> None:
        super().__init__(**options)
        self._capacity = capacity
        self._timer: asyncio.TimerHandle | None = None
        self._due = 0.0
        self._is_in_head, self._head_bytes = False, 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._capacity.make_room(len(self.connections))
        self._expect_more(0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_expecting()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        super().data_received(data)
        self._head_bytes = self._head_bytes + len(data) if self._is_in_head else 0
        if self._head_bytes > _LARGEST_HEAD_BYTES:
            self.send_400_response("The request's headers are too large.")
        elif self.cycle and not (self.cycle.more_body or self.cycle.response_complete):
            self._stop_expecting()
        else:
            self._expect_more(len(data))

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_in_head = True

    def on_headers_complete(self) -> None:
        self._is_in_head = False
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self.timeout_keep_alive_task and not self.transport.is_closing():
            self._capacity.idle[self] = None

    def drop(self) -> None:
        self._stop_expecting()
        self.connections.discard(self)
        self.transport.abort()

    def _expect_more(self, received: int) -> None:
        latest = self.loop.time() + STALL_S
        self._due = min(latest, self._due + received / _SLOWEST_RATE) if self._timer else latest
        self._stop_expecting()
        self._timer = self.loop.call_at(self._due, self.drop)
        self._capacity.idle[self] = None

    def _stop_expecting(self) -> None:
        self._capacity.idle.pop(self, None)
        if self._timer:
            self._timer.cancel()
            self._timer = None


def _raised_file_limit() -> int:
    """The usual soft limit of 1,024 is kept low only for programs that use select()."""
    soft, hard = (
        _ENOUGH_FILES if limit == resource.RLIM_INFINITY else limit
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    wanted = max(soft, min(hard, _ENOUGH_FILES))
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        return wanted
    return soft
