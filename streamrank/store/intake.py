"""Appends a batch to a ledger, without its repeats, its conflicts, and entities past a board's limit."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streamrank.errors import StreamrankError
from streamrank.messages import events as ev
from streamrank.messages import kinds, limits
from streamrank.store.batch import NO_TIME, EventBatch
from streamrank.store.keys import keys_of
from streamrank.store.ledger import LINK, Ledger
from streamrank.store.symbols import HASH, name_hashes

# Rows are numbered in 32 bits.
_MOST_ROWS = 2**32 - 2
# Starts the reason for rejecting an event that names one entity too many.
FULL_BOARD = "a board holds at most"


def must_compact_first(ledger: Ledger, batch: EventBatch, boards: set[str]) -> bool:
    """Whether entities that have expired could count toward a board's limit."""
    if not ledger.dead_rows or _has_room(ledger, batch, boards):
        return False
    return any(ledger.boards[board].has_gaps for board in boards & ledger.boards.keys())


def append(ledger: Ledger, batch: EventBatch, boards: set[str], causes: dict[int, str]) -> int:
    """Returns how many were repeats. `boards` are the batch's. `causes` gains each reject's, by offset."""
    if ledger.size + len(batch.kinds) > _MOST_ROWS:
        raise StreamrankError(f"a partition holds at most {_MOST_ROWS:,} events that have not expired")
    with ledger.lock:
        if _has_room(ledger, batch, boards):
            return _take(ledger, batch, boards, causes)
        if len(batch.kinds) > 1:
            return sum(append(ledger, each, set(each.boards), causes) for each in batch.halves())
        own = ledger.boards[batch.boards[0]]
        if (
            len(own.entities) + sum(ledger.entities.find(own, name) < 0 for name in batch.names)
            <= limits.ENTITIES_PER_BOARD
        ):
            return _take(ledger, batch, boards, causes)
        ledger.boards.offset[own.number] = batch.offsets[0]
        causes[batch.offsets[0]] = f"{FULL_BOARD} {limits.ENTITIES_PER_BOARD:,} entities"
        return 0


def _has_room(ledger: Ledger, batch: EventBatch, boards: set[str]) -> bool:
    return ledger.has_at_most(limits.ENTITIES_PER_BOARD - len(batch.names), boards)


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
        offsets, number = ledger.boards.offset, ledger.boards[board].number
        offsets[number] = max(offsets[number], offset)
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
    ledger.bound = ledger.bound.extended(_ends(len(ledger.members), batch.sizes))
    ledger.answers_request.frombytes(bytes(len(batch.kinds)))
    for index in batch.requests:
        ledger.answers_request[first + index] = 1
    if len(boards) == 1:
        _attach_to_one(ledger, batch, first, _as_of(batch, appended))
    else:
        _attach(ledger, batch, first)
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


def _ends(start: int, sizes: list[int]) -> Sequence[int]:
    if (size := sizes[0]) and sizes[-1] == size and sizes.count(size) == len(sizes):
        return range(start + size, start + size * len(sizes) + 1, size)
    return [*accumulate(sizes, initial=start)][1:]


def _as_of(batch: EventBatch, appended: Sequence[int]) -> Sequence[int]:
    """Without a log, an event's own time stands in for its append time."""
    if batch.append_times or not (appended or batch.times):
        return appended
    times = zip(appended or batch.times, batch.times or appended, strict=True)
    return [first if first != NO_TIME else own if own != NO_TIME else -NO_TIME for first, own in times]


def _attach(ledger: Ledger, batch: EventBatch, first: int) -> None:
    """Gives the rows to their boards, which number the entities mentioned."""
    owners = ledger.boards.numbers_of(batch.boards)
    ledger.board = ledger.board.extended(owners)
    ledger.members = ledger.members.extended(
        ledger.entities.numbered(owners.repeat(batch.sizes), batch.names)
    )
    np.maximum.at(ledger.boards.offset.view(), owners, np.fromiter(batch.offsets, np.int64))
    ledger.attach(np.arange(first, ledger.size))


def _attach_to_one(ledger: Ledger, batch: EventBatch, first: int, times: Sequence[int]) -> None:
    """As `_attach`, at a tenth of the cost for a single event."""
    boards, count = ledger.boards, len(batch.kinds)
    own = boards[batch.boards[0]]
    ledger.board = ledger.board.extended([own.number] if count == 1 else np.full(count, own.number))
    members = ledger.entities.numbered_on(own, batch.names)
    ledger.members = ledger.members.extended(
        members if batch.codes is None else np.take(members, batch.codes)
    )
    boards.offset[own.number] = batch.offsets[-1]
    own.rows.add(range(first, ledger.size))
    boards.mentions[own.number] += batch.mentions
    if times:
        boards.as_of[own.number] = max(boards.as_of[own.number], max(times))
    for index in batch.details:
        if batch.kinds[index] in kinds.CONTROLS:
            own.add_control(first + index)


def _write_features(ledger: Ledger, batch: EventBatch, first: int) -> None:
    given = batch.features.values()
    ledger.bound_features(first + np.array(list(batch.features)), np.array(list(map(len, given))))
    ledger.feature_name.add(ledger.feature_names.numbered([name for features in given for name in features]))
    ledger.feature_values.add([value for features in given for both in features.values() for value in both])


def _write_actions(ledger: Ledger, batch: EventBatch, first: int) -> None:
    impressions, entities, actions = zip(*batch.actions.values(), strict=True)
    links = np.empty(len(entities), LINK)
    links["impression"] = keys_of(impressions).view(LINK["impression"])
    links["entity"] = np.frombuffer(name_hashes(entities), HASH)
    if any(actions):
        ledger.action.write(len(ledger.click_rows), ledger.actions.numbered(actions))
    ledger.links += links.tobytes()
    ledger.click_rows.add([first + index for index in batch.actions])
