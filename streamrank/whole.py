"""Published rankings with more than their leading entries, the rest taken from the rating table."""

from collections import defaultdict

from streamrank import views
from streamrank.log.port import Log
from streamrank.outputs import Entry, Ranking, Rating

_ATTEMPTS = 3


async def whole_rankings(log: Log, board: str | None, limit: int | None = None) -> list[Ranking]:
    """Each with its leading `limit` entries, or all of them."""
    for _ in range(_ATTEMPTS):
        rankings = await views.rankings(log, board)
        short = {r.board: r for r in rankings if len(r.entries) < min(r.entities, limit or r.entities)}
        rows = [row for row in await views.ratings(log, board) if row.board in short] if short else []
        # Under live traffic the table can move on between the two reads.
        if all(row.offset <= short[row.board].offset for row in rows):
            break
    by_board: defaultdict[str, list[Rating]] = defaultdict(list)
    for row in rows:
        by_board[row.board].append(row)
    for ranking in rankings:
        ranking.entries = (ranking.entries + trailing_entries(ranking, by_board[ranking.board]))[:limit]
    return rankings


def trailing_entries(ranking: Ranking, rows: list[Rating]) -> list[Entry]:
    leading = {entry.entity for entry in ranking.entries}
    rest = [row for row in rows if row.entity not in leading]
    rest.sort(key=lambda row: (row.rank is None, row.rank, -row.rating, row.entity))
    return [
        Entry(row.entity, rank, row.rating, row.low, row.high, row.comparisons, row.component, row.name)
        for rank, row in enumerate(rest, len(leading) + 1)
    ]
