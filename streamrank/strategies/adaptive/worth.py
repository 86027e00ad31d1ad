"""What an answer is worth. Strengths are in logits."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from streamrank.arrays import Floats, Ints
from streamrank.models.likelihood import attenuation
from streamrank.models.observations import Vote
from streamrank.strategies.answers import LONGEST_LIST, duels, pairs_in
from streamrank.strategies.base import Evidence, Question


class Meetings(NamedTuple):
    """Weighted pairs as columns."""

    first: Ints
    second: Ints
    score: Floats
    weight: Floats


def answered(votes: Iterable[Vote]) -> Meetings:
    """A long list is left to the next fit."""
    short = (vote for vote in votes if len(vote.entities) <= LONGEST_LIST)
    return _columns([(*duel, vote.weight * 2 / len(vote.entities)) for vote in short for duel in duels(vote)])


def unanswered(questions: Sequence[Question]) -> Meetings:
    """A list of m stands for m - 1 comparisons."""
    rows = []
    for asked in questions:
        pairs = pairs_in([asked])
        rows += [(*pair, 0.5, (len(asked) - 1) / len(pairs)) for pair in pairs]
    return _columns(rows)


def outlook(gap: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The chance that the first of a pair wins, and the information in its answer."""
    flattening = attenuation(variance)
    chance = expit(flattening * gap)
    return chance, flattening * chance * (1 - chance)


def suspense(gap: Floats, variance: Floats) -> Floats:
    """How fast the chance of having a gap's sign wrong falls with its variance, up to a constant."""
    return np.exp(-np.minimum(gap * gap / (2 * variance), 200)) / np.sqrt(variance)


def cut(strength: Floats, top_k: int | None) -> float | None:
    """Midway between the last of the top k and the first of the rest. None if the goal is the whole order."""
    if top_k is None or top_k >= len(strength):
        return None
    return -float(np.partition(-strength, (top_k - 1, top_k))[top_k - 1 : top_k + 1].mean())


def places_of(names: Collection[str], entities: Ints, evidence: Evidence) -> list[int]:
    """Of those that are among the entities."""
    numbers = list(map(evidence.votes.number_of, names))
    return np.flatnonzero(np.isin(entities, numbers)).tolist() if numbers else []


def _columns(rows: list[tuple[int, int, float, float]]) -> Meetings:
    first, second, score, weight = np.array(rows, float).reshape(-1, 4).T
    return Meetings(first.astype(np.int64), second.astype(np.int64), score, weight)
