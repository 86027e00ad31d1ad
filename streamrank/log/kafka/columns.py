"""Fetched record batches straight to `Batch` columns, with no ConsumerRecord for each record.

This is the only part of the log that reaches into aiokafka's private names.
"""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Iterator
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


def without_cycle(fetched: PartitionRecords) -> PartitionRecords:
    """Drops aiokafka's own iterator, which refers back to the fetch and so keeps it in memory."""
    del fetched._records_iterator
    return fetched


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
    start, size = fetched.next_fetch_offset, 0
    while size < BATCH_BYTES and (stored := fetched._records.next_batch()) is not None:
        if not stored.validate_crc():
            raise CorruptRecordException("the checksum does not match")
        if _is_committed_data(fetched, stored):
            before = len(values)
            # Each record is let go before the next is made, which is twice as fast as listing them.
            if stored.timestamp_type == _LOG_APPEND_TIME and not with_keys:
                for record in stored:
                    offsets.append(record.offset)
                    values.append(record.value or b"")
                times += [stored.max_timestamp] * (len(values) - before)
            else:
                for record in stored:
                    offsets.append(record.offset)
                    times.append(record.timestamp or 0)
                    keys.append(record.key)
                    values.append(record.value or b"")
            size += sum(map(len, values[before:])) + _RECORD_OVERHEAD * (len(values) - before)
        fetched.next_fetch_offset = max(start, stored.next_offset)
        if end is not None and stored.next_offset >= end:
            break
    # The broker sends whole record batches, so the first and the last may reach outside the range.
    first, last = bisect_left(offsets, start), len(offsets) if end is None else bisect_left(offsets, end)
    for column in (offsets, times, keys, values):
        del column[last:], column[:first]
    return Batch(offsets, times, keys if with_keys else (), values)


def _is_committed_data(fetched: PartitionRecords, stored: Any) -> bool:
    if not stored.is_transactional:
        return not stored.is_control_batch
    fetched._consume_aborted_up_to(stored.base_offset)
    if not stored.is_control_batch:
        return stored.producer_id not in fetched._aborted_producers
    # Either kind of marker ends its producer's transaction. Compaction can leave one without its record.
    fetched._aborted_producers.discard(stored.producer_id)
    return False
