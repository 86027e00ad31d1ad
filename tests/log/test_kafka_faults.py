import asyncio
import itertools
import socket
from contextlib import asynccontextmanager, closing, suppress

import pytest
from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.produce import ProduceRequest

from streamrank.log import open_log, opened
from streamrank.log.kafka import cluster, connection, layout, producer
from streamrank.log.port import LogError, LogUnavailable, Topic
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


async def test_the_errors_of_a_broker_that_stops_and_starts_pass(kafka_log, monkeypatch):
    await kafka_log.append(Topic.EVENTS, 0, [(None, b"x")])
    ask, faults = connection.Connection.ask, ["error -1", "no brokers", "unknown topic", "unknown topic"]

    async def faulty(self, request):
        response = await ask(self, request)
        if faults and isinstance(request, FetchRequest if faults[0] == "error -1" else MetadataRequest):
            fault = faults.pop(0)
            if fault == "error -1":
                [(topic, [(partition, _, *rest)])] = response.topics
                response.topics = [(topic, [(partition, -1, *rest)])]
            else:
                response.topics = [(3, topic, False, []) for _, topic, *_ in response.topics]
                response.brokers = [] if fault == "no brokers" else response.brokers
        return response

    monkeypatch.setattr(connection.Connection, "ask", faulty)
    assert await read_all(kafka_log, Topic.EVENTS) == [(0, b"x")]
    assert not faults


async def test_a_stale_view_at_the_start_does_not_change_the_partition_count(kafka_url, monkeypatch):
    async with opened(kafka_url, create=True, partitions=2), administering(kafka_url) as admin:
        await admin.grow("events", 3)
    describe, stale = cluster.Cluster.describe, [{}]

    async def at_first_stale(*arguments):
        found = await describe(*arguments)
        return stale.pop() if stale else found

    monkeypatch.setattr(cluster.Cluster, "describe", at_first_stale)
    async with opened(kafka_url, create=True) as log:
        assert (log.partitions, stale) == (2, [])


async def test_a_slow_link_is_not_taken_for_a_silent_broker(kafka_log, monkeypatch):
    host, port = kafka_log.address.endpoints[0]
    flowing, links = asyncio.Event(), set()

    async def trickle(reader, writer):
        with closing(writer), suppress(OSError):
            while await flowing.wait() and (data := await reader.read(8192)):
                writer.write(data)
                await asyncio.sleep(0.02)

    async def link(near_reader, near_writer):
        links.add(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection(host, port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(trickle(near_reader, far_writer), trickle(far_reader, near_writer))

    flowing.set()
    async with await asyncio.start_server(link, "127.0.0.1") as server:
        slow = connection.Connection(kafka_log.address, *server.sockets[0].getsockname())
        await slow.connect()
        # A fetch of this record takes over twice as long as the silence allowed.
        await kafka_log.append(Topic.EVENTS, 0, [(None, value := bytes(900_000))])
        monkeypatch.setattr(connection, "SILENCE_S", 1.0)
        fetch = FetchRequest(0, 1, 2**20, 0, [(kafka_log.address.topic("events"), [(0, 0, 2**20)])])
        assert value in (await slow.ask(fetch)).topics[0][1][0][-1]
        flowing.clear()
        with pytest.raises(TimeoutError):
            await slow.ask(fetch)
        slow.close()
        for task in links:
            task.cancel()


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


async def test_three_brokers_hold_three_replicas_and_one_may_die(private_broker, monkeypatch, caplog):
    monkeypatch.setattr(producer, "WRITE_PATIENCE_S", 120)
    async with opened(early := f"kafka://{private_broker.address}/early", create=True):
        assert "Too few replicas" not in caplog.text
    with pytest.raises(LogError, match="replication factor"):
        await open_log(f"{early}-too", create=True, replicas=3)
    with private_broker.peer(2) as second, private_broker.peer(3):
        url = f"kafka://{private_broker.address}"
        async with administering(url) as admin:

            async def joined():
                return await admin.brokers() == 3

            await until(joined)
            async with opened(early, create=True):
                assert "early.events has 1" in caplog.text
            # Each broker leads one partition. The one that dies is the only one in the URL.
            async with (
                opened(f"kafka://{second.address}", create=True, partitions=3) as log,
                traffic(log) as progress,
            ):
                assert await admin.replicas("events") == await admin.replicas("rankings") == [3, 3, 3]
                assert (await admin.config("events"))["min.insync.replicas"] == "2"
                await asyncio.to_thread(second.kill)
                await progress()
        async with opened(f"{url}/late", create=True), administering(f"{url}/late") as admin:
            assert await admin.brokers() == 2
            assert await admin.replicas("events") == [3]
