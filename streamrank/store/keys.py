"""Finds a row from a 96-bit key, such as the hash of an event's identity, in about 20 bytes a row."""

import struct
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from streamrank.arrays import Ints, Mask, pieces

KEY_BYTES = 12
NO_KEY = bytes(KEY_BYTES)
KEY = np.dtype([("head", "<u8"), ("tail", "<u4")])
_head_of = struct.Struct("<Q").unpack_from
_VECTORISE_FROM = 100
# The last few keys of a batch are quicker one by one.
_STRAGGLERS = 8
_MAX_LOAD = 0.6
# Differs by process, as Python's own hashes do, so that ids cannot be picked to crowd the table.
# It decides where a key lies, never whether it is found.
_SCATTER = hash(__name__) % 2**64 | 1


def key_of(identity: str) -> bytes:
    return xxh3_128_digest(identity.encode())[:KEY_BYTES]


def keys_of(identities: Iterable[str]) -> NDArray[np.void]:
    digests = b"".join(map(xxh3_128_digest, map(str.encode, identities)))
    return np.frombuffer(digests, np.uint32).reshape(-1, 4)[:, :3].copy().view(KEY).ravel()


class KeyIndex:
    """Each row's key, and an open-addressed table that holds row + 1, or 0 in a free slot."""

    def __init__(self) -> None:
        self._keys = bytearray()
        self.count = 0
        self._slots = np.zeros(0, np.uint32)
        self.reserve(0)

    def add(self, identities: Sequence[str | None], first_row: int) -> dict[int, int]:
        """For each identity already known, its index and row. The others take the rows from `first_row`."""
        if not any(identities):
            return {}
        if len(identities) >= _VECTORISE_FROM:
            keys = keys_of(filter(None, identities))
            if len(keys) < len(identities):
                keys, given = np.zeros(len(identities), KEY), keys
                keys[np.flatnonzero(list(map(bool, identities)))] = given
            rows, is_new = self.add_keys(keys, first_row)
            return dict(zip(np.flatnonzero(~is_new).tolist(), rows[~is_new].tolist(), strict=True))
        self.reserve(len(identities))
        known: dict[int, int] = {}
        row = first_row
        for index, identity in enumerate(identities):
            if identity:
                slot = self._slot_of(key := key_of(identity))
                if occupant := self._view[slot]:
                    known[index] = occupant - 1
                    continue
                self._store(row, key)
                self._view[slot] = row + 1
                self.count += 1
            row += 1
        return known

    def add_keys(self, keys: NDArray[np.void], first_row: int) -> tuple[Ints, Mask]:
        """The row of each, and whether it is new. Zeros are no key, and always take a new row."""
        keys, rows, is_new = (
            keys.view(KEY),
            np.arange(first_row, first_row + len(keys)),
            np.ones(len(keys), bool),
        )
        if not len(keyed := np.flatnonzero(keys["head"] | keys["tail"])):
            return rows, is_new
        self.reserve(len(keyed))
        # Every key is given a row at first, so that repeats among them meet in the table.
        self._store(first_row, keys.tobytes())
        claims = rows.take(keyed) + 1
        slots = self._probe(keys if len(keyed) == len(keys) else keys.take(keyed), claims)
        is_new[keyed] = has_won = self._slots.take(slots) == claims
        self.count += int(np.count_nonzero(has_won))
        if not has_won.all():
            rows = first_row + is_new.cumsum() - 1
            self._slots[slots[has_won]] = rows[keyed[has_won]] + 1
            self._keys[first_row * KEY_BYTES :] = keys[is_new].tobytes()
            rows[keyed] = self._slots.take(slots) - 1
        return rows, is_new

    def find(self, key: bytes) -> int | None:
        self.reserve(0)
        occupant: int = self._view[self._slot_of(key)]
        return occupant - 1 if occupant else None

    def find_all(self, keys: NDArray[np.void]) -> Ints:
        """The row of each key, or -1."""
        self.reserve(0)
        return self._slots[self._probe(np.ascontiguousarray(keys).view(KEY))].astype(np.int64) - 1

    def of_rows(self, rows: Ints) -> NDArray[np.void]:
        """Zeros for a row without a key."""
        stored = np.frombuffer(self._keys or NO_KEY, f"V{KEY_BYTES}")
        keys = stored.take(rows, mode="clip")
        keys[rows >= len(stored)] = NO_KEY
        return keys

    def erase(self, rows: Ints) -> None:
        """Their slots stay taken until the table next grows, so that the keys behind them are still found."""
        stored = np.frombuffer(self._keys, f"V{KEY_BYTES}")
        stored[rows[rows < len(stored)]] = NO_KEY

    def dump(self, start: int) -> bytes:
        return bytes(self._keys[start * KEY_BYTES :])

    def load(self, start: int, data: bytes | memoryview) -> None:
        """Takes dumped keys. The table is rebuilt once, at its next use."""
        if data:
            self._store(start, data)
            self.count += len(data) // KEY_BYTES
            self._slots = self._slots[:0]

    def _store(self, row: int, keys: bytes | memoryview) -> None:
        if gap := row * KEY_BYTES - len(self._keys):
            self._keys += bytes(gap)
        self._keys += keys

    def _slot_of(self, key: bytes) -> int:
        slot: int = (_head_of(key)[0] * _SCATTER & 2**64 - 1) >> self._shift
        view, keys = self._view, self._keys
        while (occupant := view[slot]) and not keys.startswith(key, (occupant - 1) * KEY_BYTES):
            slot = (slot + 1) % len(view)
        return slot

    def _homes(self, heads: NDArray[np.uint64]) -> Ints:
        return ((heads * np.uint64(_SCATTER)) >> np.uint64(self._shift)).view(np.int64)

    def _probe(self, keys: NDArray[np.void], claims: Ints | None = None) -> Ints:
        """Where each key lies or would lie. With `claims`, a key that is missing takes its slot."""
        stored, table = np.frombuffer(self._keys or NO_KEY, KEY), self._slots
        found = self._homes(keys["head"])
        waiting, slots, sought = np.arange(len(keys)), found, keys
        while len(waiting) > _STRAGGLERS:
            occupants = table.take(slots)
            if claims is not None:
                # The last assignment to a slot stands, so going backwards lets the earliest key win.
                free = (occupants == 0).nonzero()[0][::-1]
                table[slots.take(free)] = claims.take(waiting.take(free))
                occupants = table.take(slots)
            held = stored.take(occupants.astype(np.int64) - 1)
            differs = (held["head"] != sought["head"]) | (held["tail"] != sought["tail"])
            moving = (differs if claims is not None else differs & (occupants != 0)).nonzero()[0]
            waiting, sought = waiting.take(moving), sought.take(moving)
            found[waiting] = slots = (slots.take(moving) + 1) & (len(table) - 1)
        for index in waiting.tolist():
            found[index] = slot = self._slot_of(keys[index].tobytes())
            if claims is not None and not self._view[slot]:
                self._view[slot] = int(claims[index])
        return found

    def reserve(self, more: int) -> None:
        if self.count + more < _MAX_LOAD * len(self._slots):
            return
        bits = max(4, int((self.count + more) / _MAX_LOAD + 1).bit_length())
        self._shift = 64 - bits
        self._slots = np.zeros(1 << bits, np.uint32)
        self._view = self._slots.data
        stored = np.frombuffer(self._keys, KEY)
        packed, self.count = np.empty(len(stored), np.int64), 0
        for piece in pieces(len(stored)):
            heads = stored["head"][piece]
            rows = np.flatnonzero(heads | stored["tail"][piece])
            packed[self.count : self.count + len(rows)] = (
                self._homes(heads[rows]) << 32 | rows + piece.start + 1
            )
            self.count += len(rows)
        packed = packed[: self.count]
        packed.sort()
        # In order of home slot, each key lies at its home or just after the key before it.
        free, wrapped = 0, [np.zeros(0, np.uint32)]
        for piece in pieces(len(packed)):
            occupants = packed[piece].astype(np.uint32)
            steps = np.arange(len(occupants))
            slots = np.maximum.accumulate((packed[piece] >> 32) - steps).clip(free) + steps
            fitting, free = int(slots.searchsorted(len(self._slots))), slots[-1] + 1
            self._slots[slots[:fitting]] = occupants[:fitting]
            wrapped.append(occupants[fitting:])
        occupants = np.concatenate(wrapped)
        self._probe(stored[occupants - 1], claims=occupants)
