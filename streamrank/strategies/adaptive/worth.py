"""What an answer is worth. Strengths are in logits."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamrank.arrays import Floats, Ints
from streamrank.models.problem import attenuation, logistic
from streamrank.store.view import Vote
from streamrank.strategies.answers import duels, pairs_in
from streamrank.strategies.base import Question


class Meetings(NamedTuple):
    """Weighted pairs as columns."""

    first: Ints
    second: Ints
    score: Floats
    weight: Floats


def answered(votes: Iterable[Vote]) -> Meetings:
    return _columns([(*duel, vote.weight * 2 / len(vote.entities)) for vote in votes for duel in duels(vote)])


def unanswered(questions: Sequence[Question]) -> Meetings:
    return _columns(
        [(*pair, 0.5, pair_weight(len(asked))) for asked in questions for pair in pairs_in([asked])]
    )


def pair_weight(list_size: int) -> float:
    """How many comparisons one pair of an open list stands for."""
    return 2 / list_size


def outlook(gap: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The chance that the first of a pair wins, and the information in its answer."""
    flattening = attenuation(variance)
    chance = logistic(flattening * gap)
    return chance, flattening * chance * (1 - chance)


def suspense(gap: Floats, variance: Floats) -> Floats:
    """How fast the chance of having a gap's sign wrong falls with its variance, up to a constant."""
    return np.exp(-np.minimum(gap * gap / (2 * variance), 200)) / np.sqrt(variance)


def cut(strength: Floats, top_k: int | None) -> float | None:
    """Midway between the last of the top k and the first of the rest. None if the goal is the whole order."""
    if top_k is None or top_k >= len(strength):
        return None
    return -float(np.partition(-strength, (top_k - 1, top_k))[top_k - 1 : top_k + 1].mean())


def _columns(rows: list[tuple[int, int, float, float]]) -> Meetings:
    first, second, score, weight = np.array(rows, float).reshape(-1, 4).T
    return Meetings(first.astype(np.int64), second.astype(np.int64), score, weight)
