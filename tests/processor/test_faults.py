"""Real worker processes on a real broker. Each test ends equal to a replay, or in a clear refusal."""

import asyncio
import resource

import orjson
import pytest
from aiokafka import AIOKafkaProducer

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.processor.checkpoints import MANIFEST_KEY
from streamrank.tables import published
from tests.support.commands import STREAMRANK, streamrank
from tests.support.events import vote
from tests.support.servers import server
from tests.support.topics import administering, read_all, until

CAUGHT_UP = "caught up"


async def two_workers(site):
    workers = site.worker(), site.worker()
    for worker in workers:
        await site.hears(worker, CAUGHT_UP)
    return workers


async def has_checkpoint(site, partition=0):
    async def written():
        return MANIFEST_KEY in await published.read_table(site.log, Topic.CHECKPOINTS, partition)

    await until(written)


async def test_workers_are_killed_stopped_and_joined_under_load(site_at, kafka_url):
    async with site_at(kafka_url) as site:
        async with site.under_load():
            killed, stopped = await two_workers(site)
            for partition in range(4):
                await has_checkpoint(site, partition)
            killed.kill()
            await site.progresses()
            joined = site.worker()
            await site.hears(joined, "restored")
            assert stopped.terminate() == 0
            await site.hears(joined, CAUGHT_UP, times=4)
        await site.converges()


async def test_an_owner_paused_past_its_session_wakes_and_works_again(site_at, kafka_url):
    async with site_at(kafka_url) as site:
        async with site.under_load():
            paused, other = await two_workers(site)
            await site.progresses()
            paused.pause()
            await site.send(24)
            await site.progresses()
        await site.converges()
        paused.wake()
        async with site.under_load():
            assert other.terminate() == 0
            await site.progresses()
        await site.converges()


async def test_the_owner_repairs_what_a_stale_writer_overwrote(site_at, log_url):
    async with site_at(log_url, partitions=1) as site:
        site.worker()
        await site.send(100)
        await site.converges()
        stale = {
            topic: await published.read_table(site.log, topic, 0) for topic in (Topic.RATINGS, Topic.RANKINGS)
        }
        await site.send(100)
        await site.converges()
        for topic, table in stale.items():
            await site.log.append(topic, 0, [*table.items(), (b"stranger", b"{}")])
        await site.converges()


async def test_a_rebalance_while_the_queue_is_full_loses_and_repeats_nothing(site_at, kafka_url):
    async with site_at(kafka_url) as site:
        first = site.worker()
        await site.hears(first, CAUGHT_UP, times=4)
        second = site.worker()
        while CAUGHT_UP not in second.output and site.sent < 600_000:
            await site.send(30_000)
        await site.converges()


async def test_workers_outlast_a_broker_restart(site_at, private_broker):
    async with site_at(f"kafka://{private_broker.address}") as site:
        async with site.under_load():
            workers = await two_workers(site)
            await site.progresses()
            await asyncio.to_thread(private_broker.stop)
            await asyncio.to_thread(private_broker.start)
            await site.progresses()
        await site.converges()
        assert [worker.process.poll() for worker in workers] == [None, None]


async def test_aborted_transactions_never_count_and_a_last_marker_hangs_nothing(site_at, kafka_url, kafka):
    async with site_at(kafka_url, partitions=1) as site:
        topic = site.log.address.topic("events")

        async def transactions():
            async with AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic) as producer:
                for commits in (False, True, False):
                    await producer.begin_transaction()
                    for record in site.votes(400) if commits else [orjson.dumps(vote("X", "Y", board="b0"))]:
                        await producer.send(topic, record)
                    await producer.flush()
                    await (producer.commit_transaction if commits else producer.abort_transaction)()

        live = site.worker()
        await site.hears(live, CAUGHT_UP)
        await transactions()
        await site.progresses()
        await has_checkpoint(site)
        live.kill()
        await transactions()
        await site.hears(site.worker(), CAUGHT_UP)
        await site.converges()


