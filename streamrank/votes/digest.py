"""The hash of a board's events. docs/auditing.md defines it, and the two must agree."""

import hashlib

import numpy as np

from streamrank.votes import kinds
from streamrank.votes.arrays import Ints, spans
from streamrank.votes.columns import HASH_BYTES, text_hash
from streamrank.votes.ledger import Ledger, Track

# Chained in blocks, so that a checkpoint can hold the state and a new vote costs one block at most.
_BLOCK_EVENTS = 4096
_HASH = f"V{HASH_BYTES}"
_HEAD = np.dtype(
    [("kind", "u1"), ("answer", "u1"), ("size", "<u2"), ("weight", "<f8"), ("judge", _HASH), ("tags", _HASH)]
)
_MENTION = np.dtype([("name", _HASH), ("mark", "<u2")])


def digest(ledger: Ledger, own: Track, shared: Track) -> str:
    """`shared` holds the `*` events. How they interleave with a board's own changes no ranking."""
    return hashlib.sha256(chain(ledger, own) + chain(ledger, shared)).hexdigest()


def chain(ledger: Ledger, track: Track) -> bytes:
    done, state = track.hashed
    for start in range(done, len(track.rows), _BLOCK_EVENTS):
        rows = np.array(track.rows[start : start + _BLOCK_EVENTS], np.int64)
        state = hashlib.sha256(state + _block(ledger, track, rows)).digest()
        if len(rows) == _BLOCK_EVENTS:
            track.hashed = (start + _BLOCK_EVENTS, state)
    return state


def _block(ledger: Ledger, track: Track, rows: Ints) -> bytes:
    starts, sizes = ledger.extents(rows)
    heads = np.zeros(len(rows), _HEAD)
    heads["kind"] = row_kinds = ledger.kind.take(rows)
    heads["answer"] = ledger.solicited.take(rows)
    heads["size"] = sizes
    heads["weight"] = ledger.weight.take(rows)
    if len(ledger.judges.numbers) > 1:
        heads["judge"] = ledger.judges.hashes(ledger.judge.take(rows))
    if len(ledger.tag_sets.numbers) > 1:
        heads["tags"] = ledger.tag_sets.hashes(ledger.tags.take(rows))
    places = spans(starts, sizes)
    mentions = np.empty(len(places), _MENTION)
    mentions["name"] = track.entities.hashes(ledger.members.take(places))
    mentions["mark"] = ledger.marks.take(places)
    parts = [heads.tobytes(), mentions.tobytes()]
    if ledger.click_rows:
        parts.append(ledger.links_of(rows[row_kinds == kinds.CLICK]).tobytes())
    parts += [text_hash(ledger.details.get(row, "")) for row in rows[row_kinds >= kinds.ENTITY].tolist()]
    return b"".join(parts)
