"""All that a worker of release 0.1.0 left behind, checkpoints included. Never regenerate these files."""

import asyncio
import gzip
import logging
from base64 import b64decode
from pathlib import Path

import orjson
import pytest
from aiokafka import AIOKafkaProducer

from streamrank import pruning
from streamrank.log import opened
from streamrank.log.kafka import Address
from streamrank.messages.outputs import RELEASE
from streamrank.processor.hosting import processing
from streamrank.pruning.criteria import Criteria
from streamrank.tables import published
from tests.support.commands import streamrank
from tests.support.topics import administering, until

FOLDER = Path(__file__).with_name("release-0.1.0")
# Lets the records keep the append times that they had.
GIVEN_TIMES = {
    "message.timestamp.type": "CreateTime",
    "message.timestamp.after.max.ms": str(2**62),
    "retention.ms": "-1",
}


async def restore_topics(url):
    address = Address.parse(url, {})
    async with administering(url) as admin, AIOKafkaProducer(bootstrap_servers=address.brokers) as producer:
        for name, topic in orjson.loads(gzip.decompress((FOLDER / "topics.json.gz").read_bytes())).items():
            await admin.create(name, len(topic["partitions"]), topic["config"] | GIVEN_TIMES)
            for partition, records in enumerate(topic["partitions"]):
                for time, key, value in records:
                    key, value = (text and b64decode(text) for text in (key, value))
                    await producer.send(address.topic(name), value, key, partition, time)
            await producer.flush()
            await admin.configure(name, topic["config"])


@pytest.fixture
async def saved(log_url):
    """Puts the log in place, and gives the file of the rankings that 0.1.0 published from it."""
    if log_url.startswith("kafka"):
        await restore_topics(log_url)
        return FOLDER / "kafka-rankings.jsonl"
    Path(log_url).write_bytes(gzip.decompress((FOLDER / "log.db.gz").read_bytes()))  # noqa: ASYNC240
    return FOLDER / "sqlite-rankings.jsonl"


async def test_a_worker_takes_over_and_the_saved_rankings_stay_useful(log_url, saved, caplog):
    caplog.set_level(logging.INFO)
    evidence = [
        (each["events"], each["digest"]) for each in map(orjson.loads, saved.read_bytes().splitlines())
    ]
    async with opened(log_url, create=True) as log:
        async with processing(log):

            async def is_current():
                return {ranking.release for ranking in await published.rankings(log)} == {RELEASE}

            await until(is_current)
        assert [(ranking.events, ranking.digest) for ranking in await published.rankings(log)] == evidence
        assert caplog.text.count("the checkpoint is from another version") == 2

        async with processing(log) as restarted:

            async def is_ready():
                return restarted.ready

            await until(is_ready)
        assert caplog.text.count("restored up to offset") == 2

        await asyncio.to_thread(streamrank, "audit", "--log", log_url)
        old = await asyncio.to_thread(streamrank, "audit", "--ranking", saved, "--log", log_url, fails=True)
        assert old.returncode == 3
        assert "today it has rank" in old.stdout and "audit with streamrank 0.1.0" in old.stdout
        assert (
            await pruning.prune(log, await pruning.survey(log, Criteria(judges=frozenset({"j1"}))))
        ).removed


def test_a_ranking_of_that_release_with_other_evidence_fails(tmp_path):
    (tmp_path / "log.db").write_bytes(gzip.decompress((FOLDER / "log.db.gz").read_bytes()))
    ranking = orjson.loads((FOLDER / "sqlite-rankings.jsonl").read_bytes().splitlines()[0])
    (tmp_path / "saved.json").write_bytes(orjson.dumps(ranking | {"digest": "0" * 64}))
    done = streamrank("audit", "--ranking", tmp_path / "saved.json", "--log", tmp_path / "log.db", fails=True)
    assert (done.returncode, "digest is" in done.stdout) == (1, True)
