"""The board behind compere's routes.

compere numbers its entities and comparisons, and shows a vote as soon as it is made. So the gateway
folds this one board itself, up to the end of the log, at each call. It is the processor's fold, and
gives the processor's ratings.
"""

import asyncio
import time
import uuid
from bisect import bisect_left
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
from starlette.exceptions import HTTPException

from streamrank.engine.evidence import Evidence
from streamrank.engine.fold import Fold
from streamrank.log.port import Log, Topic, home
from streamrank.messages import codec, kinds
from streamrank.messages.events import id_identity
from streamrank.store.keys import key_of
from streamrank.tables import writer
from streamrank.web.sifting import Sifted

BOARD = "compere"
_OWN_SETTINGS = {"model": "elo", "strategy": "ucb1"}
# How long a pair that was handed out steers other callers elsewhere.
_PENDING_S, _MOST_PENDING = 10.0, 64


class CompereEntity(msgspec.Struct):
    id: int
    name: str
    description: str | None
    image_urls: list[str]
    rating: float


class CompereComparison(msgspec.Struct):
    id: int
    entity1_id: int
    entity2_id: int
    selected_entity_id: int
    created_at: datetime


class CompereBoard:
    """Entities that other interfaces named with anything but a number, and ties, are not shown here."""

    def __init__(self, log: Log, tuning: Mapping[str, Any]) -> None:
        self._log, self._tuning = log, tuning
        self._partition = home(log, BOARD)
        self._fold = Fold(
            partitions=log.partitions, misplaced=lambda board: None if board == BOARD else "another board"
        )
        self._state = self._fold.board(BOARD)
        self._position = 0
        self._reading, self._creating = asyncio.Lock(), asyncio.Lock()
        # The ledger's row for each comparison id, retracted ones included, so that ids stay.
        self._wins: list[int] = []
        self._asked_at: dict[str, float] = {}
        self._is_tuned = False

    async def refresh(self) -> None:
        await self._catch_up()
        if not self._is_tuned and self._fold.has(BOARD):
            now = self._evidence.settings
            if changes := {key: value for key, value in self._tuning.items() if getattr(now, key) != value}:
                await self._append({"type": "settings", "settings": changes})
            self._is_tuned = True

    def entities(self) -> list[CompereEntity]:
        """Best first."""
        evidence = self._evidence
        ratings = evidence.ratings().tolist()
        listed = [self._entity(n, ratings[n]) for n in evidence.active if _is_id(evidence.names[n])]
        return sorted(listed, key=lambda entity: (-entity.rating, entity.id))

    def entity(self, entity_id: int | str) -> CompereEntity:
        evidence = self._evidence
        number = evidence.votes.number_of(str(entity_id))
        if number < 0 or number in evidence.retired or not _is_id(str(entity_id)):
            raise HTTPException(404, "Entity not found")
        return self._entity(number, float(evidence.ratings()[number]))

    async def create(self, details: Mapping[str, Any]) -> CompereEntity:
        async with self._creating:
            if not self._fold.has(BOARD):
                await self._append({"type": "settings", "settings": _OWN_SETTINGS | dict(self._tuning)})
            # Another gateway may take the same number. The log accepts one claim, and the loser tries again.
            entity_id = 0
            while True:
                names = self._fold.ledger.boards[BOARD].entities.texts
                entity_id = max([entity_id, *map(int, filter(_is_id, names))]) + 1
                claim, tags = f"compere-claim-{entity_id}", {"claim": uuid.uuid4().hex}
                await self._append(
                    {"type": "entity", "id": claim, "entity": entity_id, "tags": tags, **details}
                )
                ledger = self._fold.ledger
                if tags["claim"] in ledger.tag_sets.texts[ledger.tags[self._row_of(claim)]]:
                    return self.entity(entity_id)

    async def change(self, entity_id: int, details: Mapping[str, Any]) -> None:
        self.entity(entity_id)
        await self._append({"type": "entity", "entity": entity_id, **details})

    async def vote(self, first: int, second: int, selected: int) -> CompereComparison:
        self.entity(first), self.entity(second)
        if selected not in (first, second):
            raise HTTPException(400, "Selected entity must be one of the compared entities")
        if first == second:
            raise HTTPException(400, "An entity cannot be compared with itself")
        event_id, outcome = uuid.uuid4().hex, "a" if selected == first else "b"
        await self._append(
            {"type": "comparison", "id": event_id, "a": first, "b": second, "outcome": outcome}
        )
        for request in list(self._state.requests.open.values()):
            if set(request.shown) == {str(first), str(second)}:
                del self._state.requests.open[request.id]
        return self._comparison(self._row_of(event_id))

    def comparisons(self, skip: int, limit: int, entity_id: int | None) -> list[CompereComparison]:
        """Newest first."""
        evidence = self._evidence
        counted, numbered = evidence.votes.comparisons(), np.array([*map(_is_id, evidence.names)], bool)
        wanted = (counted.score != 0.5) & numbered[counted.a] & numbered[counted.b]
        if entity_id is not None:
            number = evidence.votes.number_of(str(entity_id))
            wanted &= (counted.a == number) | (counted.b == number)
        return [self._comparison(row) for row in counted.rows[wanted][::-1][skip : skip + limit].tolist()]

    def comparison(self, comparison_id: int) -> CompereComparison:
        votes = self._evidence.votes
        if 1 <= comparison_id <= len(self._wins):
            row = self._wins[comparison_id - 1]
            place = bisect_left(votes.rows, row)
            counts = place < len(votes.rows) and votes.rows[place] == row
            if counts and all(_is_id(votes.names[number]) for number in votes.at(row).entities):
                return self._comparison(row)
        raise HTTPException(404, "Comparison not found")

    def next_pair(self) -> list[CompereEntity]:
        if len(self._evidence.active) < 2:
            raise HTTPException(400, "Need at least 2 entities for comparison")
        pending, now = self._state.requests.open, time.monotonic()
        recent = [key for key in pending if now - self._asked_at[key] < _PENDING_S][-_MOST_PENDING:]
        self._asked_at = {key: self._asked_at[key] for key in recent}
        for key in pending.keys() - recent:
            del pending[key]
        if not (requests := self._state.propose(1)):
            pending.clear()
            requests = self._state.propose(1)
        if not requests:
            raise HTTPException(400, "The board's settings ask for no more comparisons")
        self._asked_at[requests[0].id] = now
        return [self.entity(name) for name in requests[0].shown[:2]]

    @property
    def _evidence(self) -> Evidence:
        return self._state.evidence

    def _entity(self, number: int, rating: float) -> CompereEntity:
        name, said = self._evidence.names[number], self._evidence.details.get(number, {})
        return CompereEntity(
            int(name), said.get("name") or name, said.get("description"), said.get("image_urls") or [], rating
        )

    def _comparison(self, row: int) -> CompereComparison:
        votes = self._evidence.votes
        vote = votes.at(row)
        first, second = (int(votes.names[number]) for number in vote.entities)
        made = datetime.fromtimestamp(0, UTC) + timedelta(
            milliseconds=min(votes.ledger.time[row], votes.ledger.appended[row])
        )
        selected = first if vote.kind == kinds.A_WON else second
        return CompereComparison(bisect_left(self._wins, row) + 1, first, second, selected, made)

    def _row_of(self, event_id: str) -> int:
        row = self._fold.ledger.keys.find(key_of(id_identity(BOARD, event_id)))
        assert row is not None
        return row

    async def _append(self, event: dict[str, Any]) -> None:
        receipt = await writer.append_events(self._log, [codec.serialise({"board": BOARD, **event})])
        await self._catch_up(receipt[BOARD] + 1)

    async def _catch_up(self, at_least: int | None = None) -> None:
        end = at_least or (await self._log.bounds(Topic.EVENTS, self._partition))[1]
        async with self._reading:
            async for batch in Sifted(self._log, BOARD).read(
                Topic.EVENTS, self._partition, self._position, end
            ):
                ledger, rows = self._fold.ledger, self._fold.ledger.boards[BOARD].rows
                known = len(rows)
                self._fold.apply(batch.values, batch.offsets, batch.times)
                self._wins += [row for row in rows[known:] if ledger.kind[row] in (kinds.A_WON, kinds.B_WON)]
                self._position = batch.offsets[-1] + 1
            self._position = max(self._position, end)


def _is_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and name[0] != "0" and len(name) < 19
