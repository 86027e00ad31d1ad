"""Any stretch of a ranking: its leading entries as published, and the rest from the rating table."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import numpy as np
from cachetools import LRUCache
from msgspec.structs import replace

from streamrank.errors import NotInSettings
from streamrank.log.port import Log
from streamrank.messages.outputs import Entry, Ranking, Rating
from streamrank.messages.ranks import narrow_to_proof, rank_ranges
from streamrank.tables import published
from streamrank.tables.messages import Selection
from streamrank.tables.mirror import Mirror

_ATTEMPTS = 3
# Between two sorts of a board's rows, the gateway rests this many times as long as one took.
_REST = 3
_BOARDS_KEPT = 8
_decode_rating = msgspec.json.Decoder(Rating).decode


async def whole_rankings(
    log: Log, board: str | None, limit: int | None = None, view: str | None = None
) -> list[Ranking]:
    """Read once from the log, each with its leading `limit` entries, or all of them."""
    if view is not None:
        return [replace(each, entries=each.entries[:limit]) for each in await _named_views(log, board, view)]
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
        ranking.entries = _selected(ranking, _rest(ranking, by_board[ranking.board]), Selection(limit=limit))
    return rankings


async def _named_views(log: Log, board: str | None, view: str) -> list[Ranking]:
    found = [each for each in await published.views(log, board) if each.view == view]
    if board is not None and not found:
        for ranking in await published.rankings(log, board):
            raise NotInSettings(board, "view", view, ranking.settings.views)
    return found


class _Sorted(NamedTuple):
    offset: int
    rested_at: float
    rows: list[Entry]


class Pager:
    """Pages through what a mirror holds. A page is never older than the ranking that heads it."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._sorted: LRUCache[str, _Sorted] = LRUCache(_BOARDS_KEPT)

    async def page(self, board: str, selection: Selection) -> Ranking | None:
        """Without a limit, as many entries as the board publishes."""
        self._mirror.check_view(board, selection.view)
        while ranking := self._mirror.ranking(board, selection.view):
            wanted = selection._replace(limit=selection.limit or ranking.settings.published_entries)
            entries = _selected(ranking, [], wanted)
            # A view has no rows in the rating table: its record holds all the entries that fit.
            if len(entries) != wanted.limit and len(ranking.entries) < ranking.entities and not ranking.view:
                began, kept = time.monotonic(), self._sorted.get(board)
                if kept is None or kept.offset != ranking.offset:
                    if kept and began < kept.rested_at:
                        await asyncio.sleep(kept.rested_at - began)
                        continue
                    rows = _rest(ranking, map(_decode_rating, self._mirror.ratings.get(board, {}).values()))
                    ended = time.monotonic()
                    kept = self._sorted[board] = _Sorted(
                        ranking.offset, ended + _REST * (ended - began), rows
                    )
                entries = _selected(ranking, kept.rows, wanted)
            ranking.entries = entries
            return ranking
        return None


def _rest(ranking: Ranking, rows: Iterable[Rating]) -> list[Entry]:
    """The rows that follow the leading entries, in order, each with its rank."""
    leading = {entry.entity for entry in ranking.entries}
    rest = [row for row in rows if row.entity not in leading]
    rest.sort(key=lambda row: (row.rank or math.inf, -row.rating, row.entity))
    if not rest:
        return []
    everyone: list[Entry | Rating] = [*ranking.entries, *rest]
    low, high, component = np.array([(each.low, each.high, each.component) for each in everyone], float).T
    best, worst = rank_ranges(low, high, component.astype(np.int64), np.array([len(everyone)]))
    narrow_to_proof(ranking, best, worst)
    ranges = zip(rest, best[len(leading) :].tolist(), worst[len(leading) :].tolist(), strict=True)
    return [
        Entry(
            row.entity,
            rank,
            row.rating,
            row.low,
            row.high,
            row.comparisons,
            row.component,
            row.name,
            best_rank,
            worst_rank,
        )
        for rank, (row, best_rank, worst_rank) in enumerate(ranges, len(leading) + 1)
    ]


def _selected(ranking: Ranking, rest: list[Entry], selection: Selection) -> list[Entry]:
    found: Iterable[Entry] = chain(ranking.entries, rest)
    if selection.entity is not None:
        found = (each for each in found if each.entity == selection.entity)
    if text := selection.search.casefold():
        found = (e for e in found if text in e.entity.casefold() or (e.name and text in e.name.casefold()))
    end = None if selection.limit is None else selection.skip + selection.limit
    return list(islice(found, selection.skip, end))
