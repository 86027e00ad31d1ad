"""How well ratings from each board's earlier votes predict its later ones, beside simpler methods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace
from scipy.special import logit, stdtrit

from streamrank.arrays import Floats, Ints, Mask, ratios, spans, sums
from streamrank.engine.state import BoardState
from streamrank.errors import StreamrankError
from streamrank.files.records import batched
from streamrank.models import bradley_terry, contests, terms
from streamrank.models.base import model_of
from streamrank.models.observations import PICK, Observations
from streamrank.store.selection import select
from streamrank.store.votes import Votes
from streamrank.tables.rerank import UNSEEN, within_components

# By board and entity.
Labels = Mapping[tuple[str, str], float]
OURS = "streamrank"
_BOARDS_AT_ONCE = 2_000


class Score(msgspec.Struct):
    """One method on one kind of evidence: `clicks`, or `votes` between pairs.

    A margin is half the 95% interval of the difference from streamrank's figure.
    """

    evidence: str
    method: str
    held_out: int
    log_loss: float
    log_loss_margin: float | None
    ndcg: float | None
    ndcg_margin: float | None


class _Samples(NamedTuple):
    """Independent samples of a mean: a row of totals for each method, and their weights."""

    totals: Floats
    weights: Floats


class _Beliefs(NamedTuple):
    """What the earlier votes say. `logit` has one item a side, and the others one an entity."""

    logit: Floats
    strength: Floats
    component: Ints


class _Split:
    """Boards with the same settings. Each holds out its latest votes, and keeps at least one to fit."""

    def __init__(self, boards: Sequence[Votes], holdout: float) -> None:
        self.boards, self.settings = boards, boards[0].settings
        # Only a half-life brings the votes' times along.
        self.all = seen = select(boards, replace(self.settings, half_life_days=1)).observations
        counted = np.flatnonzero(~seen.advisory(self.settings))
        board = seen.board[counted]
        if seen.time is not None:
            counted = counted[np.lexsort((np.nan_to_num(seen.time[counted], nan=-np.inf), board))]
        sizes = np.bincount(board, minlength=len(boards))
        held = np.minimum(np.floor(holdout * sizes + 0.5), sizes - 1)
        self.is_held: Mask = np.zeros(len(seen), bool)
        self.is_held[counted] = spans(0 * sizes, sizes) >= (sizes - held)[board]
        self.earlier, self.later = seen.only(~self.is_held), seen.only(self.is_held)

    def beliefs(self) -> _Beliefs:
        later, settings = self.later, self.settings
        fits, model = bradley_terry.fit(self.earlier, settings), model_of(settings)
        estimates = fits if model is bradley_terry else model.fit(self.earlier, settings)
        strength = np.concatenate([each.strength for each in estimates])
        component = np.concatenate([np.where(fit.comparisons, fit.component, UNSEEN) for fit in fits])

        curves = np.tile(terms.position_curve(settings, int(later.sizes.max())), (len(fits), 1))
        for curve, each in zip(curves, estimates, strict=True):
            if (fitted := each.position_effects) is not None:
                curve[: len(fitted)] = fitted[: len(curve)]
        has_positions = (later.kind == PICK) & ~later.answers_request & (model is bradley_terry)
        at_position = curves[later.per_side(later.board), later.positions] * later.per_side(has_positions)
        logits = strength[later.entity] + at_position
        first = np.array([each.side_bias or 0.0 for each in estimates])[later.board] * terms.has_sides(later)
        if later.features is not None:
            worth = np.array([[each.controls.get(n, 0) for n in settings.control] for each in estimates])
            first += (later.features * worth[later.board]).sum(1)
        logits[later.starts] += first
        return _Beliefs(logits, strength, component)

    def gains(self, labels: Labels) -> Floats:
        grades = [labels.get((votes.board, name), 0) for votes in self.boards for name in votes.names]
        gains: Floats = np.exp2(np.array(grades, float).clip(0)) - 1
        return gains


def evaluate(
    boards: Sequence[BoardState], holdout: float = 0.25, labels: Labels | None = None, depth: int = 5
) -> list[Score]:
    """NDCG needs `labels`, and is taken over the first `depth` places."""
    splits = [split for some in _alike(boards) if len((split := _Split(some, holdout)).later)]
    attention = np.log(_rates(*_by_position([split.earlier for split in splits])))
    found: defaultdict[tuple[str, str], list[_Samples]] = defaultdict(list)
    for split in splits:
        beliefs, gains = split.beliefs(), None if labels is None else split.gains(labels)
        for measure, samples in _on_clicks(split, beliefs, attention, gains, depth):
            found["clicks", measure].append(samples)
        for measure, samples in _on_votes(split, beliefs, gains, depth):
            found["votes", measure].append(samples)
    scores = []
    for evidence, methods in (
        ("clicks", (OURS, "displayed order", "click-through rate")),
        ("votes", (OURS, "even chances", "win rate")),
    ):
        if count := sum(np.count_nonzero(each.weights) for each in found[evidence, "loss"]):
            rows = zip(methods, _means(found[evidence, "loss"]), _means(found[evidence, "ndcg"]), strict=True)
            scores += [Score(evidence, method, int(count), *loss, *ndcg) for method, loss, ndcg in rows]
    if not scores:
        raise StreamrankError(
            f"nothing to predict: no board has a vote or a click in the last {100 * holdout:g}% of its events"
        )
    if labels is not None and all(score.ndcg is None for score in scores):
        raise StreamrankError("no label above 0 names a board and an entity of the held-out votes")
    return scores


def _alike(boards: Sequence[BoardState]) -> Iterator[list[Votes]]:
    alike: defaultdict[tuple[int, int], list[Votes]] = defaultdict(list)
    for board in boards:
        votes = board.evidence.votes
        alike[id(votes.ledger), id(votes.settings)].append(votes)
    for group in alike.values():
        yield from batched(group, _BOARDS_AT_ONCE)


def _on_clicks(
    split: _Split, beliefs: _Beliefs, attention: Floats, gains: Floats | None, depth: int
) -> Iterator[tuple[str, _Samples]]:
    """The loss is that of naming each clicked entity out of its list. NDCG re-orders each held-out list."""
    is_list = (split.later.kind == PICK) & (split.later.sizes > 1)
    if not is_list.any():
        return
    lists, earlier = split.later.only(is_list), split.earlier.only(split.earlier.kind == PICK)
    page, entity = lists.per_side(np.arange(len(lists))), lists.entity
    clicks, shown = _counts(earlier.entity, earlier.outcome > 0, lists.entities)
    rate = _rates(clicks, shown, lists.entity_board)[entity]
    ours = beliefs.logit[split.later.per_side(is_list)]
    logits = np.array([ours, attention.take(lists.positions, mode="clip"), np.log(rate)])
    logits -= np.logaddexp.reduceat(logits, lists.starts, axis=1)[:, page]
    clicked = (lists.outcome > 0) * lists.weight[page]
    yield "loss", _Samples(-np.add.reduceat(logits * clicked, lists.starts, axis=1), sums(page, clicked, 0))
    if gains is not None:
        orders = (
            within_components(beliefs.strength[entity], page << 32 | beliefs.component[entity] - UNSEEN),
            np.arange(len(page)),
            within_components(ratios(clicks, shown)[entity], page),
        )
        yield "ndcg", _ndcg(orders, gains[entity], lists.sizes, lists.board, depth)


def _on_votes(
    split: _Split, beliefs: _Beliefs, gains: Floats | None, depth: int
) -> Iterator[tuple[str, _Samples]]:
    """The loss is that of each pair, with a tie as half a win. NDCG orders all of a board's entities."""
    is_vote = split.later.kind != PICK
    if not is_vote.any():
        return
    votes, earlier = split.later.only(is_vote), split.earlier.only(split.earlier.kind != PICK)
    past = contests.duels(earlier)
    sides, weight = earlier.entity[np.append(past.first, past.second)], earlier.weight[past.observation]
    weight = np.tile(weight * past.weight, 2)
    won = sums(sides, weight * np.append(past.score, 1 - past.score), votes.entities)
    rate = logit((won + 1) / (sums(sides, weight, votes.entities) + 2))

    duels = contests.duels(votes)
    ours = beliefs.logit[split.later.per_side(is_vote)]
    logits = np.array([ours, 0 * ours, rate[votes.entity]])
    gaps, weight = logits[:, duels.first] - logits[:, duels.second], votes.weight[duels.observation]
    losses = (np.logaddexp(0, gaps) - duels.score * gaps) * (weight := weight * duels.weight)
    *totals, weights = (sums(duels.observation, each, len(votes)) for each in (*losses, weight))
    yield "loss", _Samples(np.array(totals), weights)
    if gains is not None:
        board, sizes = votes.entity_board, np.diff(votes.entity_starts)
        orders = (within_components(beliefs.strength, board), None, within_components(rate, board))
        has_votes = np.bincount(votes.board, minlength=votes.boards) > 0
        yield "ndcg", _ndcg(orders, gains * has_votes[board], sizes, np.arange(votes.boards), depth)


