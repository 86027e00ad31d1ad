"""A board's ranking at earlier points of the log."""

from array import array
from bisect import bisect_left
from datetime import datetime, timedelta
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np

from streamrank.engine.replay import NoSuchBoard, Progress, batches, concerning, new_fold, pausing
from streamrank.log.port import Readable, home
from streamrank.messages.outputs import Ranking
from streamrank.plots import figure
from streamrank.store.controls import AS_LOGGED, Query


async def history(
    log: Readable,
    board: str,
    points: int,
    query: Query = AS_LOGGED,
    progress: Progress | None = None,
    entries: int | None = None,
) -> list[Ranking]:
    """Up to `points` rankings, evenly spaced among the board's events since the last prune, if any."""
    partition, offsets = home(log, board), array("q")
    async for batch in batches(log, partition, board=board):
        offsets.extend(batch.offsets[index] for index in concerning(board, batch.values))
    del offsets[: bisect_left(offsets, await log.pruned_to(partition) - 1)]
    places = np.linspace(len(offsets), 0, min(points, len(offsets)), endpoint=False)
    stops = [offsets[round(place) - 1] for place in places.tolist()]
    fold = new_fold(log, partition, query, only=board)
    rankings = [
        fold.board(board).standings().ranking(entries)
        async for _ in pausing(fold, batches(log, partition, progress=progress, board=board), stops)
        if fold.has(board)
    ]
    if not rankings:
        raise NoSuchBoard(f"the log has no board {board!r}")
    return rankings


class Sample(msgspec.Struct):
    entity: str
    offset: int
    as_of: str
    events: int
    rank: int
    rating: float
    low: float | None
    high: float | None


def samples(rankings: list[Ranking], top: int) -> list[Sample]:
    """The course of each of the last ranking's `top` leaders."""
    courses: dict[str, list[Sample]] = {entry.entity: [] for entry in rankings[-1].entries[:top]}
    for ranking in rankings:
        point = (ranking.offset, ranking.as_of.isoformat(timespec="milliseconds"), ranking.events)
        for entry in ranking.entries:
            if entry.entity in courses:
                courses[entry.entity].append(
                    Sample(entry.entity, *point, entry.rank, entry.rating, entry.low, entry.high)
                )
    return [sample for course in courses.values() for sample in course]


def draw(board: str, found: list[Sample], path: Path) -> None:
    """Against append time if the events came in over an hour or more, and otherwise against their count."""
    times = [datetime.fromisoformat(sample.as_of) for sample in found]
    by_time = bool(times) and max(times) - min(times) >= timedelta(hours=1)
    with figure(path) as axes:
        lines, names = [], []
        for entity, course in groupby(zip(times, found, strict=True), lambda pair: pair[1].entity):
            rows = [(time if by_time else s.events, s.rating, s.low, s.high) for time, s in course]
            x, rating, low, high = (np.array(column) for column in zip(*rows, strict=True))
            lines += axes.plot(x, rating)
            axes.fill_between(
                x, low.astype(float), high.astype(float), color=lines[-1].get_color(), alpha=0.07, lw=0
            )
            names.append(entity[:40])
        axes.set(title=board[:80], xlabel="append time" if by_time else "events", ylabel="rating")
        axes.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
