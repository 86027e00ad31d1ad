"""Boards that simulated judges answer."""

from streamrank import Board
from streamrank.simulation import instances
from tests.support.events import event


class Panel:
    """A board, its judges, and the log of all that it was sent."""

    def __init__(self, judges, absent=(), **settings):
        self.judges, self.settings, self.log, self.answers = judges, settings, [], 0
        self.board = Board("b", **settings)
        self.send([entity for entity in judges.entities("b") if entity["entity"] not in absent])

    def send(self, events):
        self.log += events
        self.board.apply(events)

    def ask(self, most=10**6, batch=50, judge=lambda: None):
        """Until the board asks no more, or `most` more are answered. Returns how many were."""
        before = self.answers
        while requests := self.board.propose(min(batch, before + most - self.answers)):
            self.send([self.judges.answer(request, judge()) for request in requests])
            self.answers += len(requests)
        return self.answers - before

    def retire(self, name, retired=True):
        self.send([event("entity", entity=name, retired=retired)])

    def restart(self):
        self.board = Board("b", **self.settings)
        self.board.apply(self.log)

    def ranking(self):
        return self.board.ranking()

    def order(self):
        return [entry.entity for entry in self.ranking().entries]


def reliable(count, seed=0):
    return instances.homo(count, seed, noise=0)


def reply(request, outcome, **more):
    a, b = request.shown
    return event("comparison", a=a, b=b, outcome=outcome, request=request.id, **more)


def pairs(requests):
    return [frozenset(request.shown) for request in requests]
