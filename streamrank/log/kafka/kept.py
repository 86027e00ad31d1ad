"""Prunes the events topic. Kafka deletes only a topic's start, so what must survive there is copied first.

The copies go to the same partition of `.kept`: chunks, and then a manifest. A manifest is in force only if
nothing but its chunks lies between it and the end that its writer found. So of two prunes at once at most
one counts, and the loser deletes nothing.
"""

from bisect import bisect_left
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial

import cramjam
import msgspec
from xxhash import xxh3_128_digest

from streamrank.log.base import BATCH_BYTES, pruned_meanwhile
from streamrank.log.kafka import reading, topics
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.kafka.producer import PartitionProducer
from streamrank.log.kafka.topics import KEPT
from streamrank.log.port import Batch, EventsGone, LogError, Pruning, Record, Topic

_MANIFEST_KEY = b"manifest"
_CHUNK_BYTES = 900_000


class _Block(msgspec.Struct, array_like=True, frozen=True):
    """Consecutive records, compressed together and cut into chunks that are keyed by their hash."""

    last_offset: int
    chunks: int
    hash: bytes


class _Manifest(msgspec.Struct, frozen=True):
    # The offset of the first chunk.
    start: int
    # The blocks stand for the events before this offset.
    cut: int
    pruned_to: int
    # The offset and append time of a record from the cut on, which tie the manifest to this events topic.
    anchor: tuple[int, int]
    blocks: list[_Block]

    @property
    def end(self) -> int:
        return self.start + sum(block.chunks for block in self.blocks)


