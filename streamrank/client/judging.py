"""An automatic judge: a function's verdicts, turned into answers."""

import asyncio
import contextvars
import enum
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from cachetools import FIFOCache
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random_exponential

from streamrank.client.connection import Offer
from streamrank.errors import InvalidEvent
from streamrank.tables.messages import Assignment, Card


class _Tie(enum.Enum):
    TIE = "tie"


TIE = _Tie.TIE
# The best entity or entities, by card or by name; TIE; or None to skip.
Decision = Card | str | Sequence[Card | str] | _Tie | None
Decide = Callable[[Assignment], Decision | Awaitable[Decision]]

_TAKEN_KEPT = 100_000


def answer_event(question: Assignment, verdict: Decision, judge: str | None) -> dict[str, Any]:
    shown = question.shown
    picks = shown if verdict is TIE else verdict if isinstance(verdict, list | tuple) else [verdict]
    chosen = [] if verdict is None else [pick.entity if isinstance(pick, Card) else pick for pick in picks]
    if strangers := [pick for pick in chosen if not isinstance(pick, str) or pick not in shown]:
        raise InvalidEvent(f"the verdict {strangers[0]!r} is not one of {shown!r}, TIE or None")
    event: dict[str, Any] = {"board": question.board, "request": question.id, "judge": judge}
    if tags := {tag: value for tag, value in {"task": question.task, "pool": question.pool}.items() if value}:
        event["tags"] = tags
    if len(shown) > 2:
        return {"type": "choice", **event, "shown": shown, "chosen": list(dict.fromkeys(chosen))}
    a, b = shown
    outcome = ("tie" if b in chosen else "a") if a in chosen else ("b" if b in chosen else "skip")
    return {"type": "comparison", **event, "a": a, "b": b, "outcome": outcome}


class Panel:
    """Several workers that judge one board under one name."""

    def __init__(
        self,
        ask: Callable[[], Awaitable[Offer]],
        held: Callable[[], Awaitable[list[Assignment]]],
        send: Callable[[dict[str, Any]], Awaitable[object]],
        name: str,
        limit: float,
    ) -> None:
        self._ask, self._held, self._send, self._name = ask, held, send, name
        self._unclaimed = limit
        self._taken: FIFOCache[str, None] = FIFOCache(_TAKEN_KEPT)
        self._answers = 0
        self._failure: Exception | None = None

    async def run(self, decide: Decide, concurrency: int, attempts: int) -> int:
        """After a failure, answers that are under way still go out: they may have been paid for."""
        threads = ThreadPoolExecutor(concurrency, thread_name_prefix="streamrank-judge")

        async def answer(question: Assignment) -> dict[str, Any]:
            verdict: Any
            if inspect.iscoroutinefunction(decide):
                verdict = decide(question)
            else:
                loop, context = asyncio.get_running_loop(), contextvars.copy_context()
                verdict = await loop.run_in_executor(threads, context.run, decide, question)
            return answer_event(
                question, await verdict if inspect.isawaitable(verdict) else verdict, self._name
            )

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Exception),
            stop=stop_after_attempt(attempts),
            wait=wait_random_exponential(multiplier=0.5, max=60),
            reraise=True,
        )
        try:
            await asyncio.gather(*(self._work(retrying.wraps(answer)) for _ in range(concurrency)))
        finally:
            threads.shutdown(wait=False)
        if self._failure is not None:
            raise self._failure
        return self._answers

    async def _work(self, answer: Callable[[Assignment], Awaitable[dict[str, Any]]]) -> None:
        try:
            while self._unclaimed > 0:
                self._unclaimed -= 1
                if (question := await self._take()) is None:
                    return
                await self._send(await answer(question))
                self._answers += 1
        except Exception as error:
            self._failure = self._failure or error

    async def _take(self) -> Assignment | None:
        while self._failure is None and (offer := await self._ask()) != "settled":
            # An earlier run, or a reply that was lost, may have left requests in this judge's hands.
            for question in [offer] if isinstance(offer, Assignment) else await self._held():
                if question.id not in self._taken:
                    self._taken[question.id] = None
                    return question
        return None
