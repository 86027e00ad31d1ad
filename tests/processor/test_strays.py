"""Records that ordinary producers put on the wrong partition, on a real broker."""

import asyncio

import orjson
from aiokafka import AIOKafkaProducer

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.processor.hosting import processing
from streamrank.tables import published
from tests.support.commands import streamrank
from tests.support.events import event, settings, vote
from tests.support.tools import output_of, tool
from tests.support.topics import administering, until


async def command(*arguments):
    return await asyncio.to_thread(streamrank, *arguments)


async def replayed(url):
    """Each board's count of events, digest and "now"."""
    lines = (await command("replay", "--log", url, "--format", "json")).stdout.splitlines()
    return {
        each["board"]: (each["events"], each["digest"], each["as_of"]) for each in map(orjson.loads, lines)
    }


async def ends(log):
    return [await log.bounds(Topic.EVENTS, n) for n in await log.partitions_of(Topic.EVENTS)]


async def test_librdkafkas_records_count_once_each_through_kills_and_added_partitions(
    site_at, kafka_url, kafka
):
    async def produce(count, keyed):
        """Without ids, so that a second copy would count if nothing prevented it."""
        votes = [orjson.loads(record) | {"id": None} for record in site.votes(count)]
        lines = [f"{each['board']}|" * keyed + orjson.dumps(each).decode() + "\n" for each in votes]
        how = ["-K", "|"] if keyed else ["-X", "sticky.partitioning.linger.ms=0"]
        kcat = [tool("kcat"), "-P", "-b", kafka, "-t", site.log.address.topic("events"), *how]
        await asyncio.to_thread(output_of, *kcat, input="".join(lines))

    async with site_at(kafka_url, partitions=6) as site, administering(kafka_url) as admin:
        await produce(600, keyed=True)
        for grown in (False, True):
            worker = site.worker()
            await site.progresses()
            if grown:
                await admin.grow("events", 8)
            await produce(3000, keyed=False)
            await produce(3000, keyed=True)
            worker.kill()
        worker = site.worker()
        await site.progresses()
        await site.converges()
        audit = (await command("audit", "--log", kafka_url)).stdout
        assert "Audit passed" in audit and "Rejected" not in audit and "Not counted" not in audit


async def test_strays_survive_an_export_before_and_after_they_are_copied(kafka_url, tmp_path, monkeypatch):
    async def restored(name):
        (export := tmp_path / f"{name}.jsonl").write_text(
            (await command("export", "--log", kafka_url)).stdout
        )
        await command("import", export, "--log", tmp_path / f"{name}.db")
        return export, await replayed(tmp_path / f"{name}.db")

    async def counted():
        return [(each.events, each.settings.model) for each in await published.rankings(log)] == [(5, "elo")]

    async with opened(kafka_url, create=True, partitions=2) as log:
        home = log.partition_for(Topic.EVENTS, b"b")
        click = event("click", impression="i", entity="A")
        await log.append(Topic.EVENTS, home, [(None, orjson.dumps(each)) for each in (vote("A", "B"), click)])
        strays = [vote("B", "C"), vote("B", "C"), click, settings("*", model="elo")]
        await log.append(Topic.EVENTS, 1 - home, [(None, orjson.dumps(each) + b" \n") for each in strays])
        _, before = await restored("before")
        async with processing(log):
            await until(counted)
        export, after = await restored("after")
        assert before == after == await replayed(kafka_url) == await replayed(export)
        assert "rejected" not in export.read_text()

        written = await ends(log)
        monkeypatch.setattr("streamrank.processor.checkpoints._VERSION", "next")
        async with processing(log) as processor:
            await until(lambda: asyncio.sleep(0, processor.ready))
        assert await ends(log) == written, "a replay copies nothing again"


async def test_strays_that_the_first_release_rejected_stay_rejected_and_are_reported(
    site_at, kafka_url, kafka, tmp_path
):
    stray = orjson.dumps(vote("A", "B", board="b0"))
    async with opened(kafka_url, create=True, partitions=2) as log:
        wrong = 1 - log.partition_for(Topic.EVENTS, b"b0")
        records = [stray, stray, b"garbage", orjson.dumps(settings("*", model="elo"))]
        await log.append(Topic.EVENTS, wrong, [(None, record) for record in records])
    async with AIOKafkaProducer(bootstrap_servers=kafka) as producer:
        await producer.send_and_wait(log.address.topic("meta"), b'{"format":1,"partitions":2}', b"log")

    async with site_at(kafka_url, partitions=2) as site:
        await site.log.append(Topic.EVENTS, wrong, [(None, record) for record in site.votes(1)])
        worker = site.worker()
        await site.progresses()
        await site.converges()
        await site.hears(worker, "rejected 4 record(s)")
        audit, show = [await command(name, "--log", kafka_url) for name in ("audit", "show")]
        for text in (worker.output, audit.stdout, show.stderr):
            assert f"2 like partition {wrong}, offset 0: misrouted" in text
            assert "not valid JSON" in text and "did not reach all 2 partitions" in text
        assert "Rejected in the log: 4 records" in audit.stdout and "4 records" in show.stderr

        (export := tmp_path / "export.jsonl").write_text((await command("export", "--log", kafka_url)).stdout)
        await command("import", export, "--rejected", "--log", kafka_url)
        assert (await replayed(kafka_url))["b0"][0] == 4
