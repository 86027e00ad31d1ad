"""Fetched record batches straight to `Batch` columns, with no ConsumerRecord for each record.

This is the only part of the log that reaches into aiokafka's private names.
"""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError

from streamrank.log.base import BATCH_BYTES
from streamrank.log.port import Batch, LogError

_LOG_APPEND_TIME = 1
# What a record costs in memory beside its value, so that tiny records make bounded batches too.
_RECORD_OVERHEAD = 32


def unpack(fetched: PartitionRecords, *, with_keys: bool, end: int | None = None) -> Iterator[Batch]:
    """The committed records of one fetch. Moves `fetched.next_fetch_offset` past all that it has seen."""
    while fetched._records.has_next() and (end is None or fetched.next_fetch_offset < end):
        try:
            batch = _take(fetched, with_keys, end)
        except (CorruptRecordException, UnsupportedCodecError) as error:
            raise LogError(
                f"cannot read partition {fetched._tp.partition} of {fetched._tp.topic} "
                f"at offset {fetched.next_fetch_offset:,}: {error}"
            ) from error
        if batch.offsets:
            yield batch


def fetch_in_batches(consumer: AIOKafkaConsumer) -> None:
    """Makes a started consumer read committed events by the `Batch`.

    Each record that it then returns has a `Batch` without keys as its value, and that batch's last offset.
    """
    fetcher = consumer._fetcher
    fetcher._isolation_level = READ_COMMITTED
    fetcher._records = _BatchedResults(fetcher._records)


class _BatchedResults(OrderedDict[TopicPartition, Any]):
    def __setitem__(self, where: TopicPartition, result: Any) -> None:
        if type(result) is FetchResult:
            result._partition_records._records_iterator = _as_records(result._partition_records)
        super().__setitem__(where, result)


def _as_records(fetched: PartitionRecords) -> Iterator[ConsumerRecord]:
    topic, partition = fetched._tp
    for batch in unpack(fetched, with_keys=False):
        offset, time = batch.offsets[-1], batch.times[-1]
        yield ConsumerRecord(topic, partition, offset, time, _LOG_APPEND_TIME, None, batch, None, 0, 0, ())


def _take(fetched: PartitionRecords, with_keys: bool, end: int | None) -> Batch:
    offsets: list[int] = []
    times: list[int] = []
    keys: list[bytes | None] = []
    values: list[bytes] = []
    size = 0
    while size < BATCH_BYTES and (stored := fetched._records.next_batch()) is not None:
        if not stored.validate_crc():
            raise CorruptRecordException("the checksum does not match")
        if _is_committed_data(fetched, stored):
            records, their_offsets = _within(stored, fetched.next_fetch_offset, end)
            offsets += their_offsets
            if stored.timestamp_type == _LOG_APPEND_TIME:
                times += [stored.max_timestamp] * len(records)
            else:
                times += [record.timestamp or 0 for record in records]
            if with_keys:
                keys += [record.key for record in records]
            their_values = [record.value or b"" for record in records]
            values += their_values
            size += sum(map(len, their_values)) + _RECORD_OVERHEAD * len(records)
        fetched.next_fetch_offset = max(fetched.next_fetch_offset, stored.next_offset)
        if end is not None and stored.next_offset >= end:
            break
    return Batch(offsets, times, keys, values)


def _within(stored: Any, start: int, end: int | None) -> tuple[list[Any], Sequence[int]]:
    records = list(stored)
    offsets = range(stored.base_offset, stored.next_offset)
    end = offsets.stop if end is None else end
    if len(records) == len(offsets) and start <= offsets.start and offsets.stop <= end:
        return records, offsets
    records = [record for record in records if start <= record.offset < end]
    return records, [record.offset for record in records]


def _is_committed_data(fetched: PartitionRecords, stored: Any) -> bool:
    if not stored.is_transactional:
        return not stored.is_control_batch
    fetched._consume_aborted_up_to(stored.base_offset)
    if not stored.is_control_batch:
        return stored.producer_id not in fetched._aborted_producers
    # Either kind of marker ends its producer's transaction. Compaction can leave one without its record.
    fetched._aborted_producers.discard(stored.producer_id)
    return False
