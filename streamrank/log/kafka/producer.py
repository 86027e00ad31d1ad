"""An idempotent producer for one partition, which builds whole record batches and pipelines them."""

import asyncio
import struct
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import cramjam
from aiokafka import errors
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.protocol.transaction import InitProducerIdRequest
from aiokafka.record.default_records import DefaultRecordBase, DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from streamrank.log.group_commit import GroupCommit
from streamrank.log.kafka.cluster import BROKER_TIMEOUT_MS, Cluster, check
from streamrank.log.port import MAX_RECORD_BYTES, LogError, LogUnavailable, Record

# The broker's default limit for a record batch.
MAX_BATCH_BYTES = 1_048_588
# Giving up leaves it unknown whether the write happened, so wait out a restart or an election.
WRITE_PATIENCE_S = 20.0

_ALL_REPLICAS = -1
# A broker recognises a repeat among a producer's last five batches.
_IN_FLIGHT = 5
_SEQUENCES = 2**31
_FORGOTTEN = {
    errors.OutOfOrderSequenceNumber.errno,
    errors.InvalidProducerEpoch.errno,
    errors.UnknownProducerId.errno,
}

# A smaller batch gains too little from compression.
_COMPRESS_FROM = 1_000

_Built = tuple[bytes, int]


class PartitionProducer:
    def __init__(self, cluster: Cluster, topic: str, partition: int, *, compress: bool = False) -> None:
        self._cluster, self._topic, self._partition, self._compress = cluster, topic, partition, compress
        self._identity: tuple[int, int] | None = None
        self._sequence = 0
        self.commits = GroupCommit(self._write)

    async def _write(self, jobs: list[Sequence[Record]]) -> list[Sequence[int]]:
        offsets: list[int] = []
        try:
            if self._identity is None:
                self._identity = await self._cluster.retrying(self._new_identity, WRITE_PATIENCE_S)
                self._sequence = 0
            batches = self._build(chain.from_iterable(jobs), *self._identity)
            # The first goes alone: a broker that does not know this producer would take a later one first.
            window = list(islice(batches, 1))
            while window:
                sending = asyncio.ensure_future(
                    self._cluster.retrying(partial(self._send, window), WRITE_PATIENCE_S)
                )
                window = []
                for batch in islice(batches, _IN_FLIGHT):
                    window.append(batch)
                    # Lets the socket drain while the next ones are built.
                    await asyncio.sleep(0)
                offsets += chain.from_iterable(await sending)
        except BaseException:
            # Which sequence numbers the broker has seen is now unknown.
            self._identity = None
            raise
        return [offsets[start:end] for start, end in pairwise(accumulate(map(len, jobs), initial=0))]

    async def _new_identity(self) -> tuple[int, int]:
        response = await self._cluster.ask(InitProducerIdRequest(None, 0))
        check(response.error_code, "start an idempotent producer")
        return response.producer_id, response.producer_epoch

    def _build(self, records: Iterator[Record], producer: int, epoch: int) -> Iterator[_Built]:
        now = time.time_ns() // 1_000_000
        no_headers: list[Any] = []
        following = next(records, None)
        while following is not None:
            builder = DefaultRecordBatchBuilder(
                2, 0, False, producer, epoch, self._sequence, MAX_RECORD_BYTES
            )
            add, count, unsent, following = builder.append, 0, chain([following], records), None
            for key, value in unsent:
                # The builder takes its first record whatever the size, and gives None once it is full.
                if add(count, now, key, value, no_headers) is None:
                    following = key, value
                    break
                count += 1
            self._sequence = (self._sequence + count) % _SEQUENCES
            data = builder.build()
            yield _gzipped(data) if self._compress and len(data) >= _COMPRESS_FROM else data, count

    async def _send(self, window: list[_Built]) -> list[range]:
        """Safe to repeat: the broker answers a batch that it already has with the first offsets."""
        async with self._cluster.leader(self._topic, self._partition) as leader:
            requests = [self._request(data) for data, _ in window]
            responses = await leader.ask_all(requests, largest=max(len(data) for data, _ in window))
        offsets = []
        for response, (_, count) in zip(responses, window, strict=True):
            _, code, first, *_ = response.topics[0][1][0]
            self._check(code)
            offsets.append(range(first, first + count))
        return offsets

    def _request(self, data: bytes) -> ProduceRequest:
        return ProduceRequest(
            None, _ALL_REPLICAS, BROKER_TIMEOUT_MS, [(self._topic, [(self._partition, data)])]
        )

    def _check(self, code: int) -> None:
        if code in _FORGOTTEN:
            raise LogUnavailable(
                f"Kafka lost track of this producer's writes to {self._topic} (error {code})"
            )
        if code == errors.MessageSizeTooLargeError.errno:
            raise LogError(f"topic {self._topic} needs a max.message.bytes of at least {MAX_BATCH_BYTES}")
        check(code, f"write to {self._topic}")


def _gzipped(batch: bytes) -> bytes:
    """Gzip is the one codec that every client reads without a further library.

    aiokafka's builder offers only level 9, which is many times slower and saves little more.
    """
    layout, start = DefaultRecordBase, DefaultRecordBase.HEADER_STRUCT.size
    packed = bytearray(batch[:start])
    packed += memoryview(cramjam.gzip.compress(memoryview(batch)[start:], level=1))
    if len(packed) >= len(batch):
        return batch
    struct.pack_into(">i", packed, layout.AFTER_LEN_OFFSET - 4, len(packed) - layout.AFTER_LEN_OFFSET)
    struct.pack_into(">h", packed, layout.ATTRIBUTES_OFFSET, layout.CODEC_GZIP)
    struct.pack_into(">I", packed, layout.CRC_OFFSET, calc_crc32c(packed[layout.ATTRIBUTES_OFFSET :]))
    return bytes(packed)
