"""Which open request a judge gets."""

import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from cachetools import FIFOCache, LRUCache

from streamrank.messages.outputs import Request
from streamrank.tables.messages import Assignment
from streamrank.tables.mirror import Mirror, decode_request
from streamrank.tables.pacing import MOST_PATIENCE_S, Pace

# How long a request is one judge's alone. A room can hold more people than its board has open
# requests, so they soon share.
_EXCLUSIVE_S = 2.0
# An answered request closes well within this time. One that stays open had its answer rejected.
_CLOSING_S = 30.0
_HANDOUTS_KEPT, _SEEN_PAIRS_KEPT, _PACES_KEPT = 50_000, 200_000, 10_000


@dataclass(slots=True)
class _Handout:
    request: Request
    entities: frozenset[str]
    judges: list[str | None] = field(default_factory=list)
    given_at: float = -math.inf
    answered_at: float = -math.inf


class Dispatcher:
    """Knows only the judges that came through this process. A judge of None is a stranger each time.

    Requests without a pool are those of the pool with the empty name.
    """

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._handouts: FIFOCache[bytes, _Handout] = FIFOCache(_HANDOUTS_KEPT)
        # The turn at which a judge last saw a set of entities, by the hash of board, judge and set.
        self._seen: LRUCache[int, int] = LRUCache(_SEEN_PAIRS_KEPT)
        self._turns = count(1)
        # By board and pool, where there is a budget.
        self._paces: LRUCache[tuple[str, str], Pace] = LRUCache(_PACES_KEPT)

    def assign(self, board: str, judge: str | None, pool: str) -> Assignment | None:
        """Never one that the judge had before. Best is a pair that nobody holds and they have not seen."""
        now, unspent, pace = time.monotonic(), self._mirror.terms(board).unspent.get(pool), None
        if unspent is not None:
            pace = self._paces[board, pool] = self._paces.get((board, pool)) or Pace()
            if not pace.has_room(now, self._mirror.offset(board), unspent):
                return None
        out = list(self._unanswered(board, pool, now))
        held_pairs = {each.entities for each in out if now - each.given_at < MOST_PATIENCE_S}

        def drawbacks(handout: _Handout) -> tuple[bool, int, int]:
            seen = self._seen.get(hash((board, judge, handout.entities)), 0) if judge else 0
            return handout.entities in held_pairs, seen, len(handout.judges)

        candidates = []
        for handout in self._fresh(board, pool):
            if not any(drawbacks(handout)):
                return self._give(handout, judge, now, pace)
            candidates.append(handout)
        if others := [each for each in out if judge is None or judge not in each.judges]:
            # A second answer to a request is wasted only if those expected may use the budget up.
            expected = sum(len(each.judges) for each in out) + len(candidates)
            exclusive = pace.patience if pace and (unspent or 0) <= 2 * expected else _EXCLUSIVE_S
            candidates += [each for each in others if now - each.given_at >= exclusive]
        return self._give(min(candidates, key=drawbacks), judge, now, pace) if candidates else None

    def held(self, board: str, judge: str, pool: str) -> list[Assignment]:
        """What the judge was given and nobody has answered."""
        out = self._unanswered(board, pool, time.monotonic())
        return [self._assignment(handout.request) for handout in out if judge in handout.judges]

    def request(self, request_id: str) -> Request | None:
        """One that is open, or that was handed out here."""
        handout = self._handouts.get(request_id.encode())
        return handout.request if handout else self._mirror.request(request_id)

    def answered(self, request: Request, offset: int) -> None:
        """Withholds the request until the processor closes it."""
        handout = self._handouts.setdefault(request.id.encode(), _Handout(request, frozenset(request.shown)))
        handout.answered_at, pool = time.monotonic(), request.pool or ""
        unspent = self._mirror.terms(request.board).unspent.get(pool)
        if unspent is not None and (pace := self._paces.get((request.board, pool))):
            seconds = handout.answered_at - handout.given_at if len(handout.judges) == 1 else None
            pace.answered(seconds, offset, unspent)

    def _fresh(self, board: str, pool: str) -> Iterator[_Handout]:
        """From a random start, so that several gateways seldom pick the same one."""
        requests = self._mirror.open.get(board, {})
        keys = list(requests)
        start = random.randrange(len(keys) or 1)
        for key in keys[start:] + keys[:start]:
            if key not in self._handouts and self._can_be_asked(
                request := decode_request(requests[key]), pool
            ):
                yield _Handout(request, frozenset(request.shown))

    def _unanswered(self, board: str, pool: str, now: float) -> Iterator[_Handout]:
        for key in filter(self._handouts.__contains__, self._mirror.open.get(board, ())):
            handout = self._handouts[key]
            if now - handout.answered_at > _CLOSING_S and self._can_be_asked(handout.request, pool):
                yield handout

    def _can_be_asked(self, request: Request, pool: str) -> bool:
        mirror, board, task = self._mirror, request.board, request.task
        if (request.pool or "") != pool or board not in mirror.rankings:
            return False
        rows = mirror.ratings.get(board, {})
        return all(
            each in rows and (task is None or mirror.has_text(board, task, each)) for each in request.shown
        )

    def _give(self, handout: _Handout, judge: str | None, now: float, pace: Pace | None) -> Assignment:
        request, handout.given_at = handout.request, now
        self._handouts[request.id.encode()] = handout
        handout.judges.append(judge)
        if pace:
            pace.gave(now)
        if judge:
            self._seen[hash((request.board, judge, handout.entities))] = next(self._turns)
        return self._assignment(request)

    def _assignment(self, request: Request) -> Assignment:
        mirror, board, task = self._mirror, request.board, request.task
        cards = mirror.cards(board, request.shown)
        question = Assignment(request.id, board, request.shown, cards, request.expires, task, request.pool)
        if task is not None:
            prompt = mirror.text(board, task, None)
            question.prompt = prompt.text if prompt else None
            for card in cards:
                response = mirror.text(board, task, card.entity)
                card.text, card.image_urls = (
                    (response.text, response.image_urls) if response else (None, None)
                )
        return question
