"""The votes of boards as observations, with each click joined to its impression."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Floats, Ints, constant, pieces, spans, starts_of
from streamrank.messages import kinds
from streamrank.messages.settings import ACTION_WEIGHTS, Settings
from streamrank.models.interruption import Interrupted
from streamrank.models.observations import COMPARISON, ORDERING, PICK, Observations
from streamrank.store.batch import NO_TIME
from streamrank.store.ledger import Ledger
from streamrank.store.tags import labels
from streamrank.store.votes import Votes

_OBSERVED = kinds.VOTES - {kinds.SKIP}
_KIND, _SHARE = np.full(256, COMPARISON, np.int8), np.zeros(256)
_KIND[list(kinds.PICKS)], _KIND[kinds.ORDERING] = PICK, ORDERING
_SHARE[[kinds.A_WON, kinds.TIE]] = 1.0, 0.5
_NEUTRAL = labels(["true", "yes", "1"])


class Selection(NamedTuple):
    observations: Observations
    # For each board, the clicks whose impression is missing or did not show their entity.
    unjoined_clicks: Ints


def select(boards: Sequence[Votes], settings: Settings, start: int = 0) -> Selection:
    """From the `start`-th event of each board. They are all of one ledger."""
    packed = [votes.packed_rows(start) for votes in boards]
    rows = np.frombuffer(b"".join(packed), np.uint32).astype(np.int64)
    board = (
        np.arange(len(boards)).repeat(list(map(len, packed))) if len(boards) > 1 else constant(0, len(rows))
    )
    return observe(boards, settings, rows, board)


def observe(boards: Sequence[Votes], settings: Settings, rows: Ints, board: Ints) -> Selection:
    """`rows` are in order, board after board."""
    ledger = boards[0].ledger
    row_kinds = ledger.read(ledger.kind, rows)
    clicks, click_board = rows[:0], board[:0]
    if not all(votes.kinds_seen <= _OBSERVED for votes in boards):
        is_click, is_observed = kinds.among(row_kinds, kinds.ACTIONS), kinds.among(row_kinds, _OBSERVED)
        clicks, click_board = rows[is_click], board[is_click]
        rows, board, row_kinds = rows[is_observed], board[is_observed], row_kinds[is_observed]
    kind = _KIND.take(row_kinds)
    entity_starts = np.array([0, *(len(votes.names) for votes in boards)]).cumsum()
    sizes, entity, outcome = (_pairs if (kind == COMPARISON).all() else _sides)(ledger, rows, row_kinds)
    numbers, number_starts = _numbering(boards, entity_starts)
    if len(boards) > 1:
        entity += number_starts[board].repeat(sizes)
    if numbers is not None:
        entity = numbers.take(entity)
    weight = ledger.read(ledger.weight, rows) if ledger.weight else constant(1.0, len(rows))
    answers, count = ledger.read(ledger.answers_request, rows).view(bool), constant(1.0, len(rows))
    observations = Observations(
        *(entity_starts, board, kind, count, weight, answers, sizes, entity, outcome),
        **_traits(ledger, rows, settings),
        anchors=_anchors(boards, entity_starts, settings),
    )
    unjoined = np.bincount(click_board, minlength=len(boards))
    if len(clicks) and len(rows):
        impression = np.where(row_kinds == kinds.IMPRESSION, board << 32 | rows, -1)
        joined = _join(boards, observations, settings, board << 32 | rows, impression, clicks, click_board)
        unjoined -= np.bincount(click_board[joined], minlength=len(boards))
    # An expiry frees the ids of its impressions, so their clicks may have missed them just now.
    if ledger.dead_rows and any(votes.has_lost_clicks for votes in boards):
        raise Interrupted
    return Selection(observations, unjoined)


def _sides(ledger: Ledger, rows: Ints, row_kinds: Ints) -> tuple[Ints, Ints, Floats]:
    """How many sides each row has; and the entity and outcome of each side."""
    with ledger.lock:
        firsts, sizes = ledger.extents(rows)
    starts, entity, outcome = starts_of(sizes), np.empty(sizes.sum(), np.int64), np.empty(sizes.sum())
    for piece in pieces(len(rows), len(entity)):
        mentions = spans(firsts[piece], sizes[piece])
        sides = slice(starts[piece.start], starts[piece.start] + len(mentions))
        entity[sides], outcome[sides] = (
            ledger.read(ledger.members, mentions),
            ledger.read(ledger.marks, mentions),
        )
        compared = np.flatnonzero(_KIND.take(row_kinds[piece]) == COMPARISON) + piece.start
        share, first = _shares(ledger, rows.take(compared), row_kinds.take(compared)), starts.take(compared)
        outcome[first], outcome[first + 1] = share, 1 - share
    return sizes, entity, outcome


def _pairs(ledger: Ledger, rows: Ints, row_kinds: Ints) -> tuple[Ints, Ints, Floats]:
    """`_sides` of comparisons alone, in a third of the time."""
    entity, outcome = np.empty((len(rows), 2), np.int64), np.empty((len(rows), 2))
    for piece in pieces(len(rows), entity.size):
        first = ledger.read(ledger.bound, rows[piece]).astype(np.int64)
        entity[piece, 0], entity[piece, 1] = (ledger.read(ledger.members, first + side) for side in (0, 1))
        outcome[piece, 0] = share = _shares(ledger, rows[piece], row_kinds[piece])
        outcome[piece, 1] = 1 - share
    return constant(2, len(rows)), entity.ravel(), outcome.ravel()


def _shares(ledger: Ledger, rows: Ints, row_kinds: Ints) -> Floats:
    shares: Floats = _SHARE.take(row_kinds)
    return shares + ledger.read(ledger.share, rows) if ledger.share else shares


def _numbering(boards: Sequence[Votes], entity_starts: Ints) -> tuple[Ints | None, Ints]:
    """A table from the boards' own entity numbers to ours, if they differ; and each board's start in it."""
    if all(votes.renumbering is None for votes in boards):
        return None, entity_starts
    tables = [
        np.arange(len(votes.names)) if votes.renumbering is None else votes.renumbering for votes in boards
    ]
    sizes = np.array(list(map(len, tables)))
    return np.concatenate(tables) + entity_starts[:-1].repeat(sizes), starts_of(sizes)


def _traits(ledger: Ledger, rows: Ints, settings: Settings) -> dict[str, Any]:
    traits: dict[str, NDArray[Any]] = {}
    with ledger.lock:
        if len(ledger.judges) > 1:
            traits["judge"] = np.frombuffer(ledger.judges.hashes(), "<i8").take(2 * ledger.judge.take(rows))
        if len(ledger.tag_sets) > 1:
            traits["task"], traits["pool"] = ledger.tasks_of(rows, settings), ledger.pools_of(rows, settings)
            if settings.side_bias:
                said = ledger.tag_index.values("neutral", ledger.tags.take(rows), any_case=True)
                traits["neutral"] = np.isin(said, _NEUTRAL)
        if settings.control:
            traits["features"] = ledger.differences(rows, settings.control)
        traits = {name: column for name, column in traits.items() if column.any()}
        if settings.half_life_days:
            times = ledger.times_of(rows)
            traits["time"] = np.where(times == NO_TIME, np.nan, times)
    return traits


def _anchors(boards: Sequence[Votes], entity_starts: Ints, settings: Settings) -> NDArray[np.bool_] | None:
    if not settings.anchor:
        return None
    anchors = np.zeros(entity_starts[-1], bool)
    for votes, start in zip(boards, entity_starts.tolist(), strict=False):
        anchors[[start + number for number in map(votes.number_of, settings.anchor) if number >= 0]] = True
    return anchors


def _join(
    boards: Sequence[Votes],
    observations: Observations,
    settings: Settings,
    keys: Ints,
    impression: Ints,
    clicks: Ints,
    board: Ints,
) -> Ints:
    """Marks what each click picked with its worth, and says which of the clicks found their entity."""
    ledger = boards[0].ledger
    with ledger.lock:
        targets, wanted = ledger.targets_of(clicks)
        worth = _worth(ledger, clicks, settings)
        # Entities are matched by the first 64 bits of their hashes, which is ample within one list.
        known = np.frombuffer(b"".join(map(_hashes, boards)), np.uint64)[::2].copy()
    sought = board << 32 | targets.clip(0)
    listed = keys.searchsorted(sought).clip(max=len(keys) - 1)
    found = np.flatnonzero((impression[listed] == sought) & (targets >= 0))
    starts, sizes, joined = observations.starts[listed[found]], observations.sizes[listed[found]], [found[:0]]
    for piece in pieces(len(found), int(sizes.sum())):
        sides, click = spans(starts[piece], sizes[piece]), found[piece].repeat(sizes[piece])
        hits = np.flatnonzero(known.take(observations.entity.take(sides)) == wanted.take(click))
        np.maximum.at(observations.outcome, sides[hits], worth[click[hits]])
        joined.append(click[hits])
    return np.concatenate(joined)


def _hashes(votes: Votes) -> bytes | bytearray:
    hashes = votes.ledger.entities.hashes(votes.own)
    if (numbers := votes.renumbering) is None:
        return hashes[: 16 * len(votes.names)]
    ours = np.flatnonzero(numbers >= 0)
    return np.frombuffer(hashes, "V16").take(ours[numbers[ours].argsort()]).tobytes()


def _worth(ledger: Ledger, clicks: Ints, settings: Settings) -> Floats:
    """A conversion implies a click, so it is worth at least that."""
    weights = ACTION_WEIGHTS | settings.action_weights
    worth, actions = np.full(len(clicks), weights["click"]), ledger.actions_of(clicks)
    for action, weight in weights.items():
        if (number := ledger.actions.find(action)) > 0 and weight > weights["click"]:
            worth[actions == number] = weight
    return worth