async def test_compaction_and_a_damaged_checkpoint_change_nothing(site_at, kafka_url):
    async with site_at(kafka_url, partitions=1) as site, administering(kafka_url) as admin:
        for name in ("ratings", "rankings", "open", "checkpoints"):
            await admin.compact_eagerly(name)
        worker = site.worker()

        async def compacted():
            tables = (Topic.RANKINGS, Topic.CHECKPOINTS)
            return all([len(await read_all(site.log, t)) < (await site.log.bounds(t, 0))[1] for t in tables])

        async with site.under_load():
            await until(compacted)
            assert worker.terminate() == 0
            worker = site.worker()
            await site.hears(worker, "restored")
            assert worker.terminate() == 0
            chunk = next(
                key
                for key in await published.read_table(site.log, Topic.CHECKPOINTS, 0)
                if key != MANIFEST_KEY
            )
            await site.log.append(Topic.CHECKPOINTS, 0, [(chunk, b"damaged")])
            await site.hears(site.worker(), "replaying the log, because a chunk")
        await site.converges()


async def test_a_log_deleted_and_recreated_is_refused_and_then_rebuilt(site_at, kafka_url):
    async with site_at(kafka_url, partitions=1) as site, administering(kafka_url) as admin:
        worker = site.worker()
        await site.send(500)
        await has_checkpoint(site)
        worker.pause()
        await admin.delete("events")
        async with opened(kafka_url, create=True) as site.log:
            site.sent = 0
            await site.send(900)
            worker.wake()
            await site.hears(worker, "deleted and created again")
            assert await asyncio.to_thread(worker.process.wait, 60) == 1
            await site.hears(site.worker(), "the checkpoint is of another log")
            await site.converges()


async def test_a_log_whose_start_is_gone_is_refused_even_with_a_checkpoint(site_at, kafka_url):
    async with site_at(kafka_url, partitions=1) as site, administering(kafka_url) as admin:
        running = site.worker()
        await site.send(500)
        await has_checkpoint(site)
        await admin.delete_before("events", 0, 10)
        await site.hears(running, "events are gone")
        for command in (["run", "--no-http"], ["replay"]):
            done = await asyncio.to_thread(streamrank, *command, "--log", kafka_url, fails=True)
            assert "events are gone" in done.stderr


@pytest.mark.parametrize("partitions", [1, 3])
async def test_the_embedded_worker_survives_a_kill_and_refuses_a_second(site_at, tmp_path, partitions):
    async with site_at(str(tmp_path / "log.db"), partitions) as site:
        async with site.under_load():
            worker = site.worker()
            await has_checkpoint(site)
            second = await asyncio.to_thread(streamrank, "run", "--no-http", "--log", site.url, fails=True)
            assert "already" in second.stderr
            worker.kill()
            await site.hears(site.worker(), "restored")
        await site.converges()


async def test_variables_meant_for_other_programs_do_not_reach_faust(site_at, kafka_url, monkeypatch):
    others = {"APP_VERSION": "7", "BROKER_URL": "kafka://127.0.0.1:1", "TIMEZONE": "nowhere"}
    others |= {"WEB_PORT": "tcp://127.0.0.1:1", "FAUST_WEB_PORT": "tcp://127.0.0.1:1", "F_STRICT": "1"}
    others |= {"F_LOOP": "gevent", "DJANGO_SETTINGS_MODULE": "site.settings", "APP_ENV_PREFIX": "X"}
    for name, value in others.items():
        monkeypatch.setenv(name, value)
    async with site_at(kafka_url, partitions=1) as site, administering(kafka_url) as admin:
        await site.hears(site.worker(), CAUGHT_UP)
        assert [group for group in await admin.groups() if site.log.address.prefix in group] == [
            site.log.address.prefix
        ]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="changes the limits of a running process")
def test_readyz_knows_of_a_full_disk_and_of_room_on_it(tmp_path):
    def limit(size):
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with server([*STREAMRANK, "run"], {}, tmp_path) as running:
        running.wait_for("/readyz")
        limit(100_000)
        votes = [vote("A", "B")] * 5000
        assert running.http.post("/v1/events", json=votes).status_code == 503
        assert [running.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        limit(resource.RLIM_INFINITY)
        running.wait_for("/readyz")
        assert running.http.post("/v1/events", json=votes).is_success
