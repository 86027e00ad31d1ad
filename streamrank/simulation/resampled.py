"""Judges who answer as those in a vote file did."""

import numpy as np
from scipy.special import expit

from streamrank.arrays import grouped, sums
from streamrank.engine.evidence import Evidence
from streamrank.errors import StreamrankError
from streamrank.models.observations import COMPARISON
from streamrank.simulation.judges import Logistic


class Recording:
    """What a board's votes say about its largest component. The truth is their Bradley-Terry fit."""

    def __init__(self, evidence: Evidence) -> None:
        fit, names, active = evidence.fit(), evidence.names, np.array(evidence.active, np.int64)
        members = active[fit.component[active] == np.bincount(fit.component[active], minlength=1).argmax()]
        if len(members) < 2:
            raise StreamrankError("the file has no votes between two entities, so no judges to resample")
        self.strengths = {names[entity]: float(fit.strength[entity]) for entity in members.tolist()}
        observations = evidence.observations(merged=False)
        sides = observations.starts[observations.kind == COMPARISON]
        a, b, score = observations.entity[sides], observations.entity[sides + 1], observations.outcome[sides]
        first, second, score = np.minimum(a, b), np.maximum(a, b), np.where(a < b, score, 1 - score)
        # Each pair's scores, for whichever is named first.
        self.scores: dict[tuple[str, str], list[float]] = {}
        for one, other, won in zip(first.tolist(), second.tolist(), score.tolist(), strict=True):
            self.scores.setdefault((names[one], names[other]), []).append(won)
        chance = expit(fit.strength[first] - fit.strength[second])
        # The chance of a tie between equals. It falls to 0 as a pair gets lopsided.
        self.ties = min(float((score == 0.5).sum() / (2 * np.minimum(chance, 1 - chance).sum() + 1e-9)), 1.0)
        # How far two votes on one pair agree beyond what the ratings explain: their residuals' correlation.
        pairs, pair = grouped(first * len(names) + second, len(names) ** 2)
        total, squares = (sums(pair, (score - chance) ** power, len(pairs)) for power in (1, 2))
        others = np.bincount(pair, minlength=len(pairs)) - 1
        self.quirks = float(np.clip((total**2 - squares).sum() / (others @ squares + 1e-9), 0, 1))


class Resampled(Logistic):
    """Draws one of the pair's recorded votes, as often as those can be trusted over the ratings.

    A pair's few votes are noisy. Drawing only from them would make that noise a fixed trait of the pair.
    """

    def __init__(self, recording: Recording, seed: int) -> None:
        super().__init__(recording.strengths, seed)
        self._recording = recording

    def outcome(self, first: str, second: str) -> str:
        recording, random = self._recording, self._random
        swapped = (first, second) not in recording.scores
        scores = recording.scores.get((second, first) if swapped else (first, second), [])
        weight = len(scores) * recording.quirks
        if random.random() * (weight + 1 - recording.quirks) < weight:
            score = random.choice(scores)
            return "tie" if score == 0.5 else "a" if (score > 0.5) != swapped else "b"
        chance, luck = self.chance(first, second), random.random()
        half_tie = recording.ties * min(chance, 1 - chance)
        return "tie" if abs(luck - chance) < half_tie else "a" if luck < chance else "b"
