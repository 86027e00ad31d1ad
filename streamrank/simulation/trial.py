"""One simulated run: judges answer a board's real requests, and its ranking is held against the truth."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import kendalltau

from streamrank.board import Board
from streamrank.messages.outputs import Ranking
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.simulation.judges import Judges, Logistic, cheap_judge

# Of an advisory pool's opinions with the truth, as a correlation.
AGREEMENT = 0.8


class Score(NamedTuple):
    """Each is a share, or NaN where it does not apply."""

    wrong_pairs: float
    doubt: float
    top_missed: float
    # Of the intervals, those that hold the true rating.
    coverage: float


class Trial(NamedTuple):
    # One for each mark. A board that has settled keeps its last score.
    scores: list[Score]
    comparisons: int
    rounds: int
    ranking: Ranking


def run_trial(
    judges: Judges,
    settings: Mapping[str, Any],
    marks: Sequence[int],
    batch: int,
    agreement: float = AGREEMENT,
) -> Trial:
    """Asks up to `batch` questions a round, and scores the ranking after each of `marks` answers.

    Advisory pools answer first, up to their budgets or else the last mark. Their answers are not counted.
    """
    board = Board("simulation", **settings)
    board.apply(judges.entities(board.name))
    in_force = board.state.settings
    advisory = [name for name, pool in in_force.pools.items() if pool.advisory]
    for number, name in enumerate(advisory):
        cheap = cheap_judge(judges, agreement, in_force.seed * len(advisory) + number)
        _ask(board, cheap, [name], board.state.evidence.votes.unspent.get(name, marks[-1]), batch)
    pools = [name for name in in_force.asked_pools if name not in advisory]
    scores, batches = [], list[int]()
    for mark in marks:
        batches += _ask(board, judges, pools, mark - sum(batches), batch)
        scores.append(score(ranking := board.ranking(), judges))
    return Trial(scores, sum(batches), len(batches), ranking)


def _ask(board: Board, judges: Judges, pools: list[str], most: int, batch: int) -> list[int]:
    """Takes one pool after another. Gives the number of answers in each round."""
    batches = []
    for pool in pools:
        while most > 0 and (requests := board.propose(min(batch, most), pool=pool or None)):
            board.apply([judges.answer(request) for request in requests])
            batches.append(len(requests))
            most -= len(requests)
    return batches


def score(ranking: Ranking, judges: Judges) -> Score:
    true_place = {name: place for place, name in enumerate(judges.truth)}
    places = np.array([true_place[entry.entity] for entry in ranking.entries])
    wrong_pairs = round((1 - kendalltau(places, np.arange(len(places))).statistic) / 2, 12)
    top_k = ranking.settings.top_k
    top_missed = float((places[:top_k] >= top_k).mean()) if top_k else np.nan
    doubt = np.nan if ranking.doubt is None else ranking.doubt
    return Score(float(wrong_pairs), doubt, top_missed, _coverage(ranking, judges))


def _coverage(ranking: Ranking, judges: Judges) -> float:
    """An interval is for a rating relative to the mean of its component."""
    if not isinstance(judges, Logistic) or ranking.settings.model == "elo":
        return np.nan
    rows = [(judges.strengths[e.entity], e.low, e.high, e.component) for e in ranking.entries]
    strength, low, high, labels = np.array(rows).T
    _, component, size = np.unique(labels, return_inverse=True, return_counts=True)
    mean = np.where(size > 1, np.bincount(component, strength) / size, strength.mean())[component]
    rating = ranking.settings.initial_rating + POINTS_PER_LOGIT * (strength - mean)
    return float(((low <= rating) & (rating <= high)).mean())
