"""Boards wait in lanes by what they cost, so that none waits for a much slower one.

The first lane runs in the event loop, many boards a round. The others have a thread, and one board a round.
"""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from math import inf
from time import thread_time
from typing import NamedTuple

from streamrank.engine.state import BoardState
from streamrank.models.interruption import Interrupted, interrupting

# The most seconds that a board of each lane but the last is expected to take.
LIMITS_S = (0.05, 0.5, 5.0)
LANES = range(len(LIMITS_S) + 1)
LIGHT = 0
# A few valid votes can make a fit slow. After this much processor time, a round is broken off.
_ALLOWED_S, _MORE_A_BOARD_S = (0.12, 1.5, 10.0, inf), 0.0006

# Rough figures do: they only have to place a board until it has been timed.
_S_A_BOARD, _S_AN_ENTITY, _S_A_PAIR = 1e-4, 1e-4, 2e-7
_WORTH_REMEMBERING_S = 0.002

Work = Callable[[Sequence[BoardState]], None]


class Round(NamedTuple):
    # Of processor time.
    seconds: float = 0.0
    is_finished: bool = True


def lane_of(seconds: float) -> int:
    return bisect_left(LIMITS_S, seconds)


class Threads:
    """One for each lane but the first, shared by a worker's partitions."""

    def __init__(self) -> None:
        self._turns = [asyncio.Lock() for _ in LANES]

    async def run(self, lane: int, job: Callable[[], None]) -> None:
        done: Future[None] = Future()

        def run() -> None:
            try:
                job()
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)

        async with self._turns[lane]:
            done.set_running_or_notify_cancel()
            # Unlike an executor's threads, a daemon does not make a worker finish a long fit before it stops.
            threading.Thread(target=run, name=f"streamrank-lane-{lane}", daemon=True).start()
            await asyncio.wrap_future(done)


class Lanes:
    """Runs the work on one partition's boards, and learns what each board costs."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        # A thread has these boards, and nothing else may work on them.
        self.in_thread: set[str] = set()
        self._timed: dict[str, dict[str, float]] = {"publish": {}, "propose": {}}

    def cost(self, board: BoardState) -> float:
        """In seconds. It is the same for both kinds of work, which so take turns in one lane."""
        entities, name = board.entities, board.name
        # A list costs by the square of its length.
        pairs = board.mentions**2 / (board.events or 1)
        expected = _S_A_BOARD + _S_AN_ENTITY * entities * min(entities / 100, 1) + _S_A_PAIR * pairs
        return max(expected, self._timed["publish"].get(name, 0), self._timed["propose"].get(name, 0))

    def drop(self, boards: Sequence[str]) -> None:
        for timed in self._timed.values():
            for name in timed.keys() & boards:
                del timed[name]

    async def run(self, lane: int, kind: str, work: Work, boards: Sequence[BoardState]) -> Round:
        names, outcome = [board.name for board in boards], Round()

        def job() -> None:
            nonlocal outcome
            started, allowed = thread_time(), _ALLOWED_S[lane] + _MORE_A_BOARD_S * len(boards)
            try:
                with interrupting(lambda: thread_time() - started > allowed):
                    work(boards)
                outcome = Round(thread_time() - started)
            except Interrupted:
                outcome = Round(thread_time() - started, is_finished=False)

        if not boards:
            return outcome
        if lane == LIGHT:
            job()
        else:
            self.in_thread.update(names)
            await self._threads.run(lane, job)
            self.in_thread.difference_update(names)
        self._remember(self._timed[kind], names, outcome.seconds / len(names))
        return outcome

    @staticmethod
    def _remember(timed: dict[str, float], names: list[str], each: float) -> None:
        """A slow round makes its boards' next rounds smaller. Only a board that ran alone changes lanes."""
        if each > _WORTH_REMEMBERING_S:
            timed.update(dict.fromkeys(names, each if len(names) == 1 else min(each, LIMITS_S[LIGHT] / 4)))
        elif timed:
            for name in names:
                timed.pop(name, None)
