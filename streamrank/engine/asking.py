"""From a board's strategy to questions that can be put: one of each pool's own, on a task that fits."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from numpy.random import Generator

from streamrank.engine.evidence import Evidence
from streamrank.engine.pools import AdvisoryEvidence, DefiningEvidence
from streamrank.engine.tasks import TaskSpreader
from streamrank.strategies import STRATEGIES, base
from streamrank.strategies.adaptive import Adaptive
from streamrank.strategies.base import Question, Strategy, Verdict
from streamrank.strategies.scope import Scope

# A question with the number of its task, which is -1 on a board without tasks.
Posed = tuple[Question, int]


class Asker:
    """Asks for one advisory pool, or for all the others."""

    def __init__(self, board: Evidence, advisory_pool: str | None = None) -> None:
        self._board, kind = board, STRATEGIES[board.settings.strategy]
        self._evidence: base.Evidence = board
        if advisory_pool is not None:
            # Its answers settle nothing, so all that they can give is good ratings.
            self._evidence, kind = AdvisoryEvidence(board, advisory_pool), Adaptive if kind.settles else kind
        elif any(pool.advisory for pool in board.settings.pools.values()):
            self._evidence = DefiningEvidence(board)
        self.strategy = kind(self._evidence)

    def verdict(self) -> Verdict:
        """The strategy's, with a note on what cannot be asked."""
        verdict, scope = self.strategy.verdict(), self._board.scope
        if scope is None or self._board.settings.strategy == "none" or not (limit := self._limit(scope)):
            return verdict
        return replace(verdict, note=f"{verdict.note} {limit}" if verdict.note else limit)

    def ask(self, pending: Sequence[Posed], limit: int, rng: Generator) -> list[Posed]:
        scope, is_open = self._board.scope, [question for question, _ in pending] if pending else []
        if scope is None:
            return [(question, -1) for question in self.strategy.propose(is_open, limit, rng)]
        if not scope.askable:
            return []
        strategy = self.strategy
        questions = strategy.propose(is_open, limit, rng)
        if strategy.settles and not questions and not strategy.propose((), 1, rng):
            # It needs a question that cannot be put. Others may imply its answer, and sharpen the ratings.
            questions = self._fallback.propose(is_open, limit, rng)
        questions = [scope.mended(question, rng) for question in questions]
        if self._board.tasks is None:
            return [(question, -1) for question in questions]
        wanted = [(question, scope.shared_tasks(question)) for question in questions]
        if strategy.proves:
            # A proof needs every answer on a pair to have the same chances, which taking turns would break.
            return [(question, int(rng.choice(list(shared)))) for question, shared in wanted]
        return list(zip(questions, self._spreader.choose(wanted, pending, rng), strict=True))

    @cached_property
    def _fallback(self) -> Strategy:
        return Adaptive(self._evidence)

    @cached_property
    def _spreader(self) -> TaskSpreader:
        assert self._board.tasks is not None
        return TaskSpreader(self._board.tasks, self._evidence.votes)

    def _limit(self, scope: Scope) -> str | None:
        if scope.focus is not None and not scope.focus:
            return "Nothing is asked, because `focus` names no active entity."
        if not scope.strangers:
            return None
        one, other = sorted(self._board.names[entity] for entity in scope.strangers)
        note = (
            f"Some entities share no task, such as {one!r} and {other!r}, so they are never shown together."
        )
        return note + " An order that rests on such a pair cannot be settled." * self.strategy.settles
