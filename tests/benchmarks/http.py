"""The gateway's speed, against a real `streamrank run`.

The load generator shares the machine with the server, so it speaks HTTP over bare sockets.
"""

import asyncio
import math
import random
import time
import uuid
from contextlib import asynccontextmanager

import orjson

from tests.benchmarks.tools import scratch
from tests.support.broker import Broker
from tests.web.site import answer, entities, serving, won

JUDGES, ENTITIES, SECONDS = 16, 100, 8
PRODUCERS, BATCH, BATCHES, BATCH_ENTITIES = 4, 5_000, 200, 1_000


def run():
    with Broker() as broker, scratch() as folder:
        for back_end, url in (("Kafka", f"kafka://{broker.address}"), ("embedded", f"{folder}/log.db")):
            with serving("run", "--log", url) as site:
                for measure in (_judging, _posting):
                    work, measured, target = measure(site, site.http.base_url.port)
                    yield f"{work}, {back_end}", measured, target


def _judging(site, port):
    board = f"judged-{uuid.uuid4().hex[:8]}"
    site.send(entities(board, ENTITIES))
    strength = {entry["entity"]: random.gauss(0, 2) for entry in site.ranking(board)["entries"]}

    async def judge(name):
        offsets = []
        async with _connection(port) as call:
            while time.perf_counter() < began + SECONDS:
                if question := await call(f"GET /v1/boards/{board}/next?judge={name}"):
                    a, b = map(strength.get, question["shown"])
                    outcome = "a" if random.random() < 1 / (1 + math.exp(b - a)) else "b"
                    vote = orjson.dumps(answer(question, judge=name, outcome=outcome))
                    offsets.append((await call("POST /v1/events", vote))["offsets"][board])
        return offsets

    began = time.perf_counter()
    offsets = asyncio.run(_together(judge(f"judge-{number}") for number in range(JUDGES)))
    _check_counted(site, board, max(offsets), ENTITIES + len(offsets))
    rate = len(offsets) / (time.perf_counter() - began)
    return (
        f"{JUDGES} judges on {ENTITIES} entities, every vote counted",
        f"{rate:,.0f} loops/s",
        "440 loops/s",
    )


def _posting(site, port):
    board, names = f"posted-{uuid.uuid4().hex[:8]}", [f"entity-{number}" for number in range(BATCH_ENTITIES)]
    bodies = [
        orjson.dumps([won(board, *random.sample(names, 2), id=f"{batch}-{n}") for n in range(BATCH)])
        for batch in range(BATCHES)
    ]

    async def produce(first):
        async with _connection(port) as call:
            return [
                (await call("POST /v1/events", body))["offsets"][board] for body in bodies[first::PRODUCERS]
            ]

    began = time.perf_counter()
    offsets = asyncio.run(_together(map(produce, range(PRODUCERS))))
    _check_counted(site, board, max(offsets), BATCH * BATCHES)
    rate = BATCH * BATCHES / (time.perf_counter() - began)
    return (
        f"Posts of {BATCH:,} votes with ids, through to the ranking",
        f"{rate:,.0f} events/s",
        "100,000 events/s",
    )


def _check_counted(site, board, offset, events):
    assert site.http.get(f"/v1/boards/{board}/offset?at_least={offset}&wait=30").json()["reached"]
    assert site.ranking(board)["events"] == events


async def _together(clients):
    return [offset for offsets in await asyncio.gather(*clients) for offset in offsets]


@asynccontextmanager
async def _connection(port):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)

    async def call(line, body=b""):
        writer.write(
            f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
        )
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 204"):
            return None
        assert head.startswith(b"HTTP/1.1 200"), head
        return orjson.loads(await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0])))

    try:
        yield call
    finally:
        writer.close()
