"""A board's result as arrays, from which its ranking and its rating rows are both made."""

from collections.abc import Iterable
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from streamrank import codec, limits
from streamrank.evidence import Evidence
from streamrank.models.doubt import doubt
from streamrank.models.problem import POINTS_PER_LOGIT
from streamrank.outputs import Entry, Ranking, Rating
from streamrank.strategies.base import Verdict
from streamrank.votes.arrays import Floats

# The columns of `Standings.table`. A rank that no strategy fixed is 0, and a missing bound is NaN.
COLUMNS = ("rank", "rating", "low", "high", "comparisons", "component")
DETAILS = ("name", "description", "image_urls")
_DIGITS = 6


class Standings:
    """`names` and `table` have one row for each active entity, in order of first mention."""

    def __init__(self, heading: Ranking) -> None:
        """Empty until `fill` succeeds. The heading is the ranking without its entries."""
        self.heading = heading
        self.names: list[str] = []
        self.table: Floats = np.zeros((0, len(COLUMNS)))
        self.details: dict[str, tuple[Any, ...]] = {}
        self._order: list[int] = []

    def fill(self, evidence: Evidence, verdict: Verdict) -> None:
        fit, all_names, active = evidence.fit(), evidence.names, np.array(evidence.active, np.int64)
        table = np.zeros((len(all_names), len(COLUMNS)))
        table[:, 1] = rating = evidence.ratings()
        reach = _z(evidence.settings.confidence) * POINTS_PER_LOGIT * np.sqrt(fit.variance)
        if evidence.settings.model == "elo":
            reach[:] = np.nan
        table[:, 2], table[:, 3] = rating - reach, rating + reach
        table[:, 4], table[:, 5] = fit.comparisons, fit.component
        table = table.round(_DIGITS)
        by_name = np.array(sorted(evidence.active, key=all_names.__getitem__), np.int64)
        order = by_name[(-table[by_name, 1]).argsort(kind="stable")]
        if verdict.order is not None:
            table[verdict.order, 0] = np.arange(1, len(verdict.order) + 1)
            order = np.append(np.array(verdict.order, np.int64), order[table[order, 0] == 0])

        heading = self.heading
        heading.doubt = round(doubt(fit, order), _DIGITS)
        heading.entities, heading.components = len(active), len(set(fit.component[active].tolist()))
        heading.unjoined_clicks = fit.unjoined_clicks
        heading.order_fixed = verdict.order is not None
        heading.proven = [(all_names[better], all_names[worse]) for better, worse in verdict.proven]
        heading.cycle = [all_names[entity] for entity in verdict.cycle]
        heading.contradictions, heading.note = verdict.contradictions, verdict.note
        if fit.position_effects is not None:
            heading.position_effects = (fit.position_effects * POINTS_PER_LOGIT).round(_DIGITS).tolist()
        if fit.side_bias is not None:
            heading.side_bias = round(fit.side_bias * POINTS_PER_LOGIT, _DIGITS)
        for entity, said in evidence.details.items():
            details = tuple(map(said.get, DETAILS))
            if not said.get("retired") and details.count(None) < len(DETAILS):
                self.details[all_names[entity]] = details
        self.names, self.table = [all_names[entity] for entity in evidence.active], table[active]
        self._order = active.searchsorted(order).tolist()

    def ranking(self, limit: int | None = None) -> Ranking:
        """With the leading `limit` entries, and the proven pairs whose better entity is among them."""
        order = self._order[:limit]
        rows = zip(range(1, len(order) + 1), order, self._cells(order), strict=True)
        entries = [Entry(self.names[place], rank, *cells[1:]) for rank, place, cells in rows]
        if self.details:
            for entry in entries:
                entry.name = self.details.get(entry.entity, (None,))[0]
        proven = self.heading.proven
        if proven and len(order) < len(self._order):
            shown = {entry.entity for entry in entries}
            proven = [pair for pair in proven if pair[0] in shown]
        return msgspec.structs.replace(self.heading, entries=entries, proven=proven)

    def published(self) -> bytes:
        """The ranking as its topic holds it."""
        ranking = self.ranking(self.heading.settings.published_entries)
        while len(record := codec.encode(ranking)) > limits.RANKING_BYTES:
            ranking = self.ranking(len(ranking.entries) // 2)
            ranking.cycle = ranking.cycle[: len(ranking.entries)]
        return record

    def ratings(self, places: list[int]) -> list[Rating]:
        board, offset, details = self.heading.board, self.heading.offset, self.details
        rows = zip([self.names[place] for place in places], self._cells(places), strict=True)
        return [Rating(board, offset, name, *cells, *details.get(name, ())) for name, cells in rows]

    def _cells(self, places: list[int]) -> Iterable[tuple[Any, ...]]:
        return [
            (
                int(rank) or None,
                rating,
                *((low, high) if low == low else (None, None)),
                int(count),
                int(component),
            )
            for rank, rating, low, high, count, component in self.table[places].tolist()
        ]


def _z(confidence: float) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / 2)
