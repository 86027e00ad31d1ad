"""The gateway's speed, against a real `streamrank run`.

The load generator shares the machine with the server, so it speaks HTTP over bare sockets.
"""

import asyncio
import math
import random
import time
import uuid
from contextlib import asynccontextmanager
from functools import partial
from statistics import median

import orjson

from tests.benchmarks.tools import scratch
from tests.support.broker import Broker
from tests.web.site import answer, entities, serving, tasks, won

JUDGES, ENTITIES, TASKS, SECONDS = 16, 100, 20, 8
LARGE_BOARD, SEARCHES = 12_000, 5
PRODUCERS, BATCH, BATCHES, BATCH_ENTITIES = 4, 5_000, 200, 1_000


def run():
    with Broker() as broker, scratch() as folder:
        for back_end, url in (("Kafka", f"kafka://{broker.address}"), ("embedded", f"{folder}/log.db")):
            with serving("run", "--log", url) as site:
                for measure in (_judging, partial(_judging, on_tasks=True), _posting, _searching):
                    work, measured, target = measure(site, site.http.base_url.port)
                    yield f"{work}, {back_end}", measured, target


def _judging(site, port, on_tasks=False):
    board = f"judged-{uuid.uuid4().hex[:8]}"
    events = entities(board, ENTITIES)
    if on_tasks:
        responses = {each["entity"]: "word " * 200 for each in events}
        events += tasks(board, {f"task-{number}": "Why?" for number in range(TASKS)}, responses)
    site.send(events)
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
    _check_counted(site, board, max(offsets), len(events) + len(offsets))
    rate = len(offsets) / (time.perf_counter() - began)
    return (
        f"{JUDGES} judges on {ENTITIES} entities{f' and {TASKS} tasks' * on_tasks}, every vote counted",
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


def _searching(site, _):
    board, names = f"searched-{uuid.uuid4().hex[:8]}", [f"entity-{number}" for number in range(LARGE_BOARD)]
    site.send(entities(board, names, strategy="none"))
    seconds = []
    for name in names[-SEARCHES:]:
        site.send([won(board, *random.sample(names, 2)) for _ in range(BATCH)])
        began = time.perf_counter()
        assert site.ranking(board, params={"search": name})["entries"][0]["entity"] == name
        seconds.append(time.perf_counter() - began)
    return f"First search of {LARGE_BOARD:,} entities after a fit", f"{1000 * median(seconds):.0f} ms", ""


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
