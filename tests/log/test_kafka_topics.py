import asyncio

import pytest
from aiokafka import AIOKafkaProducer

from streamrank.log import open_log, opened
from streamrank.log.kafka import cluster
from streamrank.log.port import TABLES, LogError, Topic
from tests.support.topics import administering, read_all

GOOD = {"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"}


@pytest.fixture
async def admin(kafka_url):
    async with administering(kafka_url) as admin:
        yield admin


async def partitions_on_opening(url, **options):
    async with opened(url, **options) as log:
        return log.partitions


async def test_new_topics_are_configured_to_keep_what_they_must(kafka_url, admin):
    await partitions_on_opening(kafka_url, create=True, partitions=2)
    assert await admin.partitions() == dict.fromkeys(Topic, 2) | {"requests": 8, "meta": 1}
    kept = GOOD | {"cleanup.policy": "delete", "retention.bytes": "-1"}
    assert kept.items() <= (await admin.config("events")).items()
    assert (await admin.config("requests"))["retention.ms"] == "86400000"
    for table in TABLES:
        config = await admin.config(table)
        assert (config["cleanup.policy"], config["segment.bytes"]) == ("compact", "16777216")


async def test_nothing_is_created_without_being_asked(kafka_url, admin):
    with pytest.raises(LogError, match="there is no log"):
        await open_log(kafka_url)
    await admin.create("events", 2, GOOD)
    async with opened(kafka_url) as log:
        assert log.partitions == 2
        assert await log.append(Topic.EVENTS, 1, [(None, b"x")]) == 0
        for call in (log.bounds(Topic.RANKINGS, 0), log.append(Topic.REJECTS, 0, [(None, b"x")])):
            with pytest.raises(LogError, match="does not exist"):
                await call
    assert await admin.partitions() == {"events": 2}


@pytest.mark.parametrize(
    ("name", "config", "fix"),
    [
        ("events", {}, "message.timestamp.type=LogAppendTime,retention.ms=-1"),
        ("events", GOOD | {"cleanup.policy": "compact"}, "cleanup.policy=delete"),
        ("events", GOOD | {"retention.bytes": "1000000000"}, "retention.bytes=-1"),
        ("rankings", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact"),
        ("checkpoints", {}, "cleanup.policy=compact"),
    ],
)
async def test_a_topic_that_would_lose_records_is_refused_with_its_fix(
    kafka, kafka_url, admin, name, config, fix
):
    await admin.create(name, 1, config)
    with pytest.raises(LogError) as refusal:
        await open_log(kafka_url, create=True)
    topic = f"{kafka_url.rpartition('/')[2]}.{name}"
    assert str(refusal.value).endswith(
        f"kafka-configs.sh --bootstrap-server {kafka} --alter --entity-type topics --entity-name {topic}"
        f" --add-config {fix}"
    )
    assert await admin.partitions() == {name: 1}
    await admin.configure(name, config | dict(pair.split("=") for pair in fix.split(",")))
    assert await partitions_on_opening(kafka_url, create=True) == 1


async def test_a_table_that_is_compacted_at_once_is_reported_with_its_fix(kafka_url, admin, caplog):
    await admin.create("rankings", 1, {"cleanup.policy": "compact"})
    await partitions_on_opening(kafka_url, create=True)
    assert caplog.text.count("--add-config min.compaction.lag.ms=10000") == 1


async def test_an_existing_topic_is_adopted_and_its_count_outlasts_added_partitions(kafka_url, admin):
    await admin.create("events", 3, GOOD)
    assert await partitions_on_opening(kafka_url, create=True) == 3
    await admin.grow("events", 5)
    for create in (False, True):
        async with opened(kafka_url, create=create) as log:
            assert log.partitions == 3
            assert await log.partitions_of(Topic.EVENTS) == range(5)
            assert await log.partitions_of(Topic.RANKINGS) == range(3)
            assert await log.bounds(Topic.EVENTS, 4) == (0, 0)
    with pytest.raises(LogError, match="created with 3"):
        await open_log(kafka_url, create=True, partitions=5)


async def test_a_log_deleted_and_created_again(kafka_url, admin):
    await partitions_on_opening(kafka_url, create=True, partitions=2)
    for asked, count in [(None, 2), (3, 3)]:
        await admin.delete("events")
        assert await partitions_on_opening(kafka_url, create=True, partitions=asked) == count
        assert await partitions_on_opening(kafka_url) == count
        assert (await admin.partitions())["rankings"] == count
    await admin.delete("events")
    await admin.create("events", 1, GOOD)
    assert await partitions_on_opening(kafka_url, create=True) == 1


async def test_a_topic_deleted_while_in_use_is_an_error_and_is_not_created_again(
    kafka_log, admin, monkeypatch
):
    monkeypatch.setattr(cluster, "_UNKNOWN_FOR_S", 0.2)
    await kafka_log.append(Topic.EVENTS, 0, [(None, b"x")])
    follower = asyncio.ensure_future(anext(kafka_log.read(Topic.EVENTS, 0, 1)))
    await admin.delete("events")
    for call in (follower, kafka_log.append(Topic.EVENTS, 0, [(None, b"x")])):
        with pytest.raises(LogError, match="deleted while in use"):
            await call
    assert "events" not in await admin.partitions()


async def test_a_start_that_is_gone_is_an_error_for_events_only(kafka_log, admin):
    for topic in (Topic.EVENTS, Topic.REJECTS):
        await kafka_log.append(topic, 0, [(None, b"x")] * 5)
        await admin.delete_before(topic, 0, 3)
        assert await kafka_log.bounds(topic, 0) == (3, 5)
    assert await read_all(kafka_log, Topic.REJECTS) == [(3, b"x"), (4, b"x")]
    with pytest.raises(LogError, match="events are gone"):
        await read_all(kafka_log, Topic.EVENTS)


@pytest.mark.parametrize(
    ("meta", "cause"), [(b'{"format":2}', "upgrade"), (b"?", "not written by streamrank")]
)
async def test_a_newer_or_foreign_format_is_refused(kafka, kafka_url, kafka_log, meta, cause):
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        await producer.send_and_wait(kafka_log.address.topic("meta"), meta, key=b"log")
    with pytest.raises(LogError, match=cause):
        await open_log(kafka_url)


async def test_a_topic_with_a_small_size_limit_names_the_setting(kafka_log, admin):
    await admin.configure("events", GOOD | {"max.message.bytes": "1000"})
    with pytest.raises(LogError, match=r"max\.message\.bytes"):
        await kafka_log.append(Topic.EVENTS, 0, [(None, b"x" * 2000)])
    assert await kafka_log.append(Topic.EVENTS, 0, [(None, b"x")]) == 0
