"""The id index: finds an event's row from a 96-bit hash of its identity, in about 20 bytes an event."""

import struct
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from streamrank.arrays import Ints, Mask

KEY_BYTES = 12
NO_KEY = bytes(KEY_BYTES)
_KEY = np.dtype([("head", "<u8"), ("tail", "<u4")])
_head_of = struct.Struct("<Q").unpack_from
_VECTORISE_FROM = 100
# The last few keys of a batch are quicker one by one.
_STRAGGLERS = 24
_MAX_LOAD = 0.6
# Differs by process, as Python's own hashes do, so that ids cannot be picked to crowd the table.
# It decides where a key lies, never whether it is found.
_SCATTER = hash(__name__) % 2**64 | 1


def key_of(identity: str) -> bytes:
    return xxh3_128_digest(identity.encode())[:KEY_BYTES]


def keys_of(identities: Iterable[str]) -> NDArray[np.void]:
    digests = b"".join(map(xxh3_128_digest, map(str.encode, identities)))
    return np.frombuffer(digests, np.uint32).reshape(-1, 4)[:, :3].copy().view(_KEY).ravel()


class KeyIndex:
    """Each row's key, and an open-addressed table that holds row + 1, or 0 in a free slot."""

    def __init__(self) -> None:
        self._keys = bytearray()
        self.count = 0
        self._slots = np.zeros(0, np.uint32)
        self._reserve(0)

    def add(self, identities: Sequence[str | None], first_row: int) -> dict[int, int]:
        """For each identity already known, its index and row. The others take the rows from `first_row`."""
        if not any(identities):
            return {}
        self._reserve(len(identities))
        if len(identities) >= _VECTORISE_FROM:
            return self._add_many(identities, first_row)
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

    def find(self, key: bytes) -> int | None:
        self._reserve(0)
        occupant: int = self._view[self._slot_of(key)]
        return occupant - 1 if occupant else None

    def find_all(self, keys: NDArray[np.void]) -> Ints:
        """The row of each key, or -1."""
        self._reserve(0)
        return self._slots[self._probe(np.ascontiguousarray(keys).view(_KEY))].astype(np.int64) - 1

    def of_rows(self, rows: Ints) -> NDArray[np.void]:
        """Zeros for a row without a key."""
        stored = np.frombuffer(self._keys or NO_KEY, f"V{KEY_BYTES}")
        keys = stored.take(rows, mode="clip")
        keys[rows >= len(stored)] = NO_KEY
        return keys

    def take_over(self, source: "KeyIndex", rows: Ints, first_row: int) -> None:
        """The rows from `first_row` get the keys of those rows of the source, which may be this index."""
        keys = source.of_rows(rows).view(_KEY)
        if not len(keyed := np.flatnonzero(keys["head"] | keys["tail"])):
            return
        if source is self:
            self._reserve(0)
            self._slots[self._probe(keys[keyed])] = first_row + 1 + keyed
            self._store(first_row, keys.tobytes())
        else:
            self.load(first_row, keys.tobytes())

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
        # Keys are told apart by their first word, and the few that agree there are compared whole below.
        words, table = np.frombuffer(self._keys or NO_KEY, np.uint32), self._slots
        found, firsts = self._homes(keys["head"]), np.ascontiguousarray(keys).view(np.uint32)[::3].copy()
        waiting, slots = np.arange(len(keys)), found.copy()
        while len(waiting) > _STRAGGLERS:
            occupants = table.take(slots)
            if claims is not None:
                # The last assignment to a slot stands, so going backwards lets the earliest key win.
                free = (occupants == 0).nonzero()[0][::-1]
                table[slots.take(free)] = claims.take(waiting.take(free))
                occupants = table.take(slots)
            differs = words.take(occupants.astype(np.int64) * 3 - 3) != firsts.take(waiting)
            moving = (differs if claims is not None else differs & (occupants != 0)).nonzero()[0]
            waiting = waiting.take(moving)
            found[waiting] = slots = (slots.take(moving) + 1) & (len(table) - 1)
        occupants = table.take(found).astype(np.int64)
        unsure = np.flatnonzero(occupants != (0 if claims is None else claims))
        unsure = unsure[words.view(_KEY).take(occupants[unsure] - 1) != keys[unsure]]
        for index in np.union1d(waiting, unsure).tolist():
            found[index] = slot = self._slot_of(keys[index].tobytes())
            if claims is not None and not self._view[slot]:
                self._view[slot] = int(claims[index])
        return found

    def _claim(self, keys: NDArray[np.void], rows: Ints) -> tuple[Ints, Mask]:
        """Each key's slot, and whether its row won it. The keys must be stored at those rows already."""
        slots = self._probe(keys, claims=rows + 1)
        return slots, self._slots[slots] == rows + 1

    def _add_many(self, identities: Sequence[str | None], first_row: int) -> dict[int, int]:
        keyed = keys_of(filter(None, identities))
        has_key = np.arange(len(keyed))
        if len(keyed) < len(identities):
            has_key = np.flatnonzero(list(map(bool, identities)))
        keys = np.zeros(len(identities), f"V{KEY_BYTES}")
        keys[has_key] = keyed.view(keys.dtype)
        # Every key is given a row at first, so that repeats within the batch meet in the table.
        self._store(first_row, keys.tobytes())
        slots, is_new = self._claim(keyed, has_key + first_row)
        self.count += int(is_new.sum())
        if is_new.all():
            return {}
        repeats = has_key[~is_new]
        self._slots[slots[is_new]] = first_row + 1 + has_key[is_new] - (~is_new).cumsum()[is_new]
        self._keys[first_row * KEY_BYTES :] = np.delete(keys, repeats).tobytes()
        return dict(zip(repeats.tolist(), (self._slots[slots[~is_new]] - 1).tolist(), strict=True))

    def _reserve(self, more: int) -> None:
        if self.count + more < _MAX_LOAD * len(self._slots):
            return
        bits = max(4, int((self.count + more) / _MAX_LOAD + 1).bit_length())
        self._shift = 64 - bits
        self._slots = np.zeros(1 << bits, np.uint32)
        self._view = self._slots.data
        stored = np.frombuffer(self._keys, _KEY)
        rows = np.flatnonzero(stored["head"] | stored["tail"])
        # In order of home slot, each key lies at its home or just after the key before it.
        packed = self._homes(stored["head"][rows]) << 32 | (rows + 1)
        packed.sort()
        steps = np.arange(len(rows))
        slots = np.maximum.accumulate((packed >> 32) - steps) + steps
        fitting = int(slots.searchsorted(len(self._slots)))
        occupants = packed.astype(np.uint32)
        self._slots[slots[:fitting]] = occupants[:fitting]
        self._probe(stored[occupants[fitting:] - 1], claims=occupants[fitting:])
        self.count = len(rows)
