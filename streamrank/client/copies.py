"""The copies of rankings from which a client reranks in its own process.

`at_hand` never waits and any thread may call it, so that the blocking client need not cross to its loop.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic

from streamrank.log.port import LogUnavailable
from streamrank.messages.outputs import Ranking
from streamrank.tables.messages import Selection
from streamrank.tables.mirror import Mirror
from streamrank.tables.rerank import Reranker

_FRESH_S = 1.0
# With a copy to fall back on: how long to wait for a newer one, and then before trying again.
_WAIT_S, _REST_S = 2.0, 5.0
_MOST_BOARDS, _MOST_ENTITIES = 10_000, 1_000
_UNKNOWN = Reranker(None)


class Mirrored:
    """Always as new as the mirror."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._kept: dict[str, tuple[bytes, Reranker]] = {}

    def at_hand(self, board: str) -> Reranker:
        if (record := self._mirror.rankings.get(board)) is None:
            self._kept.pop(board, None)
            return _UNKNOWN
        if (kept := self._kept.get(board)) is None or kept[0] is not record:
            # Boards that were pruned away may never be asked for again.
            if len(self._kept) > 2 * len(self._mirror.rankings):
                self._kept.clear()
            reranker = Reranker(self._mirror.ranking(board), self._mirror.ratings.get(board))
            kept = self._kept[board] = record, reranker
        return kept[1]


@dataclass(slots=True)
class _Copy:
    # None for a board that is too large to copy, or until the first fetch.
    reranker: Reranker | None = None
    fresh_until: float = 0


class Fetched:
    """From a gateway. A copy serves for a second, and for longer only while the gateway is away."""

    def __init__(self, fetch: Callable[[str, Selection], Awaitable[Ranking | None]]) -> None:
        self._fetch = fetch
        self._kept: dict[str, _Copy] = {}

    def at_hand(self, board: str) -> Reranker | None:
        copy = self._kept.get(board)
        return copy.reranker if copy and monotonic() < copy.fresh_until else None

    def outdate(self, board: str, offset: int) -> None:
        """The caller knows that the board has reached this offset, and must not be served from before it."""
        copy = self._kept.get(board)
        if copy and (copy.reranker is None or copy.reranker.offset < offset):
            del self._kept[board]

    async def get(self, board: str) -> Reranker | None:
        """None where the gateway itself must rerank."""
        copy = self._kept[board] = self._kept.pop(board, _Copy())
        if len(self._kept) > _MOST_BOARDS:
            del self._kept[next(iter(self._kept))]
        if monotonic() >= copy.fresh_until:
            # Meanwhile other callers make do with what there is.
            copy.fresh_until = monotonic() + _WAIT_S
            try:
                async with asyncio.timeout(_WAIT_S if copy.reranker else None):
                    copy.reranker, copy.fresh_until = await self._whole(board), monotonic() + _FRESH_S
            except (LogUnavailable, TimeoutError):
                copy.fresh_until = monotonic() + _REST_S
            except Exception:
                copy.reranker = None
                raise
        return copy.reranker

    async def _whole(self, board: str) -> Reranker | None:
        ranking = await self._fetch(board, Selection())
        if ranking and len(ranking.entries) < ranking.entities <= _MOST_ENTITIES:
            ranking = await self._fetch(board, Selection(limit=_MOST_ENTITIES))
        return None if ranking and len(ranking.entries) < ranking.entities else Reranker(ranking)
