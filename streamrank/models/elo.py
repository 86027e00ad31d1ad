"""Elo, in log order."""

from math import tanh

import numpy as np

from streamrank.arrays import Floats, Ints
from streamrank.messages.settings import Settings
from streamrank.models.pairs import Pairs
from streamrank.models.problem import POINTS_PER_LOGIT
from streamrank.store.view import Votes


class Elo:
    """Keeps its ratings, so that each comparison is folded in once."""

    def __init__(self, votes: Votes, settings: Settings) -> None:
        self._votes, self._settings = votes, settings
        self._ratings: list[float] = []
        self._done = 0

    def ratings(self, has_lists: bool) -> Floats:
        if has_lists:
            # A late click changes an earlier impression, so there is nothing to build on.
            pairs = Pairs(self._votes, has_lists)
            order = pairs.rows.argsort(kind="stable")
            # Later votes must not change an earlier step, so every entity listed is taken to be as likely.
            pairs.weigh_picks(rounds=0)
            self._ratings = []
            self._fold(
                pairs.rows[order],
                pairs.first[order],
                pairs.second[order],
                pairs.score[order],
                pairs.weight[order],
            )
        else:
            self._fold(*self._votes.comparisons(self._done))
            self._done = len(self._votes)
        return np.array(self._ratings)

    def _fold(self, rows: Ints, first: Ints, second: Ints, score: Floats, weight: Floats) -> None:
        """All the pairs of one event are judged by the ratings from before it."""
        ratings = self._ratings
        ratings += [self._settings.initial_rating] * (len(self._votes.names) - len(ratings))
        ends_event = np.diff(rows, append=-1) != 0
        columns = (first, second, score - 0.5, weight * self._settings.elo_k, ends_event)
        scale = 0.5 / POINTS_PER_LOGIT
        held: list[tuple[int, int, float]] = []
        for a, b, surplus, k, is_last in zip(*(column.data for column in columns), strict=True):
            step = k * (surplus - 0.5 * tanh(scale * (ratings[a] - ratings[b])))
            if not is_last:
                held.append((a, b, step))
                continue
            ratings[a] += step
            ratings[b] -= step
            while held:
                a, b, step = held.pop()
                ratings[a] += step
                ratings[b] -= step
