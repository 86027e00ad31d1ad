"""Which votes may go into a proof."""

from collections import Counter

from streamrank.models.observations import Vote
from streamrank.strategies.answers import Duel, Pair, duels, pair_of

_NOTICED_FROM = 3


class ProofFilter:
    """Admits answers to requests for a pair, whose sides were random, and a named judge once per pair."""

    def __init__(self, independent_repeats: bool) -> None:
        self._independent_repeats = independent_repeats
        self._judges: dict[Pair, set[int]] = {}
        self._repeats: Counter[Pair] = Counter()
        # The pairs whose latest answers were all repeats.
        self.starved: set[Pair] = set()

    def admit(self, vote: Vote) -> Duel | None:
        if (
            not vote.answers_request
            or len(vote.entities) != 2
            or not vote.weight
            or not (found := duels(vote))
        ):
            return None
        if vote.judge and not self._independent_repeats:
            pair = pair_of(*vote.entities)
            judges = self._judges.setdefault(pair, set())
            if vote.judge in judges:
                self._repeats[pair] += 1
                if self._repeats[pair] >= _NOTICED_FROM:
                    self.starved.add(pair)
                return None
            judges.add(vote.judge)
        if self._repeats:
            pair = pair_of(*vote.entities)
            self._repeats.pop(pair, None)
            self.starved.discard(pair)
        return found[0]


MORE_JUDGES = (
    "More judges are needed: a named judge counts once per pair. "
    "If a judge's repeated answers are independent, set independent_repeats."
)
