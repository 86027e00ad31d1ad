"""What the commands that keep running share."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def log_to_stderr(level: str = "INFO") -> None:
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("streamrank").setLevel(level)
    # It reports each retry as an error. The log port says when the broker is really out of reach.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


async def until_stopped() -> None:
    """Returns at SIGINT or SIGTERM. A second one has its usual effect."""
    loop, stopped = asyncio.get_running_loop(), asyncio.Event()
    previous = {
        number: signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopped.set))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        await stopped.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


async def unless_stopped(work: Coroutine[Any, Any, T]) -> T | None:
    """The result of `work`, or None if a signal came first."""
    working, stopping = asyncio.create_task(work), asyncio.create_task(until_stopped())
    try:
        await asyncio.wait([working, stopping], return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        stopping.cancel()
        await asyncio.wait([working, stopping])
