"""The two hashes of a board's events. docs/auditing.md defines them, and this must agree with it.

The digest covers what the events say. The seal adds their ids and times, and all else that a ranking needs.
"""

import struct
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Ints, spans
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD
from streamrank.store.boards import BoardRows
from streamrank.store.controls import AS_LOGGED, Controls, shared_spending_rows
from streamrank.store.keys import KEY_BYTES, NO_KEY
from streamrank.store.ledger import Hashed, Ledger
from streamrank.store.symbols import HASH, text_hash

# Chained in blocks, so that a checkpoint can hold the state and a new vote costs one block at most.
_BLOCK_EVENTS = 4096
_HEAD = np.dtype(
    [("kind", "u1"), ("answer", "u1"), ("size", "<u2"), ("weight", "<f8"), ("judge", HASH), ("tags", HASH)]
)
_DETAILED = kinds.DESCRIPTIONS | kinds.CONTROLS
_WEIGHTED_LISTS = frozenset({kinds.CHOICE, kinds.ORDERING})
_MENTION = np.dtype([("name", HASH), ("mark", "<u2")])
_STAMP = np.dtype([("key", f"V{KEY_BYTES}"), ("appended", "<i8"), ("time", "<i8"), ("features", "u1")])
_FEATURE = np.dtype([("name", HASH), ("a", "<f8"), ("b", "<f8")])
_EVENTS_AT_ONCE = 50_000
_NOTHING_HASHED = (0, bytes(32), bytes(32))

# Items of one kind, and how many each row has.
_Part = tuple[NDArray[Any], NDArray[Any]]


def digests_and_seals(ledger: Ledger, names: Sequence[str]) -> list[tuple[str, str]]:
    """The `*` events are chained apart from each board's own."""
    with ledger.lock:
        boards = [ledger.boards[name] for name in (*names, EVERY_BOARD)]
        for own in boards:
            if len(own.rows) >= _BLOCK_EVENTS:
                _absorb(ledger, own)
        states = [_hashed(ledger, own) for own in boards]
        *chains, (shared, shared_stamps) = (
            (sha256(chain + block).digest() if block else chain, seal + stamps)
            for (_, chain, seal), block, stamps in zip(
                states, *_next_blocks(ledger, boards, states), strict=True
            )
        )
        shared_seal, spending = sha256(shared_stamps).digest(), shared_spending_rows(ledger)
        found = []
        for name, own, (chain, stamps) in zip(names, boards, chains, strict=False):
            digest = sha256(chain + shared).digest()
            if spending:
                stamps += struct.pack(f"<{len(spending)}I", *(bisect_left(own.rows, row) for row in spending))
            if ledger.made_id and (own.control_rows or ledger.shared_controls.by_event):
                stamps += _retracted_made_ids(ledger, name)
            found.append((digest.hex(), sha256(digest + shared_seal + stamps).hexdigest()))
    return found


def _retracted_made_ids(ledger: Ledger, board: str) -> bytes:
    """A stamp leaves out an id that an import made, so the seal must say what a retraction of one hits."""
    own, shared = ledger.boards[board].rows, ledger.boards[EVERY_BOARD].rows

    def place(row: int) -> int:
        at = bisect_left(own, row)
        return at if at < len(own) and own[at] == row else len(own) + bisect_left(shared, row)

    hits = Controls(ledger, board, AS_LOGGED).hits()
    return b"".join(
        sorted(struct.pack("<II", place(by), place(row)) for by, row in hits if ledger.made_id[row])
    )


def all_seals(ledger: Ledger) -> dict[str, str]:
    groups: list[list[str]] = [[]]
    events = 0
    for board in ledger.names():
        groups[-1].append(board)
        if (events := events + len(ledger.boards[board].rows) % _BLOCK_EVENTS + 1) > _EVENTS_AT_ONCE:
            groups.append([])
            events = 0
    return {
        board: seal
        for some in groups
        for board, (_, seal) in zip(some, digests_and_seals(ledger, some), strict=True)
    }


def catch_up(ledger: Ledger, board: str) -> None:
    """Hashes the board's whole blocks, and lets the fold go on between them."""
    _absorb(ledger, ledger.boards[board])


def _hashed(ledger: Ledger, own: BoardRows) -> Hashed:
    return ledger.hashed.get(own.number, _NOTHING_HASHED)


def _absorb(ledger: Ledger, own: BoardRows) -> None:
    while True:
        with ledger.lock:
            done, digest, seal = state = _hashed(ledger, own)
            if len(own.rows) - done < _BLOCK_EVENTS:
                return
            block, stamps = map(next, _next_blocks(ledger, [own], [state]))
            ledger.hashed[own.number] = (
                done + _BLOCK_EVENTS,
                sha256(digest + block).digest(),
                sha256(seal + stamps).digest(),
            )


