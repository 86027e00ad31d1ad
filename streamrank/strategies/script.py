"""Algorithms written as their papers write them: generators that yield questions and are sent the winners."""

from collections import Counter, deque
from collections.abc import Generator, Sequence
from itertools import islice
from typing import Generic, Protocol, TypeVar

from streamrank.models.interruption import allow_interruption
from streamrank.strategies.answers import last_skipped
from streamrank.strategies.base import Evidence, Question

T = TypeVar("T")
# Each question has its entities in ascending order.
Script = Generator[Sequence[Question], Sequence[int], T]


class Answers(Protocol):
    def take(self, question: Question) -> int | None:
        """The winner in a stored answer."""

    def can_answer(self, question: Question, times: int) -> bool: ...


class Run(Generic[T]):
    """Drives a script as far as the stored answers go. Where it stops depends on them alone."""

    def __init__(self, script: Script[T], answers: Answers) -> None:
        self._script, self._answers = script, answers
        self._unanswered: deque[Question] = deque()
        self._winners: list[int] = []
        self.result: T | None = None
        self._resume(None)

    def advance(self) -> T | None:
        """The script's result, once it has one."""
        while self.result is None:
            allow_interruption()
            while self._unanswered:
                if (winner := self._answers.take(self._unanswered[0])) is None:
                    return None
                self._unanswered.popleft()
                self._winners.append(winner)
            self._resume(self._winners)
        return self.result

    def wanted(self, pending: Sequence[Question], limit: int, evidence: Evidence) -> list[Question]:
        """This round's questions that can be put, unless answered or open. One just skipped comes last."""
        skipped, scope = last_skipped(evidence.votes), evidence.scope
        short = Counter(tuple(sorted(question)) for question in pending) if pending else {}
        seen: dict[Question, int] = {}
        questions: list[Question] = []
        postponed: list[Question] = []
        for question in self._unanswered:
            if scope and not scope.allows(question):
                continue
            times = seen[question] = seen.get(question, 0) + 1
            if not self._answers.can_answer(question, times - short.get(question, 0)):
                (postponed if question == skipped else questions).append(question)
                if len(questions) == limit:
                    return questions
        return (questions + postponed)[:limit]

    def _resume(self, winners: list[int] | None) -> None:
        self._winners = []
        try:
            self._unanswered += next(self._script) if winners is None else self._script.send(winners)
        except StopIteration as finished:
            # A script that once raised gives nothing from then on, and `advance` would wait for ever.
            if finished.value is None:
                raise RuntimeError("the strategy's script has failed") from None
            self.result = finished.value


def together(scripts: Sequence[Script[T]]) -> Script[list[T]]:
    """Runs independent scripts side by side, so that their questions can be open at once."""
    results: dict[int, T] = {}
    replies: dict[int, Sequence[int] | None] = dict.fromkeys(range(len(scripts)))
    while True:
        rounds = {}
        for index, reply in replies.items():
            try:
                rounds[index] = next(scripts[index]) if reply is None else scripts[index].send(reply)
            except StopIteration as finished:
                results[index] = finished.value
        if not rounds:
            return [results[index] for index in range(len(scripts))]
        winners = iter((yield [question for questions in rounds.values() for question in questions]))
        replies = {index: list(islice(winners, len(questions))) for index, questions in rounds.items()}
