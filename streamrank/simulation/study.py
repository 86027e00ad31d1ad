"""Strategies side by side, over seeds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import msgspec
import numpy as np

from streamrank.simulation.judges import Judges, Stubborn
from streamrank.simulation.tournament import cost_ratio
from streamrank.simulation.trial import AGREEMENT, run_trial

# Makes the judges for a seed.
World = Callable[[int], Judges]
_DIGITS = 4


class Point(msgspec.Struct):
    """Means over the seeds, after this many comparisons or once settled. The shares are as in `Score`."""

    world: str
    strategy: str
    comparisons: int
    wrong_pairs: float | None
    doubt: float | None
    top_missed: float | None
    coverage: float | None
    runs: int
    # The runs that had settled, and how many of those were exactly right.
    settled: int = 0
    exact: int = 0
    # What a settled run took, on average.
    settled_after: int | None = None
    rounds: int | None = None
    # For fixed answers: how many the order contradicts, over the fewest that any known order does.
    cost_ratio: float | None = None


@dataclass(frozen=True)
class Study:
    title: str
    world: World
    # The settings of each contender, by its label.
    contenders: Mapping[str, Mapping[str, Any]]
    marks: Sequence[int]
    seeds: range
    batch: int
    # Under those of each contender.
    settings: Mapping[str, Any] = field(default_factory=dict)
    agreement: float = AGREEMENT

    @property
    def runs(self) -> int:
        return len(self.contenders) * len(self.seeds)

    def run(self, progress: Callable[[int], None] = lambda _: None) -> list[Point]:
        return [point for label in self.contenders for point in self._points(label, progress)]

    def _points(self, label: str, progress: Callable[[int], None]) -> list[Point]:
        trials, ratios = [], []
        for seed in self.seeds:
            judges, settings = self.world(seed), {"seed": seed, **self.settings, **self.contenders[label]}
            trials.append(trial := run_trial(judges, settings, self.marks, self.batch, self.agreement))
            if isinstance(judges, Stubborn):
                ratios.append(cost_ratio([entry.entity for entry in trial.ranking.entries], judges))
            progress(1)
        points = []
        for mark, means in zip(self.marks, np.mean([trial.scores for trial in trials], 0), strict=True):
            wrong_pairs, doubt, top_missed, coverage = map(_rounded, means)
            point = Point(self.title, label, mark, wrong_pairs, doubt, top_missed, coverage, len(trials))
            if settled := [trial for trial in trials if trial.ranking.settled and trial.comparisons <= mark]:
                lasts = [trial.scores[-1] for trial in settled]
                point.settled = len(settled)
                point.exact = sum(last.top_missed == 0 or last.wrong_pairs == 0 for last in lasts)
                point.settled_after = round(fmean(trial.comparisons for trial in settled))
                point.rounds = round(fmean(trial.rounds for trial in settled))
            points.append(point)
        points[-1].cost_ratio = _rounded(fmean(ratios)) if ratios else None
        return points


def doubling_to(comparisons: int) -> list[int]:
    return sorted({max(comparisons >> halvings, 1) for halvings in range(5)})


def _rounded(mean: float) -> float | None:
    return round(float(mean), _DIGITS) if np.isfinite(mean) else None
