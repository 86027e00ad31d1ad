"""Elo (1978), in log order."""

from math import tanh

import numpy as np

from streamrank.arrays import Floats
from streamrank.messages.settings import Settings
from streamrank.models import contests
from streamrank.models.base import POINTS_PER_LOGIT, Estimates
from streamrank.models.observations import Observations


def fit(observations: Observations, settings: Settings) -> list[Estimates]:
    strength = _folded([], observations, settings)
    return [Estimates(strength[own]) for own in observations.by_board()]


def update(earlier: Estimates, observations: Observations, settings: Settings) -> Estimates:
    return Estimates(_folded(earlier.strength.tolist(), observations, settings))


def _folded(strength: list[float], observations: Observations, settings: Settings) -> Floats:
    """All the pairs of one event are judged by the ratings from before it."""
    strength += [0.0] * (observations.entities - len(strength))
    duels = contests.duels(observations)
    order = duels.observation.argsort(kind="stable")
    event, first, second, score, weight = contests.Duels._make(column[order] for column in duels)
    k = (
        weight
        * (observations.weight * ~observations.advisory(settings))[event]
        * (settings.elo_k / POINTS_PER_LOGIT)
    )
    columns = (
        observations.entity[first],
        observations.entity[second],
        score - 0.5,
        k,
        np.diff(event, append=-1) != 0,
    )
    held: list[tuple[int, int, float]] = []
    for a, b, surplus, pace, is_last in zip(*(column.data for column in columns), strict=True):
        step = pace * (surplus - 0.5 * tanh(0.5 * (strength[a] - strength[b])))
        if not is_last:
            held.append((a, b, step))
            continue
        strength[a] += step
        strength[b] -= step
        while held:
            a, b, step = held.pop()
            strength[a] += step
            strength[b] -= step
    return np.array(strength)
