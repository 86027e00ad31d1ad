"""A board's result as arrays, from which its ranking and its rating rows are both made."""

from collections.abc import Iterable
from itertools import repeat
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from streamrank.arrays import Floats
from streamrank.engine.evidence import Evidence
from streamrank.messages import codec, limits
from streamrank.messages.outputs import Entry, Ranking, Rating
from streamrank.models.doubt import doubt
from streamrank.models.problem import POINTS_PER_LOGIT
from streamrank.strategies.base import Verdict

# The columns of `Standings.table`. A rank that no strategy fixed is 0, and a missing bound is NaN.
COLUMNS = ("rank", "rating", "low", "high", "comparisons", "component")
DETAILS = ("name", "description", "image_urls")
_DIGITS = 6
_NORMAL = NormalDist()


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
        fit, all_names, active, table = evidence.fit(), evidence.names, evidence.active, _table(evidence)
        # A reversed sort is stable too, so equal ratings stay in order of name.
        order = sorted(active, key=all_names.__getitem__)
        order.sort(key=table[:, 1].tolist().__getitem__, reverse=True)
        if verdict.order is not None:
            table[verdict.order, 0] = np.arange(1, len(verdict.order) + 1)
            fixed = set(verdict.order)
            order = [*verdict.order, *(entity for entity in order if entity not in fixed)]

        heading = self.heading
        heading.doubt = round(doubt(fit, order), _DIGITS)
        heading.entities = len(active)
        heading.components = len(set(map(fit.component.tolist().__getitem__, active)))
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
        self.names, self.table, self._order = all_names[:], table, order
        if len(active) < len(all_names):
            self.names, self.table = [all_names[entity] for entity in active], table[active]
            self._order = np.searchsorted(active, order).tolist()

    def ranking(self, limit: int | None = None) -> Ranking:
        """With the leading `limit` entries, and the proven pairs whose better entity is among them."""
        order = self._order[:limit]
        names, cells = self._cells(order)
        entries = list(map(Entry, names, range(1, len(order) + 1), *cells[1:]))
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
        names, (ranks, *cells) = self._cells(places)
        place = repeat(self.heading.board), repeat(self.heading.offset)
        rows = list(map(Rating, *place, names, [rank or None for rank in ranks], *cells))
        if self.details:
            for row in rows:
                row.name, row.description, row.image_urls = self.details.get(row.entity, (None, None, None))
        return rows

    def _cells(self, places: list[int]) -> tuple[list[str], list[Iterable[Any]]]:
        """The names of some rows, and each of their COLUMNS."""
        rank, rating, low, high, count, component = self.table.take(places, axis=0).T.tolist()
        if self.heading.settings.model == "elo":
            low = high = repeat(None)
        cells = [map(int, rank), rating, low, high, map(int, count), map(int, component)]
        return [self.names[place] for place in places], cells


def _table(evidence: Evidence) -> Floats:
    """A row for every entity, retired or not."""
    fit, rating, settings = evidence.fit(), evidence.ratings(), evidence.settings
    deviations = np.nan if settings.model == "elo" else -_NORMAL.inv_cdf((1 - settings.confidence) / 2)
    reach = deviations * POINTS_PER_LOGIT * np.sqrt(fit.variance)
    columns = (np.zeros(len(rating)), rating, rating - reach, rating + reach, fit.comparisons, fit.component)
    return np.asarray(np.array(columns, float).round(_DIGITS).T)
