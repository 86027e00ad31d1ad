"""One worker on Kafka beside its peers, each reading the same topic of the same broker."""

import asyncio
import subprocess
import sys
from itertools import islice

import numpy as np
from confluent_kafka import Producer

from streamrank.messages.jsonbytes import dumps
from tests.benchmarks import live
from tests.benchmarks.tools import PEERS, SHARED, Stopwatch, scratch, vote_records
from tests.support import worlds
from tests.support.broker import Broker
from tests.support.jars import kafka_classpath

VOTES, ENTITIES, ROUNDS = 1_000_000, 1_000, 3


def held_back(broker, topic, records, compression="none"):
    """Sends in one transaction, so that all become readable at the moment of its commit."""
    settings = {"bootstrap.servers": broker, "transactional.id": topic, "compression.type": compression}
    settings |= {"transaction.timeout.ms": 600_000, "queue.buffering.max.messages": 0, "log_level": 0}
    producer = Producer(settings | {"partitioner": "murmur2_random", "batch.size": 65_536})
    producer.init_transactions()
    producer.begin_transaction()
    for key, value in records:
        producer.produce(topic, value, key)
    producer.flush()
    return producer


async def our_rate(broker, prefix, records, compression="none"):
    """From the commit to the published Bradley-Terry ranking of the last vote, through the Faust agent."""
    async with live.running(f"kafka://{broker}/{prefix}") as (log, _):
        producer = held_back(broker, f"{prefix}.events", records, compression)
        with Stopwatch() as watch:
            producer.commit_transaction()
            await live.published(log, len(records))
    return len(records) / watch.seconds


def peer_rate(broker, command, count=VOTES):
    with scratch() as folder:
        done = subprocess.run(
            [*command, broker, str(count), folder], capture_output=True, text=True, timeout=400
        )
    assert not done.returncode, done.stderr[-3000:]
    return float(done.stdout.split()[-1])


def python_peer(name):
    return [sys.executable, PEERS / f"{name}.py"]


def side_by_side(records, compression="none", **other_peers):
    """Rates by name. Ours is the median of several fresh workers, each on its own copy of the records."""
    with Broker(heap="2g") as started:
        broker = started.address
        prefixes = ["streamrank", *(f"again{n}" for n in range(1, ROUNDS))]
        rates = {
            "ours": np.median(
                [asyncio.run(our_rate(broker, each, records, compression)) for each in prefixes]
            )
        }
        rates["bare aiokafka"] = np.median(
            [peer_rate(broker, python_peer("bare_aiokafka")) for _ in range(ROUNDS)]
        )
        if (baseline := SHARED / "baseline" / "Elo.java").exists():
            rates["Kafka Streams"] = peer_rate(
                broker, ["java", "-cp", kafka_classpath("kafka-streams"), baseline]
            )
        for name, count in other_peers.items():
            rates[name.replace("_", " ").title()] = peer_rate(broker, python_peer(name), count)
    return rates


def described(rates):
    ours = rates.pop("ours")
    return f"{ours:,.0f}/s; " + "; ".join(
        f"{ours / rate:.2f}x {name} ({rate:,.0f}/s)" for name, rate in rates.items()
    )


def mixed_records():
    """Two fifths are votes with a judge and a time. The rest are impressions of ten, and their clicks."""
    rng = np.random.default_rng()
    lists = worlds.displayed_lists(rng, ENTITIES, VOTES * 3 // 10, 10)
    clicks = worlds.click_events(lists, worlds.luce_clicks(rng, rng.normal(size=ENTITIES), lists), "b0")
    for number, (key, value) in enumerate(vote_records(VOTES * 4 // 10, ENTITIES, name="e")):
        yield key, value[:-1] + b',"judge":"j%d","time":%d}' % (number % 500, 1_700_000_000_000 + number)
        yield from ((key, dumps(event)) for event in islice(clicks, 1 + number % 2))


def run():
    rates = side_by_side(list(vote_records(VOTES, ENTITIES)))
    yield "Votes with ids", described(rates), "6x Kafka Streams; 0.4x bare aiokafka"
    rates = side_by_side(
        list(vote_records(VOTES, ENTITIES, ids=False)), quix_streams=300_000, faust_table=30_000
    )
    yield "Votes without ids", described(rates), "1.5x Kafka Streams; 8x Quix Streams; 100x Faust Table"
    skewed = list(vote_records(VOTES, ENTITIES, skewed=True, name="a/rather/long/path/to/an/entity/" * 3))
    yield "With ids, skewed, 100-byte names, zstd batches", described(side_by_side(skewed, "zstd")), ""
    with Broker(heap="2g") as broker:
        rate = asyncio.run(our_rate(broker.address, "mixed", list(mixed_records()), "lz4"))
    yield "Votes, impressions and clicks mixed, lz4 batches", f"{rate:,.0f}/s", ""
