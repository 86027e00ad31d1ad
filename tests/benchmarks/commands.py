"""Whole processes of `streamrank rank` on tables."""

import sys
from pathlib import Path

from tests.benchmarks.tools import PEERS, ours, scratch, usage, write_csv

MILLION = 1_000_000
JSON = ("--format", "json")


def ranking_files(folder):
    ours("--help")
    yield "`--help`", str(ours("--help", runs=5)), "0.2 s"
    yield "`rank`, 200 votes", str(ours("rank", write_csv(folder / "small.csv", 200, 20), runs=5)), "1 s"
    targets = {1_000: "time 0.7x", 5_000: "time 0.4x, memory 0.5x", 10_000: "time and memory 0.2x"}
    for entities, target in targets.items():
        path = write_csv(folder / "votes.csv", MILLION, entities)
        found = ours("rank", path, "--format", "csv", runs=3)
        peer = usage(sys.executable, PEERS / "evalica_rank.py", path, runs=3 if entities < 10_000 else 1)
        ratios = f"time {found.seconds / peer.seconds:.2f}x, memory {found.megabytes / peer.megabytes:.2f}x"
        yield f"`rank`, 1M votes, {entities:,} entities", f"{found}; evalica {peer}; {ratios}", target
    path = write_csv(folder / "boards.csv", 500_000, 10, boards=50_000)
    yield "`rank`, 50,000 boards of ten votes", str(ours("rank", path, *JSON)), "15 s"
    path = write_csv(folder / "large.csv", 10 * MILLION, 100_000)
    yield "`rank`, 10M votes, 100,000 entities", str(ours("rank", path, *JSON)), "30 s, 2 GB"


def run():
    with scratch() as folder:
        yield from ranking_files(Path(folder))
