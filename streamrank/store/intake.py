"""Appends a batch to a ledger, without its repeats, its conflicts, and entities past a board's limit."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat
from operator import getitem
from typing import Any

import numpy as np

from streamrank.errors import StreamrankError
from streamrank.messages import events as ev
from streamrank.messages import kinds, limits
from streamrank.store.batch import NO_TIME, EventBatch
from streamrank.store.keys import keys_of
from streamrank.store.ledger import LINK, Ledger
from streamrank.store.symbols import HASH, text_hash

_MOST_HASHES = 2**16
# Rows are numbered in 32 bits.
_MOST_ROWS = 2**32 - 2
# Starts the reason for rejecting an event that names one entity too many.
FULL_BOARD = "a board holds at most"


class _Hashes(dict[str, bytes]):
    """Of the names clicked lately. Three times as quick as `lru_cache` once they outgrow the processor's."""

    def __missing__(self, name: str) -> bytes:
        if len(self) >= _MOST_HASHES:
            self.clear()
        self[name] = found = text_hash(name)
        return found


_CLICKED = _Hashes()


def append(ledger: Ledger, batch: EventBatch, boards: set[str], causes: dict[int, str]) -> int:
    """Returns how many were repeats. `boards` are the batch's. `causes` gains each reject's, by offset."""
    if ledger.size + len(batch.kinds) > _MOST_ROWS:
        raise StreamrankError(f"a partition holds at most {_MOST_ROWS:,} events that have not expired")
    with ledger.lock:
        if ledger.has_at_most(limits.ENTITIES_PER_BOARD - len(batch.names), boards):
            return _take(ledger, batch, boards, causes)
        if len(batch.kinds) > 1:
            return sum(append(ledger, each, set(each.boards), causes) for each in batch.halves())
        own = ledger.boards[batch.boards[0]]
        if (
            len(own.entities) + sum(own.entities.find(name) < 0 for name in batch.names)
            <= limits.ENTITIES_PER_BOARD
        ):
            return _take(ledger, batch, boards, causes)
        own.offset = batch.offsets[0]
        causes[own.offset] = f"{FULL_BOARD} {limits.ENTITIES_PER_BOARD:,} entities"
        return 0


def _take(ledger: Ledger, batch: EventBatch, boards: set[str], causes: dict[int, str]) -> int:
    if sought := ledger.shared_controls.by_event:
        for board, event_id in map(ev.split_identity, filter(None, batch.identities)):
            if event_id in sought:
                ledger.boards[board].found_ids = None
    known = ledger.keys.add(batch.identities, ledger.size)
    if not known:
        _write(ledger, batch, boards)
        return 0
    if fresh := [index for index in range(len(batch.kinds)) if index not in known]:
        _write(ledger, batch.only(fresh), boards)
    # Stored apart, a record with a known id can be compared with the first, row against row.
    again, repeats = Ledger(), 0
    _write(again, batch.only(list(known)), boards)
    for place, (index, row) in enumerate(known.items()):
        board, offset = batch.boards[index], batch.offsets[index]
        ledger.boards[board].offset = max(ledger.boards[board].offset, offset)
        if again.content(board, place) == ledger.content(board, row):
            repeats += 1
        else:
            causes[offset] = _conflict(batch, index)
    return repeats


def _conflict(batch: EventBatch, index: int) -> str:
    if event_id := ev.split_identity(batch.identities[index] or "")[1]:
        return f"id {event_id!r} was already used on this board, with other content"
    if index in batch.actions:
        return "this click or conversion was already counted, with other content"
    return "this judge already gave another answer to this request"


