"""Seeded traffic with a known truth. Entity i is named f"e{i}"."""

import numpy as np
from scipy.special import expit
from scipy.stats import kendalltau, spearmanr

from streamrank.models.base import POINTS_PER_LOGIT
from tests.support.events import event, ratings, vote


def random_pairs(rng, strengths, count):
    """Columns a, b and whether a won."""
    size = len(strengths)
    a = rng.integers(0, size, count)
    b = (a + rng.integers(1, size, count)) % size
    return a, b, rng.random(count) < 1 / (1 + np.exp(strengths[b] - strengths[a]))


def random_votes(rng, strengths, count, **more):
    return _votes(*random_pairs(rng, strengths, count), **more)


def _votes(*columns, **more):
    columns = (column.tolist() for column in columns)
    return [vote(f"e{a}", f"e{b}", "a" if won else "b", **more) for a, b, won in zip(*columns, strict=True)]


def games(rng, strengths, a, b):
    """The strengths, and a result for each of those meetings."""
    won = rng.random(len(a)) < expit(strengths[a] - strengths[b])
    return strengths, _votes(a, b, won)


def ladder(rng, size, places, count):
    a = rng.integers(0, size, count)
    b = a + rng.integers(1, places + 1, count) * rng.choice([-1, 1], count)
    on = (b >= 0) & (b < size)
    return games(rng, np.sort(rng.normal(0, 2, size)), a[on], b[on])


def chain(rng, strengths, each):
    later = np.arange(1, len(strengths)).repeat(each)
    return games(rng, strengths, later, later - 1)


def with_baseline(rng, world, each):
    """Every entity also meets the first, that many times."""
    strengths, votes = world
    others = np.arange(1, len(strengths)).repeat(each)
    return strengths, votes + games(rng, strengths, others, 0 * others)[1]


def with_random_pairs(rng, world, count):
    strengths, votes = world
    return strengths, votes + random_votes(rng, strengths, count)


def matches(rng, size, players, places, count):
    """Each has that many players, within that many places of each other, and names only its winner."""
    strengths = np.sort(rng.normal(0, 2, size))
    lists = rng.random((count, places)).argsort(1)[:, :players] + rng.integers(
        0, size - places + 1, (count, 1)
    )
    won = luce_clicks(rng, strengths, lists, decay=0)
    return strengths, list(choice_events(lists, won))


def star(rng, size, each):
    others = np.arange(1, size).repeat(each)
    return games(rng, rng.normal(size=size), others, 0 * others)


def leagues(rng, tiers, size, within, between):
    a, b, _ = random_pairs(rng, np.zeros(size), within)
    start, lower = size * rng.integers(0, tiers, within), size * np.arange(tiers - 1).repeat(between)
    up, down = rng.integers(0, size, (2, len(lower)))
    strengths = np.arange(tiers).repeat(size) + rng.normal(0, 0.5, tiers * size)
    return games(rng, strengths, np.append(start + a, lower + up), np.append(start + b, lower + size + down))


def matchmaking(rng, size, rounds, kept):
    """A server pairs players by its own running Elo, and the log holds only the last rounds."""
    strengths, elo, played = rng.normal(0, 1.5, size), np.zeros(size), []
    for _ in range(rounds):
        a, b = (elo + rng.normal(0, 30, size)).argsort().reshape(-1, 2).T
        won = rng.random(len(a)) < expit(strengths[a] - strengths[b])
        step = 32 * (won - expit((elo[a] - elo[b]) / POINTS_PER_LOGIT))
        elo[a] += step
        elo[b] -= step
        played.append((a, b, won))
    return strengths, _votes(*map(np.concatenate, zip(*played[-kept:], strict=True)))


def with_ties(rng, size, count):
    """About 39% are ties. The expected share of a win is still the logistic of the gap."""
    strengths = rng.normal(0, 0.7, size)
    a, b, _ = random_pairs(rng, strengths, count)
    chance, luck = expit(strengths[a] - strengths[b]), rng.random(count)
    tied = abs(luck - chance) < 0.6 * np.minimum(chance, 1 - chance)
    return strengths, [
        each | {"outcome": "tie"} if tie else each
        for each, tie in zip(_votes(a, b, luck < chance), tied, strict=True)
    ]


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


def choice_events(lists, picked):
    for items, position in zip(lists.tolist(), picked.tolist(), strict=True):
        shown = [f"e{item}" for item in items]
        yield {"type": "choice", "board": "b", "shown": shown, "chosen": [shown[position]]}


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


def spearman(ranking, strengths):
    return tau(ranking, strengths, spearmanr)


def tau(ranking, strengths, correlation=kendalltau):
    found = ratings(ranking)
    return correlation([strengths[int(name[1:])] for name in found], list(found.values())).statistic


def coverage(ranking, strengths):
    """The share of intervals that hold the truth, relative to the mean of the ranked entities."""
    truth = np.array([strengths[int(entry.entity[1:])] for entry in ranking.entries])
    truth = 1500 + (truth - truth.mean()) * POINTS_PER_LOGIT
    return np.mean([e.low <= rating <= e.high for e, rating in zip(ranking.entries, truth, strict=True)])
