"""Any stretch of a ranking: its leading entries as published, and the rest from the rating table."""

import time
from typing import NamedTuple

import msgspec
from cachetools import LRUCache

from streamrank.messages.outputs import Ranking, Rating
from streamrank.tables.mirror import Mirror
from streamrank.tables.pagination import in_rank_order, stretch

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
        leaders, end = len(ranking.entries), skip + (limit or ranking.settings.published_entries)
        needs_rows = end > leaders and ranking.entities > max(leaders, skip)
        ranking.entries = stretch(ranking, self._rows(board, ranking.offset) if needs_rows else (), skip, end)
        return ranking

    def _rows(self, board: str, offset: int) -> list[Rating]:
        began, kept = time.monotonic(), self._sorted.get(board)
        if kept and (kept.offset == offset or began < kept.good_until):
            return kept.rows
        rows = in_rank_order(map(_decode_rating, self._mirror.ratings.get(board, {}).values()))
        rest = (time.monotonic() - began) / _SHARE_OF_TIME if len(rows) > _ALWAYS_FRESH_ROWS else 0
        self._sorted[board] = _Sorted(offset, began + rest, rows)
        return rows
