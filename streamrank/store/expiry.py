"""Drops the votes that an `expiry` names. What is left is as if they had never come.

Rows never change, because another thread may be reading them. The survivors are copied instead: those of one
board to the end of the same ledger, and those of every board to a new ledger.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat

import numpy as np
import orjson

from streamrank.arrays import Ints, Mask, by_first_appearance, pieces, spans
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD, judge_hash
from streamrank.store.batch import NO_TIME, EventBatch
from streamrank.store.columns import OptionalColumn
from streamrank.store.controls import shared_spending_rows
from streamrank.store.ledger import BoardRows, Horizon, Ledger, rows_of
from streamrank.store.symbols import Entities, Symbols

_EXPIRING = kinds.VOTES | kinds.ACTIONS


def expire(ledger: Ledger, batch: EventBatch) -> Ledger:
    """The ledger to go on with, ready for the batch, which is one new expiry. Take the lock first."""
    board, said = batch.boards[0], orjson.loads(batch.details[0])
    before, judges = -NO_TIME if said["before"] is None else said["before"], set(said["judge_hashes"] or ())
    scope = ledger.boards if board == EVERY_BOARD else {board: ledger.boards[board]}
    rows = np.sort(rows_of(scope)).astype(np.int64)
    alive, unnamed = _survivors(ledger, rows, before, judges)
    # A judge's name may also linger where an earlier expiry left rows behind.
    if not alive.all() or unnamed.any() or (judges and ledger.dead_rows):
        is_cheap = board != EVERY_BOARD and 2 * (len(ledger.dead_rows) + len(rows)) < ledger.size
        if is_cheap and not judges and max(shared_spending_rows(ledger), default=-1) < rows[0]:
            _copy(ledger, ledger, scope, rows[alive], unnamed[alive])
            ledger.abandon(rows)
        else:
            ledger = _compacted(ledger, dropped=rows[~alive], unnamed=rows[unnamed])
    # A time in the future must not silence the board until then.
    now, earlier = _times(batch)[0], ledger.horizons.get(board, Horizon())
    ledger.horizons[board] = Horizon(
        batch.offsets[0],
        max(earlier.time, min(before, now)),
        {**earlier.judges, **dict.fromkeys(judges, now)},
    )
    return ledger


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


def _times_of(ledger: Ledger, rows: Ints) -> Ints:
    appended = ledger.appended.take(rows)
    return np.where(appended == NO_TIME, ledger.time.take(rows), appended)


def _survivors(ledger: Ledger, rows: Ints, before: int, judges: set[str]) -> tuple[Mask, Mask]:
    """Which rows stay, and which lose their judge: the settings that someone made outlast their name."""
    row_kinds = ledger.kind.take(rows)
    is_vote, theirs = kinds.among(row_kinds, _EXPIRING), np.zeros(len(rows), bool)
    dropped = is_vote & (_times_of(ledger, rows) < before)
    if judges:
        numbers = ledger.judges.with_hashes([bytes.fromhex(judge) for judge in judges])
        # Zeros are the hash of no judge, and name nobody.
        theirs = np.isin(ledger.judge.take(rows), numbers[numbers > 0])
        clicks = np.flatnonzero(kinds.among(row_kinds, kinds.ACTIONS))
        their_lists = rows[theirs & (row_kinds == kinds.IMPRESSION)]
        dropped[clicks[np.isin(ledger.targets_of(rows[clicks])[0], their_lists)]] = True
        dropped |= is_vote & theirs
        for place in np.flatnonzero(row_kinds == kinds.RETRACTION).tolist():
            named = orjson.loads(ledger.details[int(rows[place])])["of_judge"]
            dropped[place] = named is not None and judge_hash(named) in judges
    return ~dropped, theirs


def _compacted(ledger: Ledger, dropped: Ints, unnamed: Ints) -> Ledger:
    stays = np.ones(ledger.size, bool)
    stays[dropped] = stays[np.frombuffer(ledger.dead_rows, np.uint32)] = False
    rows, new = np.flatnonzero(stays), Ledger(keeps_offsets=ledger.keeps_offsets)
    new.horizons = dict(ledger.horizons)
    _copy(ledger, new, ledger.boards, rows, np.isin(rows, unnamed))
    return new


def _copy(source: Ledger, target: Ledger, boards: dict[str, BoardRows], rows: Ints, unnamed: Mask) -> None:
    """Appends these rows of these boards, in order, and gives the target a new `BoardRows` for each board."""
    old_rows = rows_of(boards)
    owner_of_old = np.arange(len(boards), dtype=np.int32).repeat([len(own.rows) for own in boards.values()])
    order = old_rows.argsort(kind="stable")
    owner = owner_of_old[order[old_rows.searchsorted(rows.astype(np.uint32), sorter=order)]]
    del old_rows, owner_of_old, order
    rows, first = rows.astype(np.int64), target.size
    entities = _copy_mentions(source, target, list(boards.values()), rows, owner)
    _copy_columns(source, target, rows, unnamed)

    row_kinds, times = source.kind.take(rows), _times_of(source, rows)
    as_of = np.full(len(boards), -NO_TIME)
    np.maximum.at(as_of, owner, np.where(times == NO_TIME, -NO_TIME, times))
    is_renamed = np.bincount(owner[unnamed], minlength=len(boards)).tolist()
    mentions = np.bincount(owner, source.extents(rows)[1], len(boards)).astype(np.int64).tolist()
    is_control = kinds.among(row_kinds, kinds.CONTROLS)
    new_rows = _by_board(np.arange(first, target.size), owner, len(boards))
    controls = _by_board(np.flatnonzero(is_control) + first, owner[is_control], len(boards))
    for number, ((name, old), own_rows, own_controls) in enumerate(
        zip(boards.items(), new_rows, controls, strict=True)
    ):
        own = BoardRows()
        own.rows.frombytes(own_rows)
        own.control_rows = array("I", own_controls)
        own.entities, own.offset, own.as_of = entities[number], old.offset, int(as_of[number])
        own.mentions = mentions[number]
        if len(own.rows) == len(old.rows) and not is_renamed[number]:
            own.hashed = old.hashed
        if own.rows:
            target.boards[name] = own
        else:
            target.boards.pop(name, None)


def _by_board(values: Ints, owner: Ints, boards: int) -> Iterator[bytes]:
    data = values[owner.argsort(kind="stable")].astype(np.uint32).tobytes()
    ends = (4 * np.bincount(owner, minlength=boards).cumsum()).tolist()
    return (data[start:end] for start, end in pairwise([0, *ends]))


def _copy_mentions(
    source: Ledger, target: Ledger, boards: list[BoardRows], rows: Ints, owner: Ints
) -> list[Entities]:
    """Each board numbers its entities again, by first mention. Gives the new numberings."""
    counts = np.array([len(own.entities) for own in boards], np.int64)
    # Every entity of every board has a place of its own.
    bases, (starts, sizes) = counts.cumsum() - counts, source.extents(rows)
    ends = sizes.cumsum()
    parts = pieces(len(rows), int(sizes.sum()))

    def mentioned(part: slice) -> tuple[Ints, Ints]:
        places = spans(starts[part], sizes[part])
        return places, source.members.take(places) + bases[owner[part]].repeat(sizes[part])

    first_mention = np.full(int(counts.sum()), NO_TIME)
    for part in parts:
        _, entities = mentioned(part)
        np.minimum.at(first_mention, entities, ends[part][0] - sizes[part][0] + np.arange(len(entities)))
    board_of, kept = np.arange(len(boards)).repeat(counts), np.flatnonzero(first_mention < NO_TIME)
    kept = kept[np.lexsort((first_mention[kept], board_of[kept]))]
    new_counts = np.bincount(board_of[kept], minlength=len(boards))
    new_bases, new_number = new_counts.cumsum() - new_counts, np.zeros(len(board_of), np.int64)
    new_number[kept] = np.arange(len(kept)) - new_bases.repeat(new_counts)

    target.bound.add_array(len(target.members) + ends)
    for part in parts:
        places, entities = mentioned(part)
        _write(target.marks, len(target.members), source.marks.take(places))
        target.add_members(new_number[entities])
    old_numbers = kept - bases.repeat(new_counts)
    return [
        Entities(list(map(own.entities.texts.__getitem__, old_numbers[start : start + count].tolist())))
        for own, start, count in zip(boards, new_bases.tolist(), new_counts.tolist(), strict=True)
    ]


def _copy_columns(source: Ledger, target: Ledger, rows: Ints, unnamed: Mask) -> None:
    def renumbered(numbers: Ints, old: Symbols, new: Symbols) -> Ints:
        """A new ledger keeps only the texts still in use. The empty text stays number 0."""
        if source is target:
            return numbers
        used, places = by_first_appearance(np.append(0, numbers))
        new.extend(map(old.__getitem__, used.tolist()))
        return places[1:]

    first, row_kinds = target.size, source.kind.take(rows)
    is_click = kinds.among(row_kinds, kinds.ACTIONS)
    links, actions = source.links_of(rows[is_click]), source.actions_of(rows[is_click])
    target.size += len(rows)
    target.keys.take_over(source.keys, rows, first)
    target.kind.add_array(row_kinds)
    target.answers_request.add_array(source.answers_request.take(rows))
    for new, old in zip(target.plain_columns(), source.plain_columns(), strict=True):
        _write(new, first, old.take(rows))
    _write(
        target.judge,
        first,
        renumbered(np.where(unnamed, 0, source.judge.take(rows)), source.judges, target.judges),
    )
    _write(target.tags, first, renumbered(source.tags.take(rows), source.tag_sets, target.tag_sets))

    _write(target.action, len(target.click_rows), renumbered(actions, source.actions, target.actions))
    target.links += links.tobytes()
    target.click_rows.add_array(np.flatnonzero(is_click) + first)

    starts, sizes = source.feature_extents(rows)
    names = source.feature_name.take(spans(starts, sizes))
    target.feature_values.add_array(source.feature_values.take(spans(2 * starts, 2 * sizes)))
    target.feature_name.add_array(renumbered(names, source.feature_names, target.feature_names))
    target.feature_rows.add_array((np.arange(len(rows)) + first).repeat(sizes))

    for place in np.flatnonzero(~kinds.among(row_kinds, _EXPIRING)).tolist():
        if (said := source.details.get(int(rows[place]))) is not None:
            target.details[first + place] = said


def _write(column: OptionalColumn, start: int, values: Ints) -> None:
    """Without the tail of defaults, which takes no space."""
    given = np.flatnonzero(values != column.default)
    column.load(start, values[: given[-1] + 1 if len(given) else 0].astype(column.typecode).tobytes())
