"""Records as other clients write them, read through the port and through an aiokafka consumer."""

import gc
import random

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.default_records import DefaultRecordBase, DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from streamrank.log.kafka import fetch_in_batches
from streamrank.log.kafka.columns import Fetch
from streamrank.log.kafka.reading import _fetch
from streamrank.log.port import Batch, LogError, Topic
from tests.support.topics import administering, read_all, until


async def consume(kafka, topic, start, end):
    """(offset, value) of each record, as Faust's driver would get them."""
    where, found = TopicPartition(topic, 0), []
    async with AIOKafkaConsumer(bootstrap_servers=kafka, fetch_max_wait_ms=50) as consumer:
        fetch_in_batches(consumer)
        consumer.assign([where])
        consumer.seek(where, start)
        while await consumer.position(where) < end:
            for record in (await consumer.getmany(timeout_ms=50, max_records=1)).get(where, []):
                for batch in record.value.batches():
                    found += zip(batch.offsets, batch.values, strict=True)
                assert found[-1][0] <= record.offset
    return found


def unpacked(data, start=0, with_keys=True):
    where = TopicPartition("votes", 0)
    fetched = PartitionRecords(where, MemoryRecords(data), None, start, None, None, True, READ_COMMITTED)
    return list(Fetch(fetched).batches(with_keys=with_keys))


def record_batch(*offsets):
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1000)
    for offset in offsets:
        builder.append(offset, 1000 + offset, b"k%d" % offset, b"v%d" % offset, [])
    return bytes(builder.build())


@pytest.mark.parametrize("compression", [None, "gzip", "snappy", "lz4", "zstd"])
async def test_compressed_batches(kafka, kafka_log, compression):
    topic, values = kafka_log.address.topic("events"), [b"%050d" % number for number in range(500)]
    async with AIOKafkaProducer(
        bootstrap_servers=kafka, compression_type=compression, linger_ms=20
    ) as producer:
        for value in values:
            await producer.send(topic, value, headers=[("from", b"elsewhere")])
    expected = list(enumerate(values))
    assert await read_all(kafka_log, Topic.EVENTS, 0, 7, 490) == expected[7:490]
    assert await consume(kafka, topic, 7, 500) == expected[7:]


async def test_a_fetch_that_unpacks_to_far_more_still_comes_in_bounded_batches(kafka, kafka_log):
    topic = kafka_log.address.topic("events")
    async with AIOKafkaProducer(bootstrap_servers=kafka, compression_type="zstd") as producer:
        for _ in range(40):
            await producer.send(topic, b"x" * 500_000)
    sizes = [len(batch.values) async for batch in kafka_log.read(Topic.EVENTS, 0, 0, 40)]
    assert sum(sizes) == 40
    assert max(sizes) <= 6
    assert [offset for offset, _ in await consume(kafka, topic, 0, 40)] == list(range(40))


async def test_only_committed_records_are_read_and_a_marker_may_end_the_range(kafka, kafka_log):
    topic = kafka_log.address.topic("events")

    async def ends_at(end):
        return (await kafka_log.bounds(Topic.EVENTS, 0))[1] == end

    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic) as producer:
        for number, commit in enumerate([True, False, True, False]):
            await producer.begin_transaction()
            await producer.send_and_wait(topic, b"committed" if commit else b"aborted")
            await kafka_log.append(Topic.EVENTS, 0, [(None, b"plain")])
            assert await ends_at(3 * number)
            await (producer.commit_transaction() if commit else producer.abort_transaction())
            await until(lambda end=3 * number + 3: ends_at(end))
    expected = [
        (0, b"committed"),
        (1, b"plain"),
        (4, b"plain"),
        (6, b"committed"),
        (7, b"plain"),
        (10, b"plain"),
    ]
    for start in range(13):
        for end in range(start, 13):
            within = [record for record in expected if start <= record[0] < end]
            assert await read_all(kafka_log, Topic.EVENTS, 0, start, end) == within
    assert await consume(kafka, topic, 0, 12) == expected


async def test_a_compacted_gap_may_lie_within_the_range_or_end_it(kafka_url, kafka_log):
    async with administering(kafka_url) as admin:
        await admin.compact_eagerly("ratings")
    await kafka_log.append(Topic.RATINGS, 0, [(b"a", b"a"), (b"x", b"old"), (b"b", b"b"), (b"x", b"old")])
    await kafka_log.append(Topic.RATINGS, 0, [(b"x", b"old")])

    async def compacted():
        await kafka_log.append(Topic.RATINGS, 0, [(b"x", b"new")])
        return await read_all(kafka_log, Topic.RATINGS, 0, 0, 5) == [(0, b"a"), (2, b"b")]

    await until(compacted)
    assert await read_all(kafka_log, Topic.RATINGS, 0, 3, 5) == []


async def test_another_client_reads_what_we_write(kafka, kafka_log):
    await kafka_log.append(Topic.OPEN, 0, [(b"a", b"1"), (b"a", None)])
    topic = kafka_log.address.topic("open")
    async with AIOKafkaConsumer(topic, bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer:
        records = [await consumer.getone() for _ in range(2)]
    assert [(record.key, record.value) for record in records] == [(b"a", b"1"), (b"a", None)]


def test_producer_times_and_gaps_within_a_batch_are_kept():
    assert unpacked(record_batch(0, 2, 5), start=1) == [
        Batch([2, 5], [1002, 1005], [b"k2", b"k5"], [b"v2", b"v5"])
    ]
    assert unpacked(record_batch(0), with_keys=False) == [Batch([0], [1000], (), [b"v0"])]


def test_a_batch_cut_short_by_the_fetch_size_is_left_for_the_next_fetch():
    assert [batch.values for batch in unpacked(record_batch(0) + record_batch(1)[:-3])] == [[b"v0"]]


def test_a_damaged_batch_is_an_error():
    with pytest.raises(LogError, match="partition 0 of votes at offset 0"):
        unpacked(record_batch(0).replace(b"v0", b"v1"))


async def test_a_fetch_is_freed_without_the_garbage_collector(kafka_log):
    await kafka_log.append(Topic.EVENTS, 0, [(None, b"record")])
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is PartitionRecords for each in gc.get_objects())
        assert await read_all(kafka_log, Topic.EVENTS) == [(0, b"record")]
        assert sum(type(each) is PartitionRecords for each in gc.get_objects()) == before
    finally:
        gc.enable()


async def test_outputs_are_gzipped_where_that_helps_and_a_plain_consumer_reads_them(kafka, kafka_log):
    rows = [(b"k%d" % number, b'{"rating":%d}' % number if number % 9 else None) for number in range(3_000)]
    noise, topic = [(b"noise", random.Random(0).randbytes(900_000))], kafka_log.address.topic("ratings")
    for records in (rows, noise):
        await kafka_log.append(Topic.RATINGS, 0, records)
    stored = (await _fetch(kafka_log._cluster, topic, 0, 0))._records
    codecs = [stored.next_batch().compression_type for _ in range(2)]
    assert codecs == [DefaultRecordBase.CODEC_GZIP, DefaultRecordBase.CODEC_NONE]
    async with AIOKafkaConsumer(topic, bootstrap_servers=kafka, auto_offset_reset="earliest") as consumer:
        messages = [await consumer.getone() for _ in rows + noise]
    assert [(message.key, message.value) for message in messages] == rows + noise
