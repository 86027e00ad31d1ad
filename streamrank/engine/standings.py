"""Boards' results as arrays, from which their rankings and their rating rows are both made."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from itertools import repeat
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from streamrank.arrays import Floats, Ints, starts_of
from streamrank.engine.evidence import Evidence
from streamrank.messages import codec, limits
from streamrank.messages.outputs import Entry, Ranking, Rating
from streamrank.messages.ranks import narrow_to_proof, rank_ranges
from streamrank.models.base import POINTS_PER_LOGIT, Estimates
from streamrank.models.doubt import Beliefs, doubt
from streamrank.strategies.base import Verdict

# The columns of `Standings.table`. A rank that no strategy fixed is 0, and a missing bound is NaN.
COLUMNS = ("rank", "rating", "low", "high", "comparisons", "component")
DETAILS = ("name", "description", "image_urls")
_DIGITS = 6
# About as many as fit in one record.
_VIEW_ENTRIES = 5_000
_NORMAL = NormalDist()
_NO_ROWS = np.zeros((0, len(COLUMNS)))


class Standings:
    """`names` and `table` have one row for each active entity, in order of first mention."""

    __slots__ = ("_order", "_ranked", "details", "heading", "names", "table")

    def __init__(self, heading: Ranking) -> None:
        """Empty until `fill` succeeds. The heading is the ranking without its entries."""
        self.heading = heading
        self.names: list[str] = []
        self.table: Floats = _NO_ROWS
        self.details: dict[str, tuple[Any, ...]] = {}
        # Best first: the rows; and the rating, low, high, and then the whole numbers of each entry.
        self._order: Ints = np.zeros(0, np.int64)
        self._ranked: tuple[Floats, Ints] = np.zeros((3, 0)), np.zeros((4, 0), np.int64)

    def ranking(self, limit: int | None = None) -> Ranking:
        """With the leading `limit` entries, and the proven pairs whose better entity is among them."""
        names = list(map(self.names.__getitem__, self._order[:limit].tolist()))
        rating, low, high = self._ranked[0][:, :limit].tolist()
        count, component, best, worst = self._ranked[1][:, :limit].tolist()
        shown = [self.details.get(name, (None,))[0] for name in names] if self.details else repeat(None)
        bounds = _bounds(low, high)
        entries = list(
            map(Entry, names, range(1, len(names) + 1), rating, *bounds, count, component, shown, best, worst)
        )
        proven = self.heading.proven
        if proven and len(names) < len(self.names):
            leading = set(names)
            proven = [pair for pair in proven if pair[0] in leading]
        return msgspec.structs.replace(self.heading, entries=entries, proven=proven)

    def published(self) -> bytes:
        """The ranking as its topic holds it. A view has no rows in the rating table, so it holds more."""
        leading = self.heading.settings.published_entries
        ranking = self.ranking(max(leading, _VIEW_ENTRIES) if self.heading.view else leading)
        while len(record := codec.encode(ranking)) > limits.RANKING_BYTES and ranking.entries:
            ranking = self.ranking(len(ranking.entries) // 2)
            ranking.cycle = ranking.cycle[: len(ranking.entries)]
        return record

    def ratings(self, places: list[int] | None = None) -> list[Rating]:
        """Those rows, or all."""
        table, names = self.table, self.names
        if places is not None:
            table, names = table.take(places, axis=0), [names[place] for place in places]
        rank, rating, low, high, count, component = table.T.tolist()
        where = repeat(self.heading.board), repeat(self.heading.offset)
        ranks = [int(each) or None for each in rank]
        rows = list(
            map(
                Rating,
                *where,
                names,
                ranks,
                rating,
                *_bounds(low, high),
                map(int, count),
                map(int, component),
            )
        )
        if self.details:
            for row in rows:
                row.name, row.description, row.image_urls = self.details.get(row.entity, (None, None, None))
        return rows


def _bounds(low: list[float], high: list[float]) -> tuple[Iterable[float | None], Iterable[float | None]]:
    return (low, high) if low and low[0] == low[0] else (repeat(None), repeat(None))


def fill(boards: Sequence[tuple[Standings, Evidence, Verdict]]) -> None:
    """Many small boards cost little more than one."""
    columns = _columns([evidence for _, evidence, _ in boards])
    rating, reach, count, component = columns[:4]
    sizes = np.array([len(evidence.active) for _, evidence, _ in boards])
    starts, board = starts_of(sizes), np.arange(len(boards)).repeat(sizes)
    table = np.array([np.zeros(len(board)), rating, rating - reach, rating + reach, count, component]).round(
        _DIGITS
    )
    order = np.lexsort((-table[1], board))
    is_level = (np.diff(table[1, order]) == 0) & (np.diff(board) == 0)
    level = set(board[1:][is_level].tolist())
    spans = list(map(slice, starts.tolist(), (starts + sizes).tolist()))
    for number, ((standings, evidence, verdict), own) in enumerate(zip(boards, spans, strict=True)):
        _describe(standings, evidence, verdict)
        if number in level or verdict.order is not None or verdict.proven:
            order[own] = np.add(_ordered(standings, evidence, verdict, table[:, own]), own.start)

    ranked, labels = table[1:4, order], component[order].astype(np.int64)
    numbers = np.array([count[order], labels, *rank_ranges(ranked[1], ranked[2], labels, sizes)], np.int64)
    strength, variance, prior_variance, size = columns[4:, order]
    doubts = doubt(Beliefs(strength, variance, prior_variance, labels, size), sizes).round(_DIGITS).tolist()
    components = np.bincount(np.unique(board << 32 | labels) >> 32, minlength=len(boards)).tolist()
    order -= starts[board]
    for (standings, _, _), own, wrong, parts in zip(boards, spans, doubts, components, strict=True):
        standings.table, standings._order = table[:, own].T, order[own]
        standings._ranked = ranked[:, own], numbers[:, own]
        standings.heading.doubt, standings.heading.components = wrong, parts
        if standings.heading.reason:
            narrow_to_proof(standings.heading, *numbers[2:, own])


def _columns(boards: Sequence[Evidence]) -> Floats:
    """Of each active entity: rating, half its interval, comparisons, component, and the rest of `Beliefs`."""
    parts, deviations = [], []
    for evidence in boards:
        fit, estimates = evidence.fit(), evidence.estimates()
        # A model without variances has no intervals, and takes its doubt from Bradley-Terry.
        beliefs = fit if estimates.variance is None else estimates
        spread = beliefs.variance if beliefs.anchored_variance is None else beliefs.anchored_variance
        rated = evidence.ratings(), spread, fit.comparisons, fit.component
        parts.append((*rated, beliefs.strength, beliefs.variance, fit.prior_variance, fit.component_size))
        deviations.append(np.nan if estimates.variance is None else _deviations(evidence.settings.confidence))
    columns = np.array([np.concatenate(column) for column in zip(*parts, strict=True)])
    sizes = np.array([len(evidence.names) for evidence in boards])
    columns[1] = np.repeat(deviations, sizes) * np.sqrt(columns[1])
    retired = [
        start + entity
        for evidence, start in zip(boards, starts_of(sizes).tolist(), strict=True)
        for entity in evidence.retired
    ]
    return np.delete(columns, retired, axis=1) if retired else columns


def _deviations(confidence: float) -> float:
    """Half an interval, in points, for a standard deviation of one logit."""
    return -_NORMAL.inv_cdf((1 - confidence) / 2) * POINTS_PER_LOGIT


def _describe(standings: Standings, evidence: Evidence, verdict: Verdict) -> None:
    heading, names, estimates = standings.heading, evidence.names, evidence.estimates()
    standings.names = [names[entity] for entity in evidence.active] if evidence.retired else names[:]
    heading.entities, heading.unjoined_clicks = len(evidence.active), evidence.unjoined_clicks
    heading.proven = [(names[better], names[worse]) for better, worse in verdict.proven]
    heading.cycle = [names[entity] for entity in verdict.cycle]
    heading.contradictions, heading.note = verdict.contradictions, verdict.note
    _add_effects(heading, estimates)
    for entity, said in evidence.details.items():
        details = tuple(map(said.get, DETAILS))
        if not said.get("retired") and details.count(None) < len(DETAILS):
            standings.details[names[entity]] = details


def _add_effects(heading: Ranking, estimates: Estimates) -> None:
    heading.converged = estimates.converged
    if estimates.position_effects is not None:
        heading.position_effects = (estimates.position_effects * POINTS_PER_LOGIT).round(_DIGITS).tolist()
    if estimates.side_bias is not None:
        heading.side_bias = round(estimates.side_bias * POINTS_PER_LOGIT, _DIGITS)
    if estimates.controls:
        heading.controls = {
            name: float(f"{worth * POINTS_PER_LOGIT:.6g}") for name, worth in estimates.controls.items()
        }


def _ordered(standings: Standings, evidence: Evidence, verdict: Verdict, table: Floats) -> list[int]:
    """The rows, best first. Where that is not the order of the ratings, their ranks go into the table."""
    # A reversed sort is stable too, so equal ratings stay in order of name.
    order = sorted(range(len(standings.names)), key=standings.names.__getitem__)
    order.sort(key=table[1].tolist().__getitem__, reverse=True)
    if verdict.order is None and not verdict.proven:
        return order
    row = dict(zip(evidence.active, range(len(order)), strict=True))
    leading = [row[entity] for entity in verdict.order or ()]
    fixed = set(leading)
    wanted = [*leading, *(each for each in order if each not in fixed)]
    order = _obeying(wanted, [(row[better], row[worse]) for better, worse in verdict.proven])
    ranked = leading if order == wanted else order
    table[0, ranked] = np.arange(1, len(ranked) + 1)
    standings.heading.order_fixed = bool(ranked)
    return order


def _obeying(order: list[int], proven: list[tuple[int, int]]) -> list[int]:
    """The order, changed only as far as the proven pairs demand. A cycle is entered at its best member."""
    place = {row: index for index, row in enumerate(order)}
    if all(place[better] < place[worse] for better, worse in proven):
        return order
    beaten, betters = defaultdict(list), [0] * len(order)
    for better, worse in proven:
        beaten[place[better]].append(place[worse])
        betters[place[worse]] += 1
    heapify(free := [index for index, count in enumerate(betters) if not count])
    taken: list[int] = []
    while len(taken) < len(order):
        index = heappop(free) if free else next(index for index, count in enumerate(betters) if count > 0)
        betters[index] = 0
        taken.append(order[index])
        for worse in beaten[index]:
            betters[worse] -= 1
            if not betters[worse]:
                heappush(free, worse)
    return taken
