"""A closed loop: users click on the pages that a policy serves, and the policy learns from their clicks."""

from dataclasses import dataclass

import numpy as np
import orjson

from streamrank.engine.fold import Fold
from streamrank.tables.rerank import Candidates, Reranker
from tests.support.traffic import rankings_of

# The noise in the engine's scores, beside a spread of 1 in the truth.
ENGINES = {"good": 0.5, "poor": 2.0, "random": 1e6}


@dataclass
class PositionBiased:
    """Each looks at position p with chance 1 / p**steepness, and clicks whatever they see and like."""

    steepness: float = 1.0

    def attention(self, page):
        return np.arange(1, page + 1) ** -self.steepness

    def chances(self, appeal):
        return appeal * self.attention(appeal.shape[-1])

    def clicks(self, rng, appeal):
        return rng.random(appeal.shape) < self.chances(appeal)

    def looks(self, clicks):
        """How likely each result is to have been seen, for a sampler that is told how these users behave."""
        return np.broadcast_to(self.attention(clicks.shape[-1]), clicks.shape)


@dataclass
class Cascade:
    """Each scans down and stops at their first click, or gives up after a result."""

    patience: float = 0.85

    def attention(self, page):
        return self.patience ** np.arange(page)

    def chances(self, appeal):
        return appeal * self.attention(appeal.shape[-1]) * (1 - appeal).cumprod(-1) / (1 - appeal)

    def clicks(self, rng, appeal):
        draw, upto = rng.random((*appeal.shape[:-1], 1)), self.chances(appeal).cumsum(-1)
        return np.diff(draw < upto, prepend=False)

    def looks(self, clicks):
        return self.attention(clicks.shape[-1]) * (clicks.cumsum(-1) - clicks == 0)


class Engine:
    """Items are numbered in the engine's order. A policy serves (queries, users, items) orders."""

    def __init__(self, rng, queries, items):
        self.rng, self.queries, self.items = rng, queries, items

    def serve(self, users, items):
        return np.broadcast_to(np.arange(items), (self.queries, users, items))

    def learn(self, pages, clicks):
        pass


class BetaThompson(Engine):
    """Without `users`, every result shown counts as seen."""

    def __init__(self, rng, queries, items, users=None):
        super().__init__(rng, queries, items)
        self.users = users
        self.clicks, self.looks = np.zeros((2, queries, 1, items))

    def serve(self, users, items):
        misses = (self.looks - self.clicks).clip(0)
        draws = self.rng.beta(1 + self.clicks, 1 + misses, (self.queries, users, self.items))
        return (-draws[..., :items]).argsort()

    def learn(self, pages, clicks):
        where = np.arange(self.queries)[:, None, None], 0, pages
        np.add.at(self.clicks, where, clicks)
        np.add.at(self.looks, where, self.users.looks(clicks) if self.users else 1)


class Streamrank(Engine):
    def __init__(self, rng, queries, items, explore=1.0):
        super().__init__(rng, queries, items)
        self.explore, self.fold, self.rankings = explore, Fold(), {}

    def serve(self, users, items):
        names, orders = list(map(str, range(items))), []
        for query in range(self.queries):
            reranker = Reranker(self.rankings.get(str(query)))
            for seed in self.rng.integers(2**62, size=users).tolist():
                orders.append(list(map(int, reranker.rerank(Candidates(names, self.explore, seed)).order)))
        return np.reshape(orders, (self.queries, users, items))

    def learn(self, pages, clicks):
        events = [
            {"type": "choice", "board": str(query), "shown": page.tolist(), "chosen": page[hits].tolist()}
            for query in range(self.queries)
            for page, hits in zip(pages[query].astype(str), clicks[query], strict=True)
        ]
        assert not self.fold.apply(list(map(orjson.dumps, events))).rejects
        self.rankings = rankings_of(self.fold)


def appeals(rng, queries, items, engine):
    """The chance that each item is clicked once seen, in the engine's order; and last, a perfect newcomer."""
    quality = rng.normal(size=(queries, items))
    order = (ENGINES[engine] * rng.normal(size=quality.shape) - quality).argsort()
    appeal = 1 / (1 + np.exp(2.5 - np.take_along_axis(quality, order, 1)))
    return np.column_stack([appeal, np.full(queries, 0.95)])


def searched(rng, policy, users, appeal, items, searches, page=10, at_once=50):
    """Serves the first `items` to that many searches of each query, and learns after every `at_once`.

    Gives the expected clicks a search, and for each round the orders served.
    """
    queries, expected, rounds = np.arange(len(appeal))[:, None, None], [], []
    for _ in range(searches // at_once):
        rounds.append(policy.serve(at_once, items))
        pages = rounds[-1][..., :page]
        expected.append(users.chances(appeal[queries, pages]).sum(-1).mean())
        policy.learn(pages, users.clicks(rng, appeal[queries, pages]))
    return np.mean(expected), rounds


def leads(orders, item):
    """For each query, whether most of these orders have the item in their top three."""
    return (orders[..., :3] == item).any(-1).mean(1) > 0.5