def _write(ledger: Ledger, batch: EventBatch, boards: set[str]) -> None:
    if not batch.kinds:
        return
    first = ledger.size
    ledger.size += len(batch.kinds)
    if appended := batch.appended():
        ledger.appended.write(first, appended)
    if ledger.keeps_offsets:
        ledger.offset.write(first, batch.offsets)
    if any(batch.made_ids):
        ledger.made_id.write(first, batch.made_ids)
    if batch.times:
        ledger.time.write(first, batch.times)
    if batch.marks:
        marks = np.zeros(batch.mentions, np.uint16)
        marks[list(batch.marks)] = list(batch.marks.values())
        ledger.marks.load(len(ledger.members), marks.tobytes())
    ledger.kind.add(batch.kinds)
    ledger.bound.add(_bounds(ledger.bound.pop(), batch.sizes))
    ledger.answers_request.frombytes(bytes(len(batch.kinds)))
    for index in batch.requests:
        ledger.answers_request[first + index] = 1
    _attach(ledger, batch, len(boards) == 1, range(first, ledger.size), _as_of(batch, appended))
    if batch.judges:
        ledger.judge.write(first, ledger.judges.numbered(batch.judges))
    if batch.tags:
        ledger.tags.write(first, ledger.tag_sets.numbered(batch.tags))
    if batch.weights:
        ledger.weight.write(first, batch.weights)
    if batch.shares:
        ledger.share.write(first, [batch.shares.get(index, 0.0) for index in range(len(batch.kinds))])
    if batch.features:
        _write_features(ledger, batch, first)
    if batch.actions:
        _write_actions(ledger, batch, first)
    for index, detail in batch.details.items():
        ledger.details[first + index] = detail
        if batch.kinds[index] in kinds.CONTROLS:
            ledger.boards[batch.boards[index]].control_rows.append(first + index)


def _bounds(start: int, sizes: list[int]) -> Sequence[int]:
    if (size := sizes[0]) and sizes[-1] == size and sizes.count(size) == len(sizes):
        return range(start, start + size * len(sizes) + 1, size)
    return [*accumulate(sizes, initial=start)]


def _as_of(batch: EventBatch, appended: Sequence[int]) -> Sequence[int]:
    """Without a log, an event's own time stands in for its append time."""
    if batch.append_times or not (appended or batch.times):
        return appended
    times = zip(appended or batch.times, batch.times or appended, strict=True)
    return [first if first != NO_TIME else own if own != NO_TIME else -NO_TIME for first, own in times]


def _attach(ledger: Ledger, batch: EventBatch, is_one_board: bool, rows: range, as_of: Sequence[int]) -> None:
    """Gives the rows to their boards, which number the entities mentioned."""
    boards = ledger.boards
    if is_one_board:
        own = boards[batch.boards[0]]
        own.rows.add(rows)
        own.offset = batch.offsets[-1]
        own.mentions += batch.mentions
        if as_of:
            own.as_of = max(own.as_of, max(as_of))
        members = own.entities.numbered_in_bulk(batch.names)
        return ledger.add_members(members if batch.codes is None else np.take(members, batch.codes))
    tables = []
    for board, row, offset, size, time in zip(
        batch.boards, rows, batch.offsets, batch.sizes, as_of or repeat(-NO_TIME), strict=False
    ):
        own = boards[board]
        own.rows.append(row)
        own.offset = offset
        own.mentions += size
        if time > own.as_of:
            own.as_of = time
        tables.append(own.entities.table)
    names = batch.names
    if None not in tables:
        each_mention: Iterator[Any] = chain.from_iterable(map(repeat, tables, batch.sizes))
        return ledger.add_members(list(map(getitem, each_mention, names)))
    numbers: list[int] = []
    for board, table, end, size in zip(
        batch.boards, tables, accumulate(batch.sizes), batch.sizes, strict=True
    ):
        some = names[end - size : end]
        numbers += boards[board].entities.numbered(some) if table is None else map(table.__getitem__, some)
    return ledger.add_members(numbers)


def _write_features(ledger: Ledger, batch: EventBatch, first: int) -> None:
    given = batch.features.values()
    ledger.feature_rows.add([first + index for index, features in batch.features.items() for _ in features])
    ledger.feature_name.add(ledger.feature_names.numbered([name for features in given for name in features]))
    ledger.feature_values.add([value for features in given for both in features.values() for value in both])


def _write_actions(ledger: Ledger, batch: EventBatch, first: int) -> None:
    impressions, entities, actions = zip(*batch.actions.values(), strict=True)
    links = np.empty(len(entities), LINK)
    links["impression"] = keys_of(impressions).view(LINK["impression"])
    links["entity"] = np.frombuffer(b"".join(map(_CLICKED.__getitem__, entities)), HASH)
    if any(actions):
        ledger.action.write(len(ledger.click_rows), ledger.actions.numbered(actions))
    ledger.links += links.tobytes()
    ledger.click_rows.add([first + index for index in batch.actions])
