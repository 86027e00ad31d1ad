"""Published rankings with more than their leading entries, the rest taken from the rating table."""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from streamrank.log.port import Log
from streamrank.messages.outputs import Entry, Ranking, Rating
from streamrank.tables import published

_ATTEMPTS = 3


async def whole_rankings(log: Log, board: str | None, limit: int | None = None) -> list[Ranking]:
    """Each with its leading `limit` entries, or all of them."""
    for _ in range(_ATTEMPTS):
        rankings = await published.rankings(log, board)
        short = {r.board: r for r in rankings if len(r.entries) < min(r.entities, limit or r.entities)}
        rows = [row for row in await published.ratings(log, board) if row.board in short] if short else []
        # Under live traffic the table can move on between the two reads.
        if all(row.offset <= short[row.board].offset for row in rows):
            break
    by_board: defaultdict[str, list[Rating]] = defaultdict(list)
    for row in rows:
        by_board[row.board].append(row)
    for ranking in rankings:
        ranking.entries = stretch(ranking, in_rank_order(by_board[ranking.board]), 0, limit)
    return rankings


def in_rank_order(rows: Iterable[Rating]) -> list[Rating]:
    return sorted(rows, key=lambda row: (row.rank or math.inf, -row.rating, row.entity))


def stretch(ranking: Ranking, rows: Iterable[Rating], start: int, end: int | None) -> list[Entry]:
    """The entries from `start` up to `end`. `rows` are in rank order."""
    leading = {entry.entity for entry in ranking.entries}
    rest = enumerate((row for row in rows if row.entity not in leading), len(leading) + 1)
    wanted = islice(rest, max(start - len(leading), 0), None if end is None else max(end - len(leading), 0))
    return ranking.entries[start:end] + [
        Entry(row.entity, rank, row.rating, row.low, row.high, row.comparisons, row.component, row.name)
        for rank, row in wanted
    ]