def _ndcg(orders: Sequence[Ints | None], gains: Floats, sizes: Ints, board: Ints, depth: int) -> _Samples:
    """Of pages of those sizes, averaged over each board. None stands for all orders alike."""
    page, place = np.arange(len(sizes)).repeat(sizes), spans(0 * sizes, sizes)
    discount = (place < depth) / np.log2(place + 2)
    shuffled = ratios(sums(page, gains, len(sizes)), sizes.astype(float))[page]
    ideal, *found = (
        sums(page, discount * (shuffled if order is None else gains[order]), len(sizes))
        for order in (within_components(gains, page), *orders)
    )
    labelled = sums(board, 1.0 * (ideal > 0), 0)
    means = [ratios(sums(board, ratios(each, ideal), 0), labelled) for each in found]
    return _Samples(np.array(means), 1.0 * (labelled > 0))


def _by_position(parts: Sequence[Observations]) -> tuple[Floats, Floats, Ints]:
    """Clicks and showings at each position, over all boards, as one group."""
    lists = [part.only(part.kind == PICK) for part in parts]
    positions = np.concatenate([np.zeros(0, int), *(each.positions for each in lists)])
    clicked = np.concatenate([np.zeros(0, bool), *(each.outcome > 0 for each in lists)])
    count = int(positions.max(initial=0)) + 1
    return *_counts(positions, clicked, count), np.zeros(count, np.int64)


