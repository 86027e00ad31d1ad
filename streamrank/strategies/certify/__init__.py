"""`certify`: search for the order without a guarantee, and prove only the pairs on which it rests."""

from collections import Counter
from collections.abc import Sequence

from numpy.random import Generator

from streamrank.strategies.answers import Pair, last_skipped, pairs_in
from streamrank.strategies.base import Evidence, Question, Strategy, Verdict
from streamrank.strategies.certify.agenda import Agenda, Need
from streamrank.strategies.certify.conclusions import Conclusions
from streamrank.strategies.certify.prover import Prover
from streamrank.strategies.certify.search import Search
from streamrank.strategies.proof_filter import MORE_JUDGES

_CYCLE = "The judges' preferences form a cycle, so no order is true. Retire an entity of it, or use ailon."
_FIT_FROM = 200
# A plan covers at least this share of the needs, so that a few refills share its cost.
_PLANNED_SHARE = 0.3


class Certify(Strategy):
    settles = proves = True

    def __init__(self, evidence: Evidence) -> None:
        super().__init__(evidence)
        self._prover = Prover(evidence)
        self._concluded_from: object = None
        self._agenda: Agenda | None = None
        self._agenda_for = -1
        # Pairs to ask, the next one last. Each is due while no more than its number are open.
        self._queue: list[tuple[int, Pair]] = []

    def verdict(self) -> Verdict:
        prover, conclusions = self._prover, self._conclude()
        if conclusions.cycle:
            return Verdict(proven=conclusions.proven, cycle=conclusions.cycle, note=_CYCLE)
        if self._leaders is not None and not self._is_disputed():
            order = self._leaders if self._top_k is None else self._by_rating(self._leaders)
            return Verdict("proven", order, conclusions.proven, note=self._caveats())
        starved = any(
            self._leaders or not (conclusions.covers(*pair) or conclusions.covers(*pair[::-1]))
            for pair in prover.proof_filter.starved
            if self.evidence.retired.isdisjoint(pair)
        )
        return Verdict(proven=conclusions.proven, note=MORE_JUDGES if starved else None)

    def propose(self, pending: Sequence[Question], limit: int, rng: Generator) -> list[Question]:
        conclusions, is_open = self._conclude(), Counter(pairs_in(pending))
        if self._agenda is None or self._agenda_for != self.evidence.roster:
            self._agenda, self._agenda_for, self._queue = self._new_agenda(rng), self.evidence.roster, []
        questions = self._dequeue(is_open, limit)
        if len(questions) < limit:
            needs = self._agenda.needs(conclusions, rng)
            planned = max(limit, int(min(len(needs), len(self.evidence.active)) * _PLANNED_SHARE))
            self._queue = self._in_turn(needs, is_open, limit, rng)[:planned][::-1]
            questions += self._dequeue(is_open, limit - len(questions))
        return questions

    @property
    def _top_k(self) -> int | None:
        top_k = self.evidence.settings.top_k
        return top_k if top_k and top_k < len(self.evidence.active) else None

    def _conclude(self) -> Conclusions:
        prover, active = self._prover, self.evidence.active
        prover.catch_up()
        basis = len(prover.strict.proven), len(prover.enough.proven), self.evidence.roster
        if basis != self._concluded_from:
            tolerant = prover.enough.proven if prover.enough is not prover.strict else []
            self._conclusions = Conclusions(prover.strict.proven, tolerant, active)
            self._concluded_from, self._leaders = basis, self._conclusions.leaders(self._top_k)
        return self._conclusions

    def _is_disputed(self) -> bool:
        """Whether some pair speaks against what is proven, and so may yet show a cycle."""
        prover, retired = self._prover, self.evidence.retired
        return prover.enough is prover.strict and any(
            self._conclusions.covers(worse, better) and prover.suggests(better, worse)
            for better, worse in prover.wins
            if better not in retired and worse not in retired
        )

    def _by_rating(self, members: list[int]) -> list[int]:
        ratings, names = self.evidence.ratings().round(6), self.evidence.names
        return sorted(members, key=lambda member: (-ratings[member], names[member]))

    def _caveats(self) -> str | None:
        tolerance, parts = self.evidence.settings.tolerance, []
        if self._top_k:
            parts.append(f"The members of the top {self._top_k} are proven; their order is not.")
        if tolerance:
            parts.append(f"Entities within {tolerance:g} of even may be either way round.")
        return " ".join(parts) or None

    def _new_agenda(self, rng: Generator) -> Agenda:
        active = self.evidence.active
        order = rng.permutation(active).tolist()
        if self._agenda:
            places = {entity: place for place, entity in enumerate(self._agenda.search.order.tolist())}
            order.sort(key=lambda entity: places.get(entity, len(places) // 2))
        elif sum(self.evidence.sizes()) - len(active) >= _FIT_FROM:
            order.sort(key=self.evidence.fit().strength.__getitem__, reverse=True)
        return Agenda(
            self._prover,
            Search(self._prover, order, len(self.evidence.names)),
            self._top_k,
            self.evidence.scope,
        )

    def _in_turn(
        self, needs: list[Need], is_open: Counter[Pair], limit: int, rng: Generator
    ) -> list[tuple[int, Pair]]:
        """Every pair comes once before any comes twice, in random order, so that a tie starves no other."""
        skipped = last_skipped(self.evidence.votes)
        due = dict.fromkeys(
            (copy, pair)
            for pair, copies in map(needs.__getitem__, rng.permutation(len(needs)).tolist())
            for copy in range(is_open[pair], min(copies, is_open[pair] + limit))
        )
        return sorted(due, key=lambda turn: (turn[1] == skipped, turn[0]))

    def _dequeue(self, is_open: Counter[Pair], limit: int) -> list[Question]:
        questions: list[Question] = []
        while self._queue and len(questions) < limit:
            copy, pair = self._queue.pop()
            if is_open[pair] <= copy:
                is_open[pair] += 1
                questions.append(pair)
        return questions