class KeptEvents:
    """One partition of the events, as `.kept` and the topic hold it between them."""

    def __init__(self, cluster: Cluster, partition: int) -> None:
        self._cluster, self._partition = cluster, partition
        self._events, self._kept = map(cluster.address.topic, (Topic.EVENTS, KEPT))
        # The end of `.kept` when it was last read, and the manifest then in force.
        self._known: tuple[int, _Manifest | None] = 0, None

    async def bounds(self) -> tuple[int, int]:
        first, end = await self._bounds(self._events)
        return 0 if await self._covering(first) else first, end

    async def pruned_to(self) -> int:
        manifest = await self._covering((await self._bounds(self._events))[0])
        return manifest.pruned_to if manifest else 0

    async def read(self, start: int, end: int | None) -> AsyncGenerator[Batch]:
        """A prune may delete either source during the read, which then goes on from the newer copy."""
        manifest = None
        while end is None or start < end:
            try:
                if manifest and start < manifest.cut:
                    async for batch in self._copies(manifest, start, end):
                        yield batch
                        start = batch.offsets[-1] + 1
                    start = manifest.cut
                async with aclosing(self._read(self._events, start, end)) as batches:
                    async for batch in batches:
                        yield batch
                        start = batch.offsets[-1] + 1
                return
            except EventsGone:
                first = (await self._bounds(self._events))[0]
                newer = await self._manifest()
                if newer is None or newer == manifest or start >= newer.cut:
                    raise EventsGone(f"topic {self._events}", self._partition, start, first) from None
                manifest = newer

    async def prune(self, pruning: Pruning) -> None:
        await topics.ensure_kept(self._cluster)
        earlier, start = await self._manifest(), self._known[0]
        if (earlier.pruned_to if earlier else 0) != pruning.since:
            raise pruned_meanwhile(self._cluster.address)
        await self.finish()
        # The broker drops only whole segments, so to erase a record the cut must pass its segment's end.
        last = pruning.until - 1
        cut = last if pruning.erases else max(pruning.last_changed + 1, earlier.cut if earlier else 0)
        producer = PartitionProducer(self._cluster, self._kept, self._partition)
        blocks = []
        async for batch in self._survivors(pruning, cut):
            data = bytes(cramjam.zstd.compress(_encode([batch.offsets, batch.times, batch.values]), level=1))
            chunks = [data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES)]
            records: list[Record] = [(xxh3_128_digest(chunk), chunk) for chunk in chunks]
            await producer.commits.submit(records)
            blocks.append(_Block(batch.offsets[-1], len(chunks), xxh3_128_digest(data)))
        manifest = _Manifest(start, cut, pruning.pruned_to, (last, await self._time_at(last)), blocks)
        if (await self._bounds(self._kept))[1] != manifest.end:
            raise pruned_meanwhile(self._cluster.address)
        # Reading the copies back checks each against its hash.
        async for _ in self._copies(manifest, 0, None):
            pass
        if await producer.commits.submit([(_MANIFEST_KEY, _encode(manifest))]) != [manifest.end]:
            raise pruned_meanwhile(self._cluster.address)
        await self.finish()

    async def finish(self) -> None:
        """Deletes what the manifest in force replaces."""
        if manifest := await self._manifest():
            await topics.delete_before(self._cluster, self._events, self._partition, manifest.cut)
            await topics.delete_before(self._cluster, self._kept, self._partition, manifest.start)

    async def _survivors(self, pruning: Pruning, cut: int) -> AsyncIterator[Batch]:
        """In batches of a good size to compress, however few each fetch leaves."""
        offsets: list[int] = []
        times: list[int] = []
        values: list[bytes] = []
        size = 0
        async for batch in self.read(0, cut):
            left = pruning.applied_to(batch)
            offsets += left.offsets
            times += left.times
            values += left.values
            if (size := size + sum(map(len, left.values))) >= BATCH_BYTES:
                yield Batch(offsets, times, (), values)
                offsets, times, values, size = [], [], [], 0
        if offsets:
            yield Batch(offsets, times, (), values)

    async def _copies(self, manifest: _Manifest, start: int, end: int | None) -> AsyncIterator[Batch]:
        blocks = manifest.blocks
        first = bisect_left(blocks, start, key=lambda block: block.last_offset)
        at = manifest.start + sum(block.chunks for block in blocks[:first])
        for block in blocks[first:]:
            chunks = self._read(self._kept, at, at := at + block.chunks)
            data = b"".join([value async for batch in chunks for value in batch.values])
            if xxh3_128_digest(data) != block.hash:
                raise LogError(f"partition {self._partition} of topic {self._kept} is damaged")
            offsets, times, values = msgspec.msgpack.decode(memoryview(cramjam.zstd.decompress(data)))
            whole = Batch(offsets, times, (), values)
            part = whole.part(whole.index_of(start), None if end is None else whole.index_of(end))
            if part.offsets:
                yield part
            if end is not None and block.last_offset >= end - 1:
                return

    async def _covering(self, first: int) -> _Manifest | None:
        """The manifest that accounts for the topic's missing start. A whole topic needs no rights to one."""
        manifest = await self._manifest() if first else None
        return manifest if manifest and first <= manifest.cut else None

    async def _manifest(self) -> _Manifest | None:
        if not self._known[0]:
            counts = await self._cluster.retrying(partial(self._cluster.describe, [self._kept]))
            if self._partition >= counts.get(self._kept, 0):
                return None
        first, end = await self._bounds(self._kept)
        if end != self._known[0]:
            # It is the last record, unless a prune is under way or was killed.
            manifest = await self._last_manifest(max(first, end - 1), end)
            manifest = manifest or await self._last_manifest(first, end)
            if manifest is None and (first, end) != await self._bounds(self._kept):
                return await self._manifest()
            if manifest and not await self._is_of_this_topic(manifest):
                # Unless a newer prune has just deleted the anchor.
                if end != (await self._bounds(self._kept))[1]:
                    return await self._manifest()
                manifest = None
            self._known = end, manifest
        return self._known[1]

    async def _last_manifest(self, start: int, end: int) -> _Manifest | None:
        found = None
        async for batch in reading.read(self._cluster, self._kept, self._partition, start, end, events=False):
            for offset, key, value in zip(batch.offsets, batch.keys, batch.values, strict=True):
                if key == _MANIFEST_KEY and (manifest := self._decoded(value)).end == offset:
                    found = manifest
        return found

    def _decoded(self, value: bytes) -> _Manifest:
        try:
            return msgspec.msgpack.decode(value, type=_Manifest)
        except msgspec.DecodeError as error:
            raise LogError(f"topic {self._kept} holds a manifest that cannot be read: {error}") from None

    async def _is_of_this_topic(self, manifest: _Manifest) -> bool:
        first, end = await self._bounds(self._events)
        offset, time = manifest.anchor
        return first <= offset < end and await self._time_at(offset) == time

    async def _time_at(self, offset: int) -> int:
        return max(
            [batch.times[0] async for batch in self._read(self._events, offset, offset + 1)], default=0
        )

    async def _bounds(self, topic: str) -> tuple[int, int]:
        return await reading.bounds(self._cluster, topic, self._partition)

    def _read(self, topic: str, start: int, end: int | None) -> AsyncGenerator[Batch]:
        return reading.read(self._cluster, topic, self._partition, start, end, events=True)


_encode = msgspec.msgpack.encode
