"""The speed of the strategies, through Board. Answering is part of the time only in whole runs."""

import secrets
import time
from statistics import median

from streamrank import Board
from streamrank.simulation import instances
from tests.support.events import vote


def run():
    seed = secrets.randbelow(2**32)
    return [
        ("25 `adaptive` proposals, 100 entities", _proposals(100, 4_000, seed), "5 ms"),
        ("25 `adaptive` proposals, 100,000 entities", _proposals(100_000, 500_000, seed), "200 ms"),
        ("5 `adaptive` proposals on a new board of 5 entities and 10 votes", _tiny(seed), "1 ms"),
        ("A whole `certify` run, Homo 100 at 0.99", _certify(seed), "15 s"),
        ("`iir`, single ask-and-answer steps", _iir(seed), "20,000 a second"),
    ]


def _board(judges, votes=0, **settings):
    board, names = Board("b", **settings), sorted(judges.truth)
    board.apply(judges.entities("b"))
    met = [
        (names[n % len(names)], names[(n + 1 + secrets.randbelow(len(names) - 1)) % len(names)])
        for n in range(votes)
    ]
    board.apply([vote(a, b, judges.outcome(a, b)) for a, b in met])
    return board


def _timed(work, *arguments):
    started = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - started, result


def _proposals(entities, votes, seed):
    judges, times = instances.normal(entities, seed), []
    board = _board(judges, votes)
    board.ranking()
    for _ in range(21):
        seconds, requests = _timed(board.propose, 25)
        board.apply([judges.answer(request) for request in requests])
        times.append(seconds)
    return f"{median(times) * 1000:.1f} ms"


def _tiny(seed):
    boards = [_board(instances.normal(5, seed + number), 10) for number in range(500)]
    return f"{median(_timed(board.propose, 5)[0] for board in boards) * 1000:.2f} ms"


def _answer(board, judges, batch, most):
    answers = 0
    while answers < most and (requests := board.propose(batch)):
        board.apply([judges.answer(request) for request in requests])
        answers += len(requests)
    return answers


def _certify(seed):
    judges = instances.homo(100, seed)
    seconds, answers = _timed(
        _answer, _board(judges, strategy="certify", confidence=0.99), judges, 100, 10**7
    )
    return f"{seconds:.1f} s for {answers:,} answers"


def _iir(seed):
    judges = instances.homo(100, seed)
    seconds, answers = _timed(_answer, _board(judges, strategy="iir", confidence=0.99), judges, 1, 100_000)
    return f"{answers / seconds:,.0f} a second"
