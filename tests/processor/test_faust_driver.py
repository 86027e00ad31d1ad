"""Each override of Faust's private parts, on a real broker."""

import asyncio
import os
from pathlib import Path

import orjson
import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.processor.faust_app import FaustHost
from streamrank.processor.service import Processor
from streamrank.processor.tuning import Tuning
from tests.support.events import vote
from tests.support.topics import until

LISTENING = "0A"
VOTE = orjson.dumps(vote("A", "B"))


class Listener(Processor):
    """Records what Faust delivers, and claims whatever position the test gives it."""

    claimed = None

    def position(self, number):
        return self.claimed

    async def accept(self, number, batch, end):
        self.delivered.append(batch)


@pytest.fixture
async def hosted(kafka_url, tmp_path):
    async with opened(kafka_url, create=True) as log:
        listener = Listener(log, Tuning())
        listener.delivered = []
        host = FaustHost(log, listener, Tuning(), str(tmp_path))
        host.app.consumer.commit_interval = 0.1
        running = asyncio.create_task(host.run())

        async def delivering():
            await log.append(Topic.EVENTS, 0, [(None, VOTE)])
            return listener.delivered

        await until(delivering)
        yield log, listener, host.app
        running.cancel()
        await asyncio.wait([running])


async def delivered_up_to(listener, offset):
    async def reached():
        return listener.delivered[-1].offsets[-1] >= offset

    await until(reached)
    return [value for batch in listener.delivered for value in batch.values]


async def test_a_fetch_is_one_event_and_leaves_no_gaps_or_acks_behind(hosted, kafka):
    log, listener, app = hosted
    last = await log.append(Topic.EVENTS, 0, [(None, VOTE)] * 5000)
    await delivered_up_to(listener, last)
    assert max(len(batch.values) for batch in listener.delivered) > 1000
    listener.claimed, where = last - 7, TopicPartition(log.address.topic("events"), 0)
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()

    async def committed():
        offsets = await admin.list_consumer_group_offsets(log.address.prefix)
        return where in offsets and offsets[where].offset == last - 7

    try:
        await until(committed)
    finally:
        await admin.close()
    assert not any(app.consumer._gap.values()) and not any(app.consumer._acked.values())


async def test_a_full_queue_pauses_nothing(hosted):
    *_, app = hosted
    [where] = app.consumer.assignment()
    app.consumer.on_buffer_full(where)
    assert where in app.consumer._get_active_partitions()


async def test_aborted_records_are_not_delivered(hosted, kafka):
    log, listener, _ = hosted
    topic = log.address.topic("events")
    async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic) as producer:
        await producer.begin_transaction()
        await producer.send_and_wait(topic, b"aborted")
        await producer.abort_transaction()
    last = await log.append(Topic.EVENTS, 0, [(None, b"not even JSON")])
    assert set(await delivered_up_to(listener, last)) == {VOTE, b"not even JSON"}


async def test_the_consumer_skips_what_a_checkpoint_covers(hosted):
    log, listener, app = hosted
    app.consumer.stop_flow()
    last = await log.append(Topic.EVENTS, 0, [(None, VOTE.ljust(1000))] * 60_000)
    listener.claimed = last
    app.consumer.resume_flow()
    assert len(await delivered_up_to(listener, last)) < 30_000


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="reads the socket table that Linux keeps")
async def test_faust_opens_no_port(hosted):
    states = socket_states()
    assert states and LISTENING not in states


def socket_states():
    ours = {
        os.path.realpath(descriptor).rpartition("[")[2][:-1] for descriptor in Path("/proc/self/fd").iterdir()
    }
    sockets = [
        line.split()
        for table in Path("/proc/net").glob("tcp*")
        for line in table.read_text().splitlines()[1:]
    ]
    return [state for _, _, _, state, _, _, _, _, _, inode, *_ in sockets if inode in ours]


async def test_a_rebalance_that_finds_the_proposal_channel_full_does_not_stop_proposals(hosted):
    _, listener, app = hosted
    calls, may_return = [], asyncio.Event()

    async def propose():
        calls.append(await may_return.wait())

    async def ask():
        listener.proposals_due.set()
        await asyncio.sleep(0.01)
        return len(calls) > 5

    listener.propose = propose
    for _ in range(10):
        await ask()
    assert listener.proposals_due.is_set(), "the relay waits for room"
    app.flow_control.clear()
    may_return.set()
    await until(ask)
