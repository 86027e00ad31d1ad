"""Valid events on the wrong partition: the copies that take their place, and which of them are made."""

from array import array
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from streamrank.engine.fold import MISROUTED
from streamrank.log.port import Batch, Readable, Topic, home
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Event, identities
from streamrank.messages.outputs import Reject

# What an export says of a stray that no worker has copied yet. An import takes it.
UNCOPIED = f"{MISROUTED}it counts once a worker has copied it to the partition of its board"
# Marks a copy. One that spells it with escapes is taken for missing, and an import then counts it once.
_FIRST_APPENDED = b'"first_appended"'


class Stray(NamedTuple):
    offset: int
    time: int
    board: str
    homes: Sequence[int]
    copy: bytes


def id_by_place(partition: int, offset: int, append_time: int, record: bytes) -> str:
    """For an event without an id that leaves its place in a log, as a copy or in an export."""
    # In valid JSON, a line end can only stand between tokens.
    place = b"%d %d %d %b" % (partition, offset, append_time, record.strip().replace(b"\n", b" "))
    return xxh3_128_hexdigest(place)[:24]


def sort_out(log: Readable, batch: Batch, refused: Sequence[Reject]) -> tuple[list[Reject], list[Stray]]:
    """Parts what the fold refused of a batch into true rejects, and strays that are to be copied."""
    rejects, places = [], []
    for reject in refused:
        index = batch.index_of(reject.offset)
        if (
            reject.reason.startswith(MISROUTED)
            and log.forwarding is not None
            and log.forwarding.covers(reject.partition, reject.offset, batch.times[index])
        ):
            places.append(index)
        else:
            rejects.append(reject)
    return rejects, _strays(log, refused[0].partition, batch, places) if places else []


def _strays(log: Readable, partition: int, batch: Batch, places: Sequence[int]) -> list[Stray]:
    events, _ = codec.decode_all([batch.values[index] for index in places])
    homes = cache(partial(_homes, log))
    strays = []
    for index, event, identity in zip(places, events, identities(events), strict=True):
        offset, time, record = batch.offsets[index], batch.times[index], batch.values[index]
        event_id = None if identity else id_by_place(partition, offset, time, record)
        copy = _copy(record, event, event_id, time, log.partitions)
        strays.append(Stray(offset, time, event.board, homes(event.board), copy))
    return strays


def _homes(log: Readable, board: str) -> Sequence[int]:
    return range(log.partitions) if board == EVERY_BOARD else [home(log, board)]


def _copy(record: bytes, event: Event, event_id: str | None, time: int, partitions: int) -> bytes:
    """The producer's bytes stay as they are. Where a key now stands twice, the decoder takes the later."""
    added = b""
    if event_id:
        added += b',"id":"%b"' % event_id.encode()
    if event.board == EVERY_BOARD:
        added += b',"partitions":%d' % partitions
    if event.first_appended is None:
        added += b",%b:%d" % (_FIRST_APPENDED, time)
    return b"%b%b}" % (record.rstrip()[:-1], added)


class Census:
    """Finds, from the events alone, which strays have their copies. Show it every partition."""

    def __init__(self, log: Readable) -> None:
        self._log = log
        # Hashes of a copy and its partition: those seen, and those due with the offsets of their strays.
        self._seen = array("Q")
        self._due: defaultdict[int, tuple[array[int], array[int]]] = defaultdict(
            lambda: (array("Q"), array("q"))
        )

    def add(
        self, partition: int, batch: Batch, refused: Sequence[Reject]
    ) -> tuple[list[Reject], list[Stray]]:
        """As `sort_out`."""
        if self._log.forwarding is None:
            return list(refused), []
        self._seen.extend([xxh3_64_intdigest(v, partition) for v in batch.values if _FIRST_APPENDED in v])
        rejects, strays = sort_out(self._log, batch, refused)
        hashes, offsets = self._due[partition]
        for stray in strays:
            hashes.extend(xxh3_64_intdigest(stray.copy, each) for each in stray.homes)
            offsets.extend([stray.offset] * len(stray.homes))
        return rejects, strays

    def uncopied(self) -> dict[int, list[int]]:
        """By partition, the offsets of the strays that still lack a copy."""
        seen = np.frombuffer(self._seen, np.uint64)
        return {
            partition: np.unique(np.frombuffer(offsets, np.int64)[missing]).tolist()
            for partition, (hashes, offsets) in self._due.items()
            if hashes and (missing := ~np.isin(np.frombuffer(hashes, np.uint64), seen)).any()
        }

    async def read_uncopied(self) -> AsyncIterator[tuple[int, int, int, bytes]]:
        """The partition, offset, append time and record of each."""
        for partition, offsets in self.uncopied().items():
            wanted = set(offsets)
            reading = self._log.read(Topic.EVENTS, partition, offsets[0], offsets[-1] + 1)
            async with aclosing(reading):
                async for batch in reading:
                    for offset, time, record in zip(batch.offsets, batch.times, batch.values, strict=True):
                        if offset in wanted:
                            yield partition, offset, time, record
