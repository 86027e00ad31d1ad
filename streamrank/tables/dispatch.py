"""Which open request a judge gets."""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import msgspec
from cachetools import FIFOCache, LRUCache

from streamrank.messages.outputs import Request
from streamrank.messages.settings import Settings
from streamrank.tables.claims import CLAIM_S, Claims
from streamrank.tables.messages import Assignment
from streamrank.tables.mirror import Mirror, decode_request

# How long a request is one judge's alone. A room can hold more people than its board has open
# requests, so they soon share. Under a budget it is theirs for as long as its claim stands.
_EXCLUSIVE_S = 2.0
# After losing a claim. The winner may give it back, or be about to lose it.
_ASK_AGAIN_S = 5.0
# An answered request closes well within this time. One that stays open had its answer rejected.
_CLOSING_S = 30.0
_HANDOUTS_KEPT, _SEEN_PAIRS_KEPT = 50_000, 200_000


class _Terms(msgspec.Struct):
    settings: Settings


_decode_terms = msgspec.json.Decoder(_Terms).decode


@dataclass(slots=True)
class Handout:
    request: Request
    entities: frozenset[str]
    judges: list[str | None] = field(default_factory=list)
    given_at: float = -math.inf
    answered_at: float = -math.inf
    # The offset of this process's claim on it.
    claim: int | None = None


class Dispatcher:
    """Knows only the judges that came through this process. A judge of None is a stranger each time."""

    def __init__(self, mirror: Mirror, claims: Claims) -> None:
        self._mirror, self._claims = mirror, claims
        self._handouts: FIFOCache[bytes, Handout] = FIFOCache(_HANDOUTS_KEPT)
        # The turn at which a judge last saw a set of entities, by the hash of board, judge and set.
        self._seen: LRUCache[int, int] = LRUCache(_SEEN_PAIRS_KEPT)
        self._turns = count(1)

    def reserve(self, board: str, judge: str | None) -> Handout | None:
        """Never one that the judge had before. Best is a pair that nobody holds and they have not seen."""
        now = time.monotonic()
        out = list(self._unanswered(board, now))
        held_pairs = {each.entities for each in out if now - each.given_at < CLAIM_S}

        def drawbacks(handout: Handout) -> tuple[bool, int, int]:
            seen = self._seen.get(hash((board, judge, handout.entities)), 0) if judge else 0
            return handout.entities in held_pairs, seen, len(handout.judges)

        candidates = []
        for handout in self._fresh(board):
            if not any(drawbacks(handout)):
                return self._withheld(handout, now)
            candidates.append(handout)
        if others := [each for each in out if judge is None or judge not in each.judges]:
            exclusive = CLAIM_S if self._has_budget(board) else _EXCLUSIVE_S
            candidates += [each for each in others if now - each.given_at >= exclusive]
        return self._withheld(min(candidates, key=drawbacks), now) if candidates else None

    async def give(self, handout: Handout, judge: str | None) -> Assignment | None:
        """Completes a reservation, unless another process has claimed the request."""
        request = handout.request
        if self._has_budget(request.board) and not await self._claim(handout):
            return None
        handout.judges.append(judge)
        if judge:
            self._seen[hash((request.board, judge, handout.entities))] = next(self._turns)
        return self._question(request)

    async def give_back(self) -> None:
        """Lets other processes hand out, at once, what was claimed here and not answered."""
        unanswered = [each for each in self._handouts.values() if each.answered_at == -math.inf]
        await self._claims.give_back(
            [(each.request, each.claim) for each in unanswered if each.claim is not None]
        )

    def held(self, board: str, judge: str) -> list[Assignment]:
        """What the judge was given and nobody has answered."""
        out = self._unanswered(board, time.monotonic())
        return [self._question(handout.request) for handout in out if judge in handout.judges]

    def request(self, request_id: str) -> Request | None:
        """One that is open, or that was handed out here."""
        handout = self._handouts.get(request_id.encode())
        return handout.request if handout else self._mirror.request(request_id)

    def answered(self, board: str, request_id: str) -> None:
        """Withholds the request until the processor closes it."""
        if (request := self.request(request_id)) and request.board == board:
            handout = Handout(request, frozenset(request.shown))
            self._handouts.setdefault(request_id.encode(), handout).answered_at = time.monotonic()

    def _fresh(self, board: str) -> Iterator[Handout]:
        """From a random start, so that several gateways seldom pick the same one."""
        requests = self._mirror.open.get(board, {})
        keys = list(requests)
        start = random.randrange(len(keys) or 1)
        for key in keys[start:] + keys[:start]:
            if key not in self._handouts and self._is_active(request := decode_request(requests[key])):
                yield Handout(request, frozenset(request.shown))

    def _unanswered(self, board: str, now: float) -> Iterator[Handout]:
        for key in filter(self._handouts.__contains__, self._mirror.open.get(board, ())):
            handout = self._handouts[key]
            if now - handout.answered_at > _CLOSING_S and self._is_active(handout.request):
                yield handout

    def _is_active(self, request: Request) -> bool:
        rows = self._mirror.ratings.get(request.board, {})
        return request.board in self._mirror.rankings and all(entity in rows for entity in request.shown)

    def _has_budget(self, board: str) -> bool:
        return _decode_terms(self._mirror.rankings[board]).settings.budget is not None

    def _withheld(self, handout: Handout, now: float) -> Handout:
        handout.given_at = now
        self._handouts[handout.request.id.encode()] = handout
        return handout

    async def _claim(self, handout: Handout) -> bool:
        try:
            handout.claim = await self._claims.claim(handout.request)
        except BaseException:
            handout.given_at = -math.inf
            raise
        if handout.claim is None:
            handout.given_at += _ASK_AGAIN_S - CLAIM_S
        return handout.claim is not None

    def _question(self, request: Request) -> Assignment:
        cards = self._mirror.cards(request.board, request.shown)
        return Assignment(request.id, request.board, request.shown, cards, request.expires)
