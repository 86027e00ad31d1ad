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
        self._head = _NO_CHUNK
        # The boards named since the last checkpoint, and the position that it covers.
        self.changed: set[str] = set()
        self.position = 0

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
        self._head = manifest.head
        self._fold.position = self.position = manifest.position
        _logger.info("partition %d: restored up to offset %d", partition, self.position)
        return manifest.identity

    def save(self, identity: Identity) -> None:
        """Queues a checkpoint, with its manifest last."""
        delta = memoryview(self._snapshots.delta(self.changed))
        chunks: list[Record] = []
        for start in range(0, len(delta), _CHUNK_BYTES):
            ends_delta = start + _CHUNK_BYTES >= len(delta)
            packed = cramjam.lz4.compress_block(delta[start : start + _CHUNK_BYTES])
            chunk = b"".join([self._head, bytes([ends_delta]), memoryview(packed)])
            self._head = xxh3_128_digest(chunk)
            chunks.append((self._head, chunk))
        self.changed, self.position = set(), self._fold.position
        manifest = _Manifest(_VERSION, self._log.partitions, self.position, identity, self._head)
        self.outbox.add(Topic.CHECKPOINTS, chunks)
        self.outbox.add(Topic.CHECKPOINTS, [(MANIFEST_KEY, _sealed(msgspec.json.encode(manifest)))])

    async def _manifest(self, table: Mapping[bytes, bytes]) -> _Manifest:
        record = table.get(MANIFEST_KEY, b"")
        body = record[:-_KEY_BYTES]
        manifest = codec.decode_output(body, _Manifest) if record == _sealed(body) else None
        if manifest is None:
            raise _Unusable("the checkpoint's manifest is missing or damaged")
        if manifest.version != _VERSION:
            raise _Unusable("the checkpoint is from another version")
        same_layout = manifest.partitions == self._log.partitions
        if not (same_layout and await manifest.identity.holds_in(self._log, self._fold.partition)):
            raise _Unusable("the checkpoint is of another log")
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
