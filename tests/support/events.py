"""Short ways to write events."""

from streamrank import Board


def vote(a, b, outcome="a", board="b", **more):
    return {"type": "comparison", "board": board, "a": a, "b": b, "outcome": outcome, **more}


def event(kind, board="b", **fields):
    return {"type": kind, "board": board, **fields}


def settings(board="b", **values):
    return event("settings", board, settings=values)


def ranked(events, **initial_settings):
    board = Board("b", **initial_settings)
    board.apply(events)
    return board.ranking()


def ratings(ranking):
    return {entry.entity: entry.rating for entry in ranking.entries}
