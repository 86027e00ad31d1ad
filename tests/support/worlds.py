"""Seeded traffic with a known truth. Entity i is named f"e{i}"."""

import numpy as np
from scipy.stats import kendalltau

from streamrank.models.problem import POINTS_PER_LOGIT
from tests.support.events import event, ratings, vote


def random_pairs(rng, strengths, count):
    """Columns a, b and whether a won."""
    size = len(strengths)
    a = rng.integers(0, size, count)
    b = (a + rng.integers(1, size, count)) % size
    return a, b, rng.random(count) < 1 / (1 + np.exp(strengths[b] - strengths[a]))


def random_votes(rng, strengths, count, **more):
    columns = (column.tolist() for column in random_pairs(rng, strengths, count))
    return [vote(f"e{a}", f"e{b}", "a" if won else "b", **more) for a, b, won in zip(*columns, strict=True)]


def displayed_lists(rng, size, count, length, shuffle=1.0):
    """Random items, ordered by a popularity that has nothing to do with their strength, plus noise."""
    popularity, items = rng.normal(size=size), np.empty((count, length), int)
    crowded = np.arange(count)
    while len(crowded):
        items[crowded] = np.sort(rng.integers(0, size, (len(crowded), length)), axis=1)
        crowded = crowded[(np.diff(items[crowded], axis=1) == 0).any(1)]
    order = (-popularity[items] - shuffle * rng.normal(size=items.shape)).argsort(1)
    return np.take_along_axis(items, order, 1)


def luce_clicks(rng, strengths, lists, decay=1.5):
    """The position clicked in each list."""
    appeal = strengths[lists] - decay * np.log(np.arange(1, lists.shape[1] + 1))
    return (appeal + rng.gumbel(size=lists.shape)).argmax(1)


def cascade_clicks(rng, strengths, lists, patience=0.8):
    """Users go down the list, stop at their first click, and may give up. -1 is no click."""
    likes = rng.random(lists.shape) < 1 / (1 + np.exp(1.5 - strengths[lists]))
    likes &= np.arange(lists.shape[1]) < rng.geometric(1 - patience, (len(lists), 1))
    return np.where(likes.any(1), likes.argmax(1), -1)


def click_events(lists, clicked, board="b"):
    for number, (items, position) in enumerate(zip(lists.tolist(), clicked.tolist(), strict=True)):
        shown = [f"e{item}" for item in items]
        yield event("impression", board, id=f"i{number}", shown=shown)
        if position >= 0:
            yield event("click", board, impression=f"i{number}", entity=shown[position])


def tau(ranking, strengths):
    found = ratings(ranking)
    return kendalltau([strengths[int(name[1:])] for name in found], list(found.values())).statistic


def coverage(ranking, strengths):
    """The share of intervals that hold the truth, relative to the mean of the ranked entities."""
    truth = np.array([strengths[int(entry.entity[1:])] for entry in ranking.entries])
    truth = 1500 + (truth - truth.mean()) * POINTS_PER_LOGIT
    return np.mean([e.low <= rating <= e.high for e, rating in zip(ranking.entries, truth, strict=True)])
