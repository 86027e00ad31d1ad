"""Fetched record batches straight to `Batch` columns, with no ConsumerRecord for each record.

This is the only part of the log that reaches into aiokafka's private names.
"""

from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult, PartitionRecords
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError

from streamrank.log.port import Batch, LogError

_LOG_APPEND_TIME = 1
# A batch is handed over at about this size, so that it is still in the processor's cache when it is folded.
_BATCH_BYTES = 2**19
# What a record costs in memory beside its value, so that tiny records make bounded batches too.
_RECORD_OVERHEAD = 32


class Fetch:
    """The committed record batches of one fetch, still packed. They can be unpacked once, in any thread."""

    def __init__(self, fetched: PartitionRecords) -> None:
        """Moves `fetched.next_fetch_offset` past them."""
        self._where, self._stored = fetched._tp, deque[Any]()
        self._start = self.end = fetched.next_fetch_offset
        try:
            while (stored := fetched._records.next_batch()) is not None:
                if not stored.validate_crc():
                    raise CorruptRecordException("the checksum does not match")
                if _is_committed_data(fetched, stored):
                    self._stored.append(stored)
                fetched.next_fetch_offset = self.end = max(self.end, stored.next_offset)
        except CorruptRecordException as error:
            # What lies before the damage is good, and the next fetch will meet it first.
            if self.end == self._start:
                raise self._unreadable(self.end, error) from error

    def __bool__(self) -> bool:
        return bool(self._stored)

    def batches(self, *, with_keys: bool = False, end: int | None = None) -> Iterator[Batch]:
        while self._stored and (end is None or self._stored[0].base_offset < end):
            batch = self._take(with_keys, end)
            # The broker sends whole record batches, so the first and the last may reach outside the range.
            first, last = (
                batch.index_of(self._start),
                len(batch.offsets) if end is None else batch.index_of(end),
            )
            if first < last:
                yield batch if last - first == len(batch.offsets) else batch.part(first, last)

    def _take(self, with_keys: bool, end: int | None) -> Batch:
        offsets: list[int] = []
        times: list[int] = []
        keys: list[bytes | None] = []
        values: list[bytes] = []
        size = 0
        while size < _BATCH_BYTES and self._stored and (end is None or self._stored[0].base_offset < end):
            stored, before = self._stored.popleft(), len(values)
            try:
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
            except (CorruptRecordException, UnsupportedCodecError) as error:
                raise self._unreadable(stored.base_offset, error) from error
            size += sum(map(len, values[before:])) + _RECORD_OVERHEAD * (len(values) - before)
        return Batch(offsets, times, keys if with_keys else (), values)

    def _unreadable(self, offset: int, error: Exception) -> LogError:
        topic, partition = self._where
        return LogError(f"cannot read partition {partition} of {topic} at offset {offset:,}: {error}")


def without_cycle(fetched: PartitionRecords) -> PartitionRecords:
    """Drops aiokafka's own iterator, which refers back to the fetch and so keeps it in memory."""
    del fetched._records_iterator
    return fetched


def fetch_in_batches(consumer: AIOKafkaConsumer) -> None:
    """Makes a started consumer read committed events by the `Fetch`.

    Each record that it then returns has a `Fetch` as its value, and the last offset that this covers.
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
    if fetch := Fetch(fetched):
        yield ConsumerRecord(
            topic, partition, fetch.end - 1, 0, _LOG_APPEND_TIME, None, fetch, None, 0, 0, ()
        )


def _is_committed_data(fetched: PartitionRecords, stored: Any) -> bool:
    if not stored.is_transactional:
        return not stored.is_control_batch
    fetched._consume_aborted_up_to(stored.base_offset)
    if not stored.is_control_batch:
        return stored.producer_id not in fetched._aborted_producers
    # Either kind of marker ends its producer's transaction. Compaction can leave one without its record.
    fetched._aborted_producers.discard(stored.producer_id)
    return False
