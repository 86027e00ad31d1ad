import asyncio
import itertools
import socket
from contextlib import asynccontextmanager

import pytest
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.produce import ProduceRequest

from streamrank.log import open_log, opened
from streamrank.log.kafka import cluster, layout, producer
from streamrank.log.port import LogUnavailable, Topic
from tests.support.topics import administering, read_all, until


@pytest.mark.parametrize(("listening", "cause"), [(False, "cannot connect to"), (True, "timed out")])
async def test_an_unreachable_or_silent_broker_is_a_clear_error(monkeypatch, listening, cause):
    monkeypatch.setattr(layout, "_OPEN_PATIENCE_S", 0.1)
    monkeypatch.setattr(cluster, "_CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(LogUnavailable, match=cause) as refusal:
            await open_log(f"kafka://{address}", create=True)
    assert address in str(refusal.value)


async def test_one_live_broker_in_the_url_is_enough(kafka_url):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url = kafka_url.replace("//", f"//127.0.0.1:{dead.getsockname()[1]},")
        async with opened(url, create=True) as log:
            assert await log.append(Topic.EVENTS, 0, [(None, b"x")]) == 0


async def test_a_write_whose_answer_is_lost_is_sent_again_and_stored_once(kafka_log, monkeypatch):
    send, writes = AIOKafkaConnection.send, []

    async def lose(answer):
        await answer
        raise KafkaConnectionError

    def lossy(connection, request):
        answer = send(connection, request)
        if isinstance(request, ProduceRequest):
            writes.append(request)
            if len(writes) in (1, 3, 12):
                return lose(answer)
        return answer

    monkeypatch.setattr(AIOKafkaConnection, "send", lossy)
    values = [b"%0100000d" % number for number in range(100)]
    offsets = await kafka_log.append_all(Topic.EVENTS, {0: [(None, value) for value in values]})
    assert len(writes) > 20
    assert list(offsets[0]) == list(range(100))
    assert await read_all(kafka_log, Topic.EVENTS) == list(enumerate(values))


@asynccontextmanager
async def traffic(log):
    """Writes to and follows every partition, and checks that each record arrives once and in order.

    Gives a function that waits until more has come through on all of them.
    """
    followed = [0] * log.partitions

    async def write(partition):
        for first in itertools.count(0, 20):
            records = [(None, b"%d" % number) for number in range(first, first + 20)]
            assert await log.append(Topic.EVENTS, partition, records) == first + 19

    async def follow(partition):
        async for batch in log.read(Topic.EVENTS, partition):
            for value in batch.values:
                assert int(value) == followed[partition]
                followed[partition] += 1

    async def progress():
        before = list(followed)

        async def made():
            return all(now >= then + 500 for now, then in zip(followed, before, strict=True))

        await until(made, 120)

    async with asyncio.TaskGroup() as group:
        tasks = [
            group.create_task(job(number)) for job in (write, follow) for number in range(log.partitions)
        ]
        await progress()
        yield progress
        for task in tasks:
            task.cancel()


async def test_writers_and_followers_outlast_a_broker_restart(private_broker, monkeypatch):
    monkeypatch.setattr(producer, "WRITE_PATIENCE_S", 120)
    async with opened(f"kafka://{private_broker.address}", create=True) as log:
        async with traffic(log) as progress:
            await asyncio.to_thread(private_broker.kill)
            await asyncio.to_thread(private_broker.start)
            await progress()

        await log.append(Topic.OPEN, 0, [(b"k", b"before")])
        await asyncio.to_thread(private_broker.stop)
        with monkeypatch.context() as impatient:
            impatient.setattr(producer, "WRITE_PATIENCE_S", 0.2)
            with pytest.raises(LogUnavailable, match=private_broker.address):
                await log.append(Topic.OPEN, 0, [(b"k", b"during")])
        await asyncio.to_thread(private_broker.start)
        await log.append(Topic.OPEN, 0, [(b"k", b"after")])
        assert await read_all(log, Topic.OPEN) == [(0, b"before"), (1, b"after")]


async def test_three_brokers_hold_three_replicas_and_one_may_die(private_broker, monkeypatch):
    monkeypatch.setattr(producer, "WRITE_PATIENCE_S", 120)
    with private_broker.peer(2) as second, private_broker.peer(3):
        url = f"kafka://{private_broker.address}"
        async with administering(url) as admin:

            async def joined():
                return await admin.brokers() == 3

            await until(joined)
            # Each broker leads one partition. The one that dies is the only one in the URL.
            async with (
                opened(f"kafka://{second.address}", create=True, partitions=3) as log,
                traffic(log) as progress,
            ):
                assert await admin.replicas("events") == await admin.replicas("rankings") == [3, 3, 3]
                assert (await admin.config("events"))["min.insync.replicas"] == "2"
                await asyncio.to_thread(second.kill)
                await progress()
