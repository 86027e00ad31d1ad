"""A ranking as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator

import msgspec

from streamrank.log.port import LogError
from streamrank.web import metrics
from streamrank.web.gateway import Gateway

_PAUSE_S, _LOOK_S, _KEEP_ALIVE_S, _STATUS_S = 0.1, 1.0, 15.0, 2.0


async def updates(gateway: Gateway, board: str, view: str | None, with_status: bool) -> AsyncIterator[bytes]:
    mirror = gateway.connection.mirror
    last: bytes | None = None
    signal_due = time.monotonic() + (0 if with_status else _KEEP_ALIVE_S)

    def news() -> bytes | None:
        return ranking if (ranking := mirror.published(board, view)) != last else None

    with metrics.STREAMS.track_inprogress():
        yield b"retry: 1000\n\n"
        while not gateway.closing:
            if ranking := await mirror.until(board, news, min(_LOOK_S, signal_due - time.monotonic())):
                last = ranking
                yield b"data: %b\n\n" % ranking
                await asyncio.sleep(_PAUSE_S)
            if time.monotonic() >= signal_due:
                yield await _status(gateway, board) if with_status else b":\n\n"
                signal_due = time.monotonic() + (_STATUS_S if with_status else _KEEP_ALIVE_S)


async def _status(gateway: Gateway, board: str) -> bytes:
    try:
        behind = await gateway.lag.is_behind(board)
    except LogError:
        behind = True
    return b"event: status\ndata: %b\n\n" % msgspec.json.encode({"behind": behind})
