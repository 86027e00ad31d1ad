"""The hash of a board's events. docs/auditing.md defines it, and the two must agree."""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import numpy as np

from streamrank.arrays import Ints, spans
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD
from streamrank.store.columns import HASH, text_hash
from streamrank.store.ledger import BoardRows, Ledger

# Chained in blocks, so that a checkpoint can hold the state and a new vote costs one block at most.
_BLOCK_EVENTS = 4096
_HEAD = np.dtype(
    [("kind", "u1"), ("answer", "u1"), ("size", "<u2"), ("weight", "<f8"), ("judge", HASH), ("tags", HASH)]
)
_DETAILED = kinds.DESCRIPTIONS | kinds.CONTROLS
_MENTION = np.dtype([("name", HASH), ("mark", "<u2")])


def digests(ledger: Ledger, boards: Sequence[str]) -> list[str]:
    """The `*` events are chained apart from each board's own."""
    with ledger.lock:
        *own, last = _chains(ledger, [ledger.boards[board] for board in (*boards, EVERY_BOARD)])
    return [sha256(chain + last).hexdigest() for chain in own]


def catch_up(ledger: Ledger, board: str) -> None:
    """Hashes the board's whole blocks, and lets the fold go on between them."""
    _absorb(ledger, ledger.boards[board])


def _absorb(ledger: Ledger, track: BoardRows) -> None:
    while len(track.rows) - track.hashed[0] >= _BLOCK_EVENTS:
        with ledger.lock:
            done, state = track.hashed
            track.hashed = done + _BLOCK_EVENTS, sha256(state + next(_next_blocks(ledger, [track]))).digest()


def _chains(ledger: Ledger, tracks: Sequence[BoardRows]) -> list[bytes]:
    for track in tracks:
        _absorb(ledger, track)
    blocks = zip(tracks, _next_blocks(ledger, tracks), strict=True)
    return [sha256(track.hashed[1] + block).digest() if block else track.hashed[1] for track, block in blocks]


def _next_blocks(ledger: Ledger, tracks: Sequence[BoardRows]) -> Iterator[bytes]:
    """The block after those hashed, for each track. Small boards are far cheaper taken together."""
    pieces = [track.rows[track.hashed[0] : track.hashed[0] + _BLOCK_EVENTS] for track in tracks]
    rows = np.frombuffer(b"".join(pieces), np.uint32).astype(np.int64)
    counts = np.array([len(piece) for piece in pieces])
    starts, sizes = ledger.extents(rows)
    row_kinds = ledger.kind.take(rows)
    is_click, is_rule = kinds.among(row_kinds, kinds.ACTIONS), kinds.among(row_kinds, _DETAILED)
    is_share, is_conversion = row_kinds == kinds.SHARE, row_kinds == kinds.CONVERSION
    details = [text_hash(ledger.details.get(row, "")) for row in rows[is_rule].tolist()]
    parts = (
        (_heads(ledger, rows, row_kinds, sizes), np.ones(len(rows), int)),
        (_mentions(ledger, tracks, counts, starts, sizes), sizes),
        (ledger.links_of(rows[is_click]), is_click),
        (np.frombuffer(b"".join(details), HASH), is_rule),
        (ledger.share.take(rows[is_share]).astype("<f8"), is_share),
        (
            np.frombuffer(ledger.actions.hashes(), HASH).take(ledger.actions_of(rows[is_conversion])),
            is_conversion,
        ),
    )
    boundaries = np.append(0, counts.cumsum())
    cuts = [
        (items.tobytes(), (np.append(0, items_a_row.cumsum())[boundaries] * items.itemsize).tolist())
        for items, items_a_row in parts
        if len(items)
    ]
    for number in range(len(tracks)):
        yield b"".join([data[ends[number] : ends[number + 1]] for data, ends in cuts])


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
        if len(symbols.numbers) > 1:
            heads[field] = np.frombuffer(symbols.hashes(), HASH).take(column.take(rows))
    return heads


def _mentions(
    ledger: Ledger, tracks: Sequence[BoardRows], counts: Ints, starts: Ints, sizes: Ints
) -> np.ndarray:
    places = spans(starts, sizes)
    members, names = ledger.members.take(places), [track.entities.hashes() for track in tracks]
    if len(names) > 1:
        known = np.array([len(hashes) // HASH.itemsize for hashes in names])
        members = members + (known.cumsum() - known).repeat(counts).repeat(sizes)
    mentions = np.empty(len(places), _MENTION)
    mentions["name"] = np.frombuffer(b"".join(names) if len(names) > 1 else names[0], HASH).take(members)
    mentions["mark"] = ledger.marks.take(places)
    return mentions
