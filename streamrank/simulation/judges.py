"""Simulated judges. Each knows the true order of its entities, and answers requests with events."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from statistics import NormalDist
from typing import Any

from xxhash import xxh3_64_intdigest

from streamrank.messages.outputs import Request, answer_tags
from streamrank.messages.settings import Settings

Answer = dict[str, Any]


class Judges:
    """A crowd that answers each question afresh. A subclass says how likely each entity is to win."""

    def __init__(self, truth: Sequence[str], seed: int) -> None:
        # Best first.
        self.truth = list(truth)
        self._random = Random(f"answers {seed}")

    def chance(self, first: str, second: str) -> float:
        """That `first` beats `second` when shown first."""
        raise NotImplementedError

    def entities(self, board: str) -> list[Answer]:
        """The events that introduce the entities, by name, which says nothing of the truth."""
        return [{"type": "entity", "board": board, "entity": name} for name in sorted(self.truth)]

    def answer(self, request: Request, judge: str | None = None) -> Answer:
        """A `comparison` for a pair, and a `choice` of the best for a longer list."""
        event: Answer = {"board": request.board, "request": request.id}
        if judge is not None:
            event["judge"] = judge
        if request.task or request.pool:
            event["tags"] = answer_tags(request, Settings())
        if len(request.shown) > 2:
            return {"type": "choice", **event, "shown": request.shown, "chosen": [self.pick(request.shown)]}
        a, b = request.shown
        return {"type": "comparison", **event, "a": a, "b": b, "outcome": self.outcome(a, b)}

    def outcome(self, first: str, second: str) -> str:
        return "a" if self._random.random() < self.chance(first, second) else "b"

    def pick(self, shown: Sequence[str]) -> str:
        """Goes down the list, keeping the winner so far."""
        best = shown[0]
        for challenger in shown[1:]:
            best = challenger if self.outcome(best, challenger) == "b" else best
        return best


class Logistic(Judges):
    """Judges who follow Bradley-Terry, and Luce's model on lists. Strengths and side bias are in logits.

    >>> judges = Logistic({"fig": 9.0, "nut": -9.0})
    >>> judges.answer(Request("r1", "snacks", ["nut", "fig"]))["outcome"]
    'b'
    """

    def __init__(self, strengths: Mapping[str, float], seed: int = 0, side_bias: float = 0.0) -> None:
        super().__init__(sorted(strengths, key=strengths.__getitem__, reverse=True), seed)
        self.strengths, self._side_bias = strengths, side_bias

    def chance(self, first: str, second: str) -> float:
        return 0.5 + 0.5 * math.tanh((self.strengths[first] - self.strengths[second] + self._side_bias) / 2)

    def pick(self, shown: Sequence[str]) -> str:
        top = max(self.strengths[name] for name in shown)
        return self._random.choices(shown, [math.exp(self.strengths[name] - top) for name in shown])[0]


def cheap_judge(judges: Judges, agreement: float, seed: int) -> Logistic:
    """A judge with opinions of its own, whose correlation with the true strengths is about `agreement`."""
    random, count = Random(f"opinions {seed}"), len(judges.truth)
    if isinstance(judges, Logistic):
        truth = [judges.strengths[name] for name in judges.truth]
    else:
        truth = [-NormalDist().inv_cdf((place + 0.5) / count) for place in range(count)]
    noise = NormalDist.from_samples(truth).stdev * math.sqrt(1 - agreement**2)
    opinions = [agreement * strength + random.gauss(0, noise) for strength in truth]
    return Logistic(dict(zip(judges.truth, opinions, strict=True)), random.getrandbits(32))


class Steady(Judges):
    """The better of a pair wins with a chance that is drawn once for the pair, from `low` to `high`."""

    def __init__(self, truth: Sequence[str], low: float, high: float, seed: int = 0) -> None:
        super().__init__(truth, seed)
        self._place = {name: place for place, name in enumerate(truth)}
        self._range, self._seed = (low, high), seed

    def chance(self, first: str, second: str) -> float:
        if self._place[first] > self._place[second]:
            return 1 - self.chance(second, first)
        # A hash draws it, so nothing is kept for each pair.
        return self._chance_at(xxh3_64_intdigest(f"{self._seed}\0{first}\0{second}".encode()) / 2**64)

    def _chance_at(self, luck: float) -> float:
        low, high = self._range
        return low + luck * (high - low)


class Stubborn(Steady):
    """Each pair has one answer, which is wrong for a share `flipped` of the pairs."""

    def __init__(self, truth: Sequence[str], flipped: float, seed: int = 0) -> None:
        super().__init__(truth, 0, 1, seed)
        self._flipped = flipped

    def _chance_at(self, luck: float) -> float:
        return float(luck >= self._flipped)