def _next_blocks(
    ledger: Ledger, boards: Sequence[BoardRows], states: Sequence[Hashed]
) -> tuple[Iterator[bytes], Iterator[bytes]]:
    """The block after those hashed, for each board and each hash. Small boards are far cheaper together."""
    pieces = [own.rows[done : done + _BLOCK_EVENTS] for own, (done, _, _) in zip(boards, states, strict=True)]
    rows = np.frombuffer(b"".join(pieces), np.uint32).astype(np.int64)
    counts, row_kinds = np.array([len(piece) for piece in pieces]), ledger.kind.take(rows)
    boundaries = np.append(0, counts.cumsum())
    return (
        _cut(_digest_parts(ledger, boards, counts, rows, row_kinds), boundaries),
        _cut(_seal_parts(ledger, rows, row_kinds), boundaries),
    )


def _cut(parts: Sequence[_Part], boundaries: Ints) -> Iterator[bytes]:
    """Each board's share of every part, joined."""
    shares = []
    for place, (items, items_a_row) in enumerate(parts):
        if len(items) or not place:
            data, ends = (
                items.tobytes(),
                (np.append(0, items_a_row.cumsum())[boundaries] * items.itemsize).tolist(),
            )
            shares.append(map(data.__getitem__, map(slice, ends, ends[1:])))
    return shares[0] if len(shares) == 1 else map(b"".join, zip(*shares, strict=True))


def _digest_parts(
    ledger: Ledger, boards: Sequence[BoardRows], counts: Ints, rows: Ints, row_kinds: Ints
) -> list[_Part]:
    starts, sizes = ledger.extents(rows)
    is_click, is_detailed = kinds.among(row_kinds, kinds.ACTIONS), kinds.among(row_kinds, _DETAILED)
    is_share, is_conversion = row_kinds == kinds.SHARE, row_kinds == kinds.CONVERSION
    details = [text_hash(ledger.details.get(row, "")) for row in rows[is_detailed].tolist()]
    actions = np.frombuffer(ledger.actions.hashes(), HASH).take(ledger.actions_of(rows[is_conversion]))
    return [
        (_heads(ledger, rows, row_kinds, sizes), np.ones(len(rows), int)),
        (_mentions(ledger, boards, counts, starts, sizes), sizes),
        (ledger.links_of(rows[is_click]), is_click),
        (np.frombuffer(b"".join(details), HASH), is_detailed),
        (ledger.share.take(rows[is_share]).astype("<f8"), is_share),
        (actions, is_conversion),
    ]


def _seal_parts(ledger: Ledger, rows: Ints, row_kinds: Ints) -> list[_Part]:
    stamps, is_list = np.zeros(len(rows), _STAMP), kinds.among(row_kinds, _WEIGHTED_LISTS)
    stamps["key"], stamps["appended"], stamps["time"] = (
        ledger.keys.of_rows(rows),
        ledger.appended.take(rows),
        ledger.time.take(rows),
    )
    if ledger.made_id:
        stamps["key"][(ledger.made_id.take(rows) == 1) & (row_kinds != kinds.IMPRESSION)] = NO_KEY
    parts: list[_Part] = [
        (stamps, np.ones(len(rows), int)),
        (ledger.weight.take(rows[is_list]).astype("<f8"), is_list),
    ]
    if ledger.feature_name:
        starts, sizes = ledger.feature_extents(rows)
        items, stamps["features"] = spans(starts, sizes), sizes
        features = np.empty(len(items), _FEATURE)
        features["name"] = np.frombuffer(ledger.feature_names.hashes(), HASH).take(
            ledger.feature_name.take(items)
        )
        features["a"], features["b"] = (ledger.feature_values.take(2 * items + side) for side in (0, 1))
        order = np.lexsort((features["name"].view("S16"), np.arange(len(rows)).repeat(sizes)))
        parts.append((features[order], sizes))
    return parts


def _heads(ledger: Ledger, rows: Ints, row_kinds: Ints, sizes: Ints) -> np.ndarray:
    heads = np.zeros(len(rows), _HEAD)
    heads["kind"], heads["answer"] = row_kinds, ledger.answers_request.take(rows)
    heads["size"] = sizes
    # Stored logs keep their digests, which never covered the weight of a list.
    heads["weight"] = np.where(kinds.among(row_kinds, kinds.COMPARISONS), ledger.weight.take(rows), 1)
    for field, column, symbols in (
        ("judge", ledger.judge, ledger.judges),
        ("tags", ledger.tags, ledger.tag_sets),
    ):
        if len(symbols) > 1:
            heads[field] = np.frombuffer(symbols.hashes(), HASH).take(column.take(rows))
    return heads


def _mentions(
    ledger: Ledger, boards: Sequence[BoardRows], counts: Ints, starts: Ints, sizes: Ints
) -> np.ndarray:
    places = spans(starts, sizes)
    members, names = ledger.members.take(places), list(map(ledger.entities.hashes, boards))
    if len(names) > 1:
        known = np.array([len(hashes) // HASH.itemsize for hashes in names])
        members = members + (known.cumsum() - known).repeat(counts).repeat(sizes)
    mentions = np.empty(len(places), _MENTION)
    mentions["name"] = np.frombuffer(b"".join(names) if len(names) > 1 else names[0], HASH).take(members)
    mentions["mark"] = ledger.marks.take(places)
    return mentions
