"""What a client needs from the other end. A log and a gateway both provide it."""

from collections.abc import AsyncGenerator, Sequence
from typing import Literal, Protocol

from streamrank.messages.outputs import Ranking
from streamrank.tables.messages import Assignment, Boards, Selection, Sent
from streamrank.tables.rerank import Candidates, Reranked, Reranker

# The longest that one call waits for something to happen.
LONGEST_WAIT_S = 30
MOST_BOARDS, MOST_ENTRIES = 1_000, 10_000
UNPUBLISHED = "no ranking is published for this board"

Offer = Assignment | Literal["later", "settled"]


class Connection(Protocol):
    """Each call raises LogUnavailable when trying again may work."""

    async def send(self, records: Sequence[bytes]) -> Sent: ...

    async def reached(self, board: str, offset: int, wait: float) -> bool:
        """Whether the board's ranking gets to that offset in time."""

    async def boards(self, search: str, skip: int, limit: int) -> Boards: ...

    async def ranking(self, board: str, selection: Selection) -> Ranking | None: ...

    def reranker(self, board: str) -> Reranker | None:
        """One that can serve now, without waiting. Any thread may ask."""

    async def rerank(self, board: str, asked: Candidates) -> Reranked: ...

    def follow(self, board: str, view: str | None) -> AsyncGenerator[Ranking]: ...

    async def next(self, board: str, judge: str | None, pool: str | None, wait: float) -> Offer: ...

    async def held(self, board: str, judge: str, pool: str | None) -> list[Assignment]: ...

    async def close(self) -> None: ...
