"""Drops the votes that an `expiry` names. What is left counts as if they had never come.

Their rows only leave their boards, which is quick. `compaction.py` frees the memory afterwards.
"""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
import orjson

from streamrank.arrays import Ints, Mask, pieces
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD, judge_hash
from streamrank.store.batch import NO_TIME, EventBatch
from streamrank.store.boards import rows_of
from streamrank.store.ledger import Horizon, Ledger

_EXPIRING = kinds.VOTES | kinds.ACTIONS


def expire(ledger: Ledger, batch: EventBatch) -> None:
    """Readies the ledger for the batch, which is one new expiry. Take the lock first."""
    board, said = batch.boards[0], orjson.loads(batch.details[0])
    before, judges = -NO_TIME if said["before"] is None else said["before"], set(said["judge_hashes"] or ())
    rows = rows_of(ledger.boards.values() if board == EVERY_BOARD else [ledger.boards[board]])
    numbers = ledger.judges.with_hashes([bytes.fromhex(judge) for judge in judges]) if judges else rows[:0]
    dropped, theirs = np.zeros((2, len(rows)), bool)
    for piece in pieces(len(rows)):
        # Zeros are the hash of no judge, and name nobody.
        dropped[piece], theirs[piece] = _named(ledger, rows[piece], before, judges, numbers[numbers > 0])
    ledger.drop(rows[dropped])
    if len(unnamed := rows[theirs & ~dropped]):
        ledger.unname(unnamed)
    # A judge's name may also linger where an earlier expiry left rows behind.
    if ledger.dead_rows and (judges or board == EVERY_BOARD or 2 * len(ledger.dead_rows) > ledger.size):
        ledger.needs_compaction = True
    # A time in the future must not silence the board until then.
    now, earlier = _times(batch)[0], ledger.horizons.get(board, Horizon())
    ledger.horizons[board] = Horizon(
        batch.offsets[0],
        max(earlier.time, min(before, now)),
        {**earlier.judges, **dict.fromkeys(judges, now)},
    )


def too_late(ledger: Ledger, batch: EventBatch) -> list[int]:
    """The votes that had expired before they came, as one from an export or a forwarded copy may have."""
    times, shared = _times(batch), ledger.horizons.get(EVERY_BOARD, Horizon())
    horizons = {board: ledger.horizons[board] for board in ledger.horizons.keys() & batch.boards}
    if not times or min(times) >= max(horizon.latest for horizon in (shared, *horizons.values())):
        return []
    votes = enumerate(zip(batch.boards, batch.kinds, times, batch.judges or repeat(""), strict=False))
    return [
        index
        for index, (board, kind, time, judge) in votes
        if kind in _EXPIRING
        and (shared.covers(time, judge) or horizons.get(board, shared).covers(time, judge))
    ]


def _times(batch: EventBatch) -> Sequence[int]:
    """Without a log, an event's own time stands in for its append time."""
    appended, own = batch.appended(), batch.times or [NO_TIME] * len(batch.kinds)
    if batch.append_times:
        return appended
    return [time if first == NO_TIME else first for first, time in zip(appended or own, own, strict=True)]


def _named(ledger: Ledger, rows: Ints, before: int, judges: set[str], numbers: Ints) -> tuple[Mask, Mask]:
    """Which rows go, and which have one of those judges: the settings that someone made stay."""
    row_kinds = ledger.kind.take(rows)
    is_vote, theirs = kinds.among(row_kinds, _EXPIRING), np.zeros(len(rows), bool)
    dropped = is_vote & (ledger.append_times(rows) < before)
    if judges:
        theirs = np.isin(ledger.judge.take(rows), numbers)
        clicks = np.flatnonzero(kinds.among(row_kinds, kinds.ACTIONS))
        lists = ledger.targets_of(rows[clicks])[0]
        is_list = (lists >= 0) & (ledger.kind.take(lists) == kinds.IMPRESSION)
        dropped[clicks[is_list & np.isin(ledger.judge.take(lists), numbers)]] = True
        dropped |= is_vote & theirs
        for place in np.flatnonzero(row_kinds == kinds.RETRACTION).tolist():
            named = orjson.loads(ledger.details[int(rows[place])])["of_judge"]
            dropped[place] = named is not None and judge_hash(named) in judges
    return dropped, theirs
