"""Any stretch of a ranking: its leading entries as published, and the rest from the rating table."""

import math
import time
from itertools import islice
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from streamrank.client.mirror import Mirror
from streamrank.outputs import Entry, Ranking, Rating

_decode_rating = msgspec.json.Decoder(Rating).decode
# Sorting a larger board again takes at most this share of the time, so its tail may lag a little.
_ALWAYS_FRESH_ROWS, _SHARE_OF_TIME = 2_000, 0.05
_BOARDS_KEPT = 8


class _Sorted(NamedTuple):
    offset: int
    good_until: float
    rows: list[Rating]


class Pager:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._sorted: LRUCache[str, _Sorted] = LRUCache(_BOARDS_KEPT)

    def page(self, board: str, skip: int, limit: int | None) -> Ranking | None:
        """Without a limit, as many entries as the board publishes."""
        ranking = self._mirror.ranking(board)
        if ranking is None:
            return None
        leaders, end = ranking.entries, skip + (limit or ranking.settings.published_entries)
        ranking.entries = leaders[skip:end]
        if end > len(leaders) and ranking.entities > max(len(leaders), skip):
            shown = {entry.entity for entry in leaders}
            rest = (row for row in self._rows(board, ranking.offset) if row.entity not in shown)
            ranked = islice(
                enumerate(rest, len(leaders) + 1), max(skip - len(leaders), 0), end - len(leaders)
            )
            ranking.entries += [
                Entry(
                    row.entity, rank, row.rating, row.low, row.high, row.comparisons, row.component, row.name
                )
                for rank, row in ranked
            ]
        return ranking

    def _rows(self, board: str, offset: int) -> list[Rating]:
        began, kept = time.monotonic(), self._sorted.get(board)
        if kept and (kept.offset == offset or began < kept.good_until):
            return kept.rows
        rows = list(map(_decode_rating, self._mirror.ratings.get(board, {}).values()))
        rows.sort(key=lambda row: (row.rank or math.inf, -row.rating, row.entity))
        rest = (time.monotonic() - began) / _SHARE_OF_TIME if len(rows) > _ALWAYS_FRESH_ROWS else 0
        self._sorted[board] = _Sorted(offset, began + rest, rows)
        return rows
