"""Strategies that ask each question once, and take its first answer as final."""

from collections.abc import Sequence

from msgspec.structs import replace
from numpy.random import Generator
from xxhash import xxh3_64_intdigest

from streamrank.messages import kinds
from streamrank.models.observations import Vote
from streamrank.strategies import graphs
from streamrank.strategies.answers import LONGEST_LIST, WHOLE_VOTES, Reader, duels, pair_of
from streamrank.strategies.base import UNSETTLED, Evidence, Question, Strategy, Verdict
from streamrank.strategies.script import Run, Script


class FirstAnswers:
    """From any vote, asked for or not. A tie goes to a seeded coin, and a skip is no answer."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.of_pairs: dict[Question, int] = {}
        self._of_lists: dict[Question, int] = {}
        self._tied: set[Question] = set()
        # How many pairs were known when an answer was last inferred, and whom each entity had beaten.
        self.inferred_from: int | None = None
        self._beaten = graphs.successors(())

    def luck(self, entity: int) -> int:
        """64 random bits that depend on the seed and the name, and so outlast changes to other entities."""
        return xxh3_64_intdigest(self._evidence.names[entity].encode(), self._evidence.settings.seed)

    def add(self, vote: Vote) -> None:
        if len(vote.entities) > LONGEST_LIST or not vote.weight:
            return
        found = duels(vote)
        if vote.kind == kinds.CHOICE and all(vote.marks):
            found = duels(replace(vote, kind=kinds.ORDERING))
        if len(vote.entities) > 2 and found and self._given(question := tuple(sorted(vote.entities))) is None:
            beaten = {loser for _, loser, score in found if score > 0.5}
            self._of_lists[question] = min(set(question) - beaten, key=self.luck)
        for one, other, score in found:
            if (pair := pair_of(one, other)) not in self.of_pairs:
                self.of_pairs[pair] = one if score > 0.5 else min(pair, key=self.luck)
                if score == 0.5:
                    self._tied.add(pair)

    def take(self, question: Question) -> int | None:
        """A question that cannot be put goes to an entity from which chains of wins lead to the others."""
        if (winner := self._given(question)) is not None:
            return winner
        if (scope := self._evidence.scope) is None or scope.allows(question):
            return None
        if self.inferred_from != len(self.of_pairs):
            self._beaten = graphs.successors((won, sum(pair) - won) for pair, won in self.of_pairs.items())
            self.inferred_from = len(self.of_pairs)
        leaders = (one for one in question if all(graphs.path(self._beaten, one, each) for each in question))
        return next(leaders, None)

    def _given(self, question: Question) -> int | None:
        """A list is also answered once one of it is known to beat all the others."""
        if len(question) == 2:
            return self.of_pairs.get(question)
        if question in self._of_lists:
            return self._of_lists[question]
        for one in question:
            if all(one == other or self.of_pairs.get(pair_of(one, other)) == one for other in question):
                return one
        return None

    def can_answer(self, question: Question, times: int) -> bool:
        return times != 1 or self.take(question) is not None

    def contradictions(self, order: Sequence[int]) -> int:
        """Active entities that are not in the order lie below it."""
        place = dict.fromkeys(self._evidence.active, len(order)) | {e: index for index, e in enumerate(order)}
        return sum(
            place[winner] > place[sum(pair) - winner]
            for pair, winner in self.of_pairs.items()
            if pair[0] in place and pair[1] in place and pair not in self._tied
        )


class FixedAnswers(Strategy):
    """Runs a script over the active entities, and from the start again when they change."""

    settles = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self.answers = FirstAnswers(evidence)
        self._reader = Reader(evidence.votes, WHOLE_VOTES)
        self._run_over = -1
        self._finished: tuple[object, Verdict] | None = None

    def script(self, entities: list[int]) -> Script[list[int]]:
        raise NotImplementedError

    def verdict(self) -> Verdict:
        if len(self.evidence.active) < 2 or (order := self._advance()) is None:
            return UNSETTLED
        basis = order, len(self.answers.of_pairs)
        if self._finished is None or self._finished[0] != basis:
            verdict = Verdict("finished", order, contradictions=self.answers.contradictions(order))
            self._finished = basis, verdict
        return self._finished[1]

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        self._advance()
        return self._run.wanted(pending, limit, self.evidence)

    def _advance(self) -> list[int] | None:
        evidence = self.evidence
        for vote in self._reader.news():
            self.answers.add(vote)
        # A new answer may overturn an inferred one.
        if self._run_over != evidence.roster or self.answers.inferred_from not in (
            None,
            len(self.answers.of_pairs),
        ):
            self._run_over, self._finished, self.answers.inferred_from = evidence.roster, None, None
            self._run = Run(self.script(evidence.active), self.answers)
            everyone = list(range(len(evidence.names)))
            self._run_with_retired = Run(self.script(everyone), self.answers) if evidence.retired else None
        # An order that was finished with the retired entities in it needs no more questions.
        if self._run_with_retired and (order := self._run_with_retired.advance()):
            kept = [entity for entity in order if entity not in evidence.retired]
            if len(kept) >= min(len(order), len(evidence.active)):
                return kept
        return self._run.advance()
