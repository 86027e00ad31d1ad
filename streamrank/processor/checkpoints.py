"""A cache of the fold, so that a restart need not replay the log. Anything wrong with it means a replay.

Each checkpoint appends chunks holding the ledger's new rows. A chunk is keyed by its hash and names the
chunk before it, so none is ever overwritten, and a manifest vouches for its whole chain.
"""

import logging
from collections.abc import Mapping

import cramjam
import msgspec
from xxhash import xxh3_128_digest

from streamrank.engine.fold import Fold
from streamrank.log.port import Log, Record, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import ALGORITHM
from streamrank.processor.identity import Identity
from streamrank.processor.outbox import Outbox
from streamrank.store import snapshot
from streamrank.tables.published import read_table

MANIFEST_KEY = b"manifest"
_VERSION = f"{ALGORITHM}/{snapshot.FORMAT}"
_CHUNK_BYTES = 900_000
_KEY_BYTES = 16
_NO_CHUNK = bytes(_KEY_BYTES)
_logger = logging.getLogger(__name__)


class _Manifest(msgspec.Struct, frozen=True):
    version: str
    partitions: int
    position: int
    identity: Identity
    head: bytes


class _Unusable(Exception):
    pass


class Checkpoints:
    def __init__(self, log: Log, fold: Fold, outbox: Outbox) -> None:
        self._log, self._fold, self.outbox = log, fold, outbox
        self._snapshots = snapshot.Snapshots(fold.ledger)
        self._chain: list[bytes] = []
        # The position that the last checkpoint covers.
        self.position = 0

    @property
    def is_outdated(self) -> bool:
        """Whether it holds votes that an expiry has dropped. The next checkpoint then starts a new chain."""
        return self._snapshots.ledger is not self._fold.ledger

    async def restore(self, table: dict[bytes, bytes]) -> Identity | None:
        """Loads the checkpoint into the empty fold, if it is good, and deletes the chunks not in use."""
        partition = self._fold.partition
        try:
            manifest = await self._manifest(table)
            keys = _chain(table, manifest.head)
        except _Unusable as cause:
            if table:
                _logger.warning("partition %d: replaying the log, because %s", partition, cause)
            self.outbox.add(Topic.CHECKPOINTS, [(key, None) for key in table])
            return None
        delta = bytearray()
        for key in keys:
            chunk = memoryview(table.pop(key))
            delta += cramjam.lz4.decompress_block(chunk[_KEY_BYTES + 1 :])
            if chunk[_KEY_BYTES]:
                self._snapshots.load(delta)
                delta = bytearray()
        self.outbox.add(Topic.CHECKPOINTS, [(key, None) for key in table if key != MANIFEST_KEY])
        self._chain = keys
        self._fold.position = self.position = manifest.position
        _logger.info("partition %d: restored up to offset %d", partition, self.position)
        return manifest.identity

    def save(self, identity: Identity) -> None:
        """Queues a checkpoint, with its manifest last."""
        replaced: list[bytes] = []
        if self.is_outdated:
            self._snapshots = snapshot.Snapshots(self._fold.ledger)
            replaced, self._chain = self._chain, []
        delta, head = memoryview(self._snapshots.delta()), self._chain[-1] if self._chain else _NO_CHUNK
        chunks: list[Record] = []
        for start in range(0, len(delta), _CHUNK_BYTES):
            ends_delta = start + _CHUNK_BYTES >= len(delta)
            packed = cramjam.lz4.compress_block(delta[start : start + _CHUNK_BYTES])
            chunk = b"".join([head, bytes([ends_delta]), memoryview(packed)])
            self._chain.append(head := xxh3_128_digest(chunk))
            chunks.append((head, chunk))
        self.position = self._fold.position
        manifest = _Manifest(_VERSION, self._log.partitions, self.position, identity, head)
        self.outbox.add(Topic.CHECKPOINTS, chunks)
        self.outbox.add(Topic.CHECKPOINTS, [(MANIFEST_KEY, _sealed(msgspec.json.encode(manifest)))])
        self.outbox.add(Topic.CHECKPOINTS, [(key, None) for key in set(replaced).difference(self._chain)])

    async def _manifest(self, table: Mapping[bytes, bytes]) -> _Manifest:
        manifest = _manifest_from(table, await self._log.pruned_to(self._fold.partition))
        same_layout = manifest.partitions == self._log.partitions
        if not (same_layout and await manifest.identity.holds_in(self._log, self._fold.partition)):
            raise _Unusable("the checkpoint is of another log")
        return manifest


async def discard_before(log: Log, partition: int, position: int) -> None:
    """Deletes every chunk but those of a checkpoint that has reached that position."""
    table = await read_table(log, Topic.CHECKPOINTS, partition)
    chunks = {key for key, value in table.items() if key == xxh3_128_digest(value)}
    try:
        unwanted = chunks.difference(_chain(table, _manifest_from(table, position).head))
    except _Unusable:
        unwanted = chunks
    await log.append(Topic.CHECKPOINTS, partition, [(key, None) for key in unwanted])


def _manifest_from(table: Mapping[bytes, bytes], position: int) -> _Manifest:
    record = table.get(MANIFEST_KEY, b"")
    body = record[:-_KEY_BYTES]
    manifest = codec.decode_output(body, _Manifest) if record == _sealed(body) else None
    if manifest is None:
        raise _Unusable("the checkpoint's manifest is missing or damaged")
    if manifest.version != _VERSION:
        raise _Unusable("the checkpoint is from another version")
    if manifest.position < position:
        raise _Unusable("the checkpoint is from before a prune")
    return manifest


def _sealed(body: bytes) -> bytes:
    return body + xxh3_128_digest(body)


def _chain(table: Mapping[bytes, bytes], key: bytes) -> list[bytes]:
    keys = []
    while key != _NO_CHUNK:
        chunk = table.get(key, b"")
        if xxh3_128_digest(chunk) != key:
            raise _Unusable("a chunk of the checkpoint is missing or damaged")
        keys.append(key)
        key = chunk[:_KEY_BYTES]
    return keys[::-1]
