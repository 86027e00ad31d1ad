"""How far a relay has come, kept in the log itself, so that it can never be ahead of the events.

A bookmark is a last, unknown field on an event that is appended only once all before it are durable.
"""

import re
from contextlib import suppress

import msgspec
import xxhash

from streamrank.log.port import Batch
from streamrank.messages import limits
from streamrank.messages.codec import UNREADABLE

# What the writer may add to a `*` event.
_SPARE_BYTES = 100
_KEY = re.compile(rb',"relay-[0-9a-f]{16}":')


class Bookmark(msgspec.Struct, frozen=True, array_like=True):
    """Of one partition of the source."""

    # The last record that was read. A topic that was created again has another at that offset.
    last: int
    fingerprint: str
    # Where to start again: after `last`, or at the first click that still waits for its list.
    resume: int


def fingerprint(record: bytes, time: int) -> str:
    return xxhash.xxh3_64_hexdigest(record, seed=max(time, 0))


class Bookmarks:
    def __init__(self, name: str | bytes) -> None:
        """Takes the relay's name, or the key that was made from it."""
        self.saved: dict[int, Bookmark] = {}
        self._key = (
            name if isinstance(name, bytes) else b',"relay-%016x":' % xxhash.xxh3_64_intdigest(name.encode())
        )
        self._newest: dict[int, tuple[int, int]] = {}

    def learn(self, batch: Batch) -> None:
        """From the log's events. Any bookmark is safe to resume from, and the newest saves most work."""
        for record, time in zip(batch.values, batch.times, strict=True):
            if self._key not in record:
                continue
            # An import of an export adds a field after it, and so voids it: the export may have been partial.
            with suppress(*UNREADABLE):
                found = msgspec.json.decode(record.rpartition(self._key)[2][:-1], type=dict[int, Bookmark])
                for partition, bookmark in found.items():
                    if (time, bookmark.last) >= self._newest.get(partition, (0, 0)):
                        self.saved[partition], self._newest[partition] = bookmark, (time, bookmark.last)

    def mark(self, record: bytes, bookmarks: dict[int, Bookmark]) -> bytes:
        """The record with the bookmarks that have moved, if it has room for them."""
        moved = {partition: at for partition, at in bookmarks.items() if at != self.saved.get(partition)}
        marked = record[:-1] + self._key + msgspec.json.encode(moved) + b"}"
        if not moved or len(marked) > limits.EVENT_BYTES - _SPARE_BYTES:
            return record
        self.saved |= moved
        return marked


class AllBookmarks:
    """Those of every relay. Without them, a relay would bring back the votes that a prune removed."""

    def __init__(self) -> None:
        self._relays: dict[bytes, Bookmarks] = {}

    def learn(self, batch: Batch) -> None:
        for key in set(_KEY.findall(b"".join(batch.values))):
            self._relays.setdefault(key, Bookmarks(key)).learn(batch)

    def marked(self, record: bytes) -> list[bytes]:
        """A copy of the record for each relay, with its newest bookmarks."""
        return [Bookmarks(key).mark(record, each.saved) for key, each in self._relays.items() if each.saved]
