"""Wakes followers when the file changes. SQLite cannot notify, so one task polls for all of them."""

import asyncio
import sqlite3
import time

_ACTIVE_POLL_S, _IDLE_POLL_S = 0.003, 0.05
_ACTIVE_FOR_S = 1.0


class Changes:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._version = self._current_version()
        self._upcoming = asyncio.Event()
        self._changed_at = time.monotonic()
        self._polling: asyncio.Task[None] | None = None

    def upcoming(self) -> asyncio.Event:
        """The next change. Take it before looking at the file, so that none is missed."""
        return self._upcoming

    async def wait(self, change: asyncio.Event) -> None:
        self._polling = self._polling or asyncio.create_task(self._poll())
        await change.wait()

    def announce(self) -> None:
        self._changed_at = time.monotonic()
        self._upcoming.set()
        self._upcoming = asyncio.Event()

    def close(self) -> None:
        if self._polling is not None:
            self._polling.cancel()
        self.announce()

    async def _poll(self) -> None:
        while True:
            version = self._current_version()
            if version is None or version != self._version:
                self._version = version
                self.announce()
            active = time.monotonic() - self._changed_at < _ACTIVE_FOR_S
            await asyncio.sleep(_ACTIVE_POLL_S if active else _IDLE_POLL_S)

    def _current_version(self) -> int | None:
        try:
            return int(self._db.execute("PRAGMA data_version").fetchone()[0])
        except sqlite3.Error:
            # The followers wake, and meet the error themselves.
            return None