def _counts(items: Ints, clicked: Mask, count: int) -> tuple[Floats, Floats]:
    return sums(items, 1.0 * clicked, count), 1.0 * np.bincount(items, minlength=count)


def _rates(clicks: Floats, shown: Floats, group: Ints) -> Floats:
    """Each starts with half a click at its group's rate, so that none is 0."""
    usual = (sums(group, clicks, 0) + 1) / (sums(group, shown, 0) + 2)
    rates: Floats = (clicks + 0.5) / (shown + 0.5 / usual[group])
    return rates


def _means(parts: Sequence[_Samples]) -> list[tuple[Any, float | None]]:
    """Each method's mean, and the margin of its difference from the first's."""
    weights = np.concatenate([np.zeros(0), *(part.weights for part in parts)])
    if not (count := np.count_nonzero(weights)):
        return [(None, None)] * 3
    totals = np.concatenate([part.totals for part in parts], axis=1)
    means = totals.sum(1) / weights.sum()
    residuals = totals - totals[0] - np.outer(means - means[0], weights)
    errors = np.sqrt((residuals**2).sum(1) * count / max(count - 1, 1)) / weights.sum()
    margins = (stdtrit(max(count - 1, 1), 0.975) * errors).round(4).tolist()
    return [
        (mean, margin if method and count > 1 else None)
        for method, (mean, margin) in enumerate(zip(means.round(4).tolist(), margins, strict=True))
    ]
