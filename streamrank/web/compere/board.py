"""The board behind compere's routes.

compere numbers its entities and comparisons, and shows a vote as soon as it is made. So the gateway
folds this one board itself, up to the end of the log, at each call. It is the processor's fold, and
gives the processor's ratings.
"""

import asyncio
import time
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

import msgspec
from starlette.exceptions import HTTPException

from streamrank.engine.evidence import Evidence
from streamrank.engine.fold import Fold
from streamrank.engine.replay import sifted
from streamrank.log.port import Log, Topic, home
from streamrank.messages import codec, kinds
from streamrank.tables import writer

BOARD = "compere"
_DIGITS = 9
_OWN_SETTINGS = {"model": "elo", "strategy": "ucb1"}
# How long a pair that was handed out steers other callers elsewhere.
_PENDING_S, _MOST_PENDING = 10.0, 64


class CompereEntity(msgspec.Struct):
    id: int
    name: str
    description: str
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
        self._history = self._state.history
        self._position = 0
        self._reading, self._creating = asyncio.Lock(), asyncio.Lock()
        # The place in the board's history of each comparison id, retracted ones included, so that ids stay.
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
        ratings = evidence.ratings().round(_DIGITS).tolist()
        listed = [self._entity(n, ratings[n]) for n in evidence.active if _is_id(evidence.names[n])]
        return sorted(listed, key=lambda entity: (-entity.rating, entity.id))

    def entity(self, entity_id: int | str) -> CompereEntity:
        evidence = self._evidence
        number = evidence.votes.number_of(str(entity_id))
        if number < 0 or number in evidence.retired or not _is_id(str(entity_id)):
            raise HTTPException(404, "Entity not found")
        return self._entity(number, round(float(evidence.ratings()[number]), _DIGITS))

    async def create(self, details: Mapping[str, Any]) -> CompereEntity:
        async with self._creating:
            if not self._fold.has(BOARD):
                await self._append({"type": "settings", "settings": _OWN_SETTINGS | dict(self._tuning)})
            # Another gateway may take the same number. The log accepts one claim, and the loser tries again.
            entity_id = 0
            while True:
                names = self._history.names
                entity_id = max([entity_id, *map(int, filter(_is_id, names))]) + 1
                claim, tags = f"compere-claim-{entity_id}", {"claim": uuid.uuid4().hex}
                await self._append(
                    {"type": "entity", "id": claim, "entity": entity_id, "tags": tags, **details}
                )
                if self._history[self._history.place_of(claim)].tags == tags:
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
        return self._comparison(self._history.place_of(event_id))

    def comparisons(self, skip: int, limit: int, entity_id: int | None) -> list[CompereComparison]:
        """Newest first."""
        shown = self._shown(reversed(self._wins))
        wanted = (each for each in shown if entity_id in (None, each.entity1_id, each.entity2_id))
        return list(islice(wanted, min(skip, len(self._wins)), min(skip + limit, len(self._wins))))

    def comparison(self, comparison_id: int) -> CompereComparison:
        for found in self._shown(self._wins[max(comparison_id - 1, 0) : max(comparison_id, 0)]):
            return found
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
            int(name),
            said.get("name") or name,
            said.get("description") or "",
            said.get("image_urls") or [],
            rating,
        )

    def _shown(self, places: Iterable[int]) -> Iterator[CompereComparison]:
        counted = filter(self._evidence.votes.counts, places)
        return (
            self._comparison(place) for place in counted if all(map(_is_id, self._history[place].entities))
        )

    def _comparison(self, place: int) -> CompereComparison:
        vote = self._history[place]
        first, second = map(int, vote.entities)
        made = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=vote.time)
        selected = first if vote.kind == kinds.A_WON else second
        return CompereComparison(bisect_left(self._wins, place) + 1, first, second, selected, made)

    async def _append(self, event: dict[str, Any]) -> None:
        receipt = await writer.append_events(self._log, [codec.serialise({"board": BOARD, **event})])
        await self._catch_up(receipt[BOARD] + 1)

    async def _catch_up(self, at_least: int | None = None) -> None:
        end = at_least or (await self._log.bounds(Topic.EVENTS, self._partition))[1]
        async with self._reading:
            async for whole in self._log.read(Topic.EVENTS, self._partition, self._position, end):
                batch = sifted(whole, BOARD)
                known = len(self._history)
                self._fold.apply(batch.values, batch.offsets, batch.times)
                if self._state is not (state := self._fold.board(BOARD)):
                    # An expiry took comparisons away, and the rest are numbered again.
                    self._state, self._history, self._wins, known = state, state.history, [], 0
                new = enumerate(self._history.kinds(known), known)
                self._wins += [place for place, kind in new if kind in (kinds.A_WON, kinds.B_WON)]
                self._position = whole.offsets[-1] + 1
            self._position = max(self._position, end)


def _is_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and name[0] != "0" and len(name) < 19
