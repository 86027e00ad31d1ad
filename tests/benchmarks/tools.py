"""What the benchmarks share: workloads, and timing of whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamrank.messages.jsonbytes import dumps
from tests.support.commands import STREAMRANK
from tests.support.worlds import random_pairs

SHARED = Path(__file__).resolve().parents[3] / "shared"
PEERS = Path(__file__).parent / "peers"


def vote_columns(count, entities, boards=1, skewed=False):
    """Board, a, b and whether a won, from a fresh seed. Skewed traffic follows Zipf's law."""
    rng = np.random.default_rng()
    a, b, won = random_pairs(rng, rng.normal(size=entities), count)
    board = np.arange(count) % boards
    if skewed and boards > 1:
        board[boards:] = rng.choice(boards, count - boards, p=zipf(boards))
        rng.shuffle(board)
    elif skewed:
        a = rng.choice(entities, count, p=zipf(entities))
        b = (a + rng.integers(1, entities, count)) % entities
    return board, a, b, won


def vote_records(count, entities, boards=1, skewed=False, ids=True, name="entity-", first=0):
    """(key, value) of each vote: about 100 bytes with short names."""
    columns = (column.tolist() for column in vote_columns(count, entities, boards, skewed))
    for number, (board, a, b, won) in enumerate(zip(*columns, strict=True), first):
        vote = {"type": "comparison", "board": f"b{board}", "a": f"{name}{a}", "b": f"{name}{b}"}
        vote["outcome"] = "a" if won else "b"
        if ids:
            vote["id"] = f"v{number}"
        yield vote["board"].encode(), dumps(vote)


def write_csv(path, count, entities, boards=1):
    import polars as pl

    frame = pl.DataFrame(vote_columns(count, entities, boards), schema=["board", "left", "right", "winner"])
    frame = frame.with_columns(
        pl.format("board-{}", "board").alias("board"),
        *(pl.format("entity-{}", side).alias(side) for side in ("left", "right")),
        winner=pl.when("winner").then(pl.lit("left")).otherwise(pl.lit("right")),
    )
    (frame if boards > 1 else frame.drop("board")).write_csv(path)
    return path


class Usage(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


# A process starts with its parent's peak memory, so a small one stands between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def usage(*command, runs=1):
    """The median run of a whole process."""
    # As after `pip install`, which compiles what it installs.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    found = []
    for _ in range(runs):
        done = subprocess.run(
            [sys.executable, "-c", _MEASURE, *map(str, command)],
            capture_output=True,
            text=True,
            env=environment,
        )
        assert not done.returncode, done.stderr
        found.append(Usage(*map(float, done.stdout.split())))
    return sorted(found)[runs // 2]


def ours(*arguments, runs=1):
    return usage(*STREAMRANK, *arguments, runs=runs)


def scratch():
    return tempfile.TemporaryDirectory(prefix="streamrank-bench-")


class Stopwatch:
    def __enter__(self):
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_):
        self.seconds = time.perf_counter() - self._started


def zipf(count):
    weights = 1 / np.arange(1, count + 1)
    return weights / weights.sum()
