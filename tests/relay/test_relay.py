import asyncio
import io
import subprocess
import sys
import uuid
from collections import Counter
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import fastavro
import orjson
import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete

from streamrank import relay as relay_module
from streamrank.engine.fold import Fold
from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions
from streamrank.log import opened
from streamrank.log.kafka import Address
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.port import LogUnavailable, Topic
from streamrank.relay import relay
from streamrank.relay.topic import ForeignTopic
from streamrank.tables.writer import append_events
from tests.files.reading import metarank_click, metarank_list, ubi_click, ubi_item, ubi_query
from tests.support.commands import STREAMRANK

VOTE = {"type": "comparison", "a": "x", "b": "y", "outcome": "a"}
FOLLOWER = """
import asyncio, sys
from streamrank.files.options import ReadOptions
from streamrank.log import open_log
from streamrank.relay import relay

async def main(source, log):
    report = lambda progress: print(progress.appended, flush=True)
    await relay(source, await open_log(log), ReadOptions(), follow=True, on_progress=report)

asyncio.run(main(*sys.argv[1:]))
"""


class Foreign:
    def __init__(self, kafka, admin):
        self.kafka, self.admin, self.name = kafka, admin, f"telemetry-{uuid.uuid4().hex[:8]}"
        self.url = f"kafka://{kafka}/{self.name}"

    async def create(self):
        await self.admin.create_topics([NewTopic(self.name, 2, 1)])
        await self.has_partitions(2)

    async def has_partitions(self, count):
        cluster = Cluster(Address.parse(self.url))
        async with asyncio.timeout(20):
            while True:
                if (await cluster.describe([self.name])).get(self.name, 0) == count:
                    break
                await asyncio.sleep(0.01)
        cluster.close()

    async def send(self, partition, *records):
        async with AIOKafkaProducer(bootstrap_servers=self.kafka, enable_idempotence=True) as producer:
            values = [record if type(record) is bytes else orjson.dumps(record) for record in records]
            await asyncio.gather(*[await producer.send(self.name, v, partition=partition) for v in values])


@pytest.fixture
async def topic(kafka):
    await (admin := AIOKafkaAdminClient(bootstrap_servers=kafka)).start()
    await (foreign := Foreign(kafka, admin)).create()
    yield foreign
    await admin.close()


@pytest.fixture
async def log(tmp_path):
    async with opened(str(tmp_path / "log.db"), create=True, partitions=2) as log:
        yield log


async def run(topic, log, registry=None, **options):
    """The account of one run, and the problems that it reported."""
    problems = []

    def report(progress):
        problems.extend(progress.problems)

    return await relay(
        topic.url, log, ReadOptions(**options), follow=False, on_progress=report, schema_registry=registry
    ), problems


@asynccontextmanager
async def following(topic, log):
    """Gives a function that waits until the progress meets a condition."""
    reports = asyncio.Queue()
    task = asyncio.create_task(
        relay(topic.url, log, ReadOptions(), follow=True, on_progress=reports.put_nowait)
    )

    async def until(condition):
        while not condition(await asyncio.wait_for(reports.get(), 20)):
            pass

    yield until
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def logged(log):
    records = []
    for partition in range(log.partitions):
        async for batch in log.read(Topic.EVENTS, partition, *await log.bounds(Topic.EVENTS, partition)):
            records += batch.values
    return records


async def counted(log):
    """How many events the fold counts."""
    records = await logged(log)
    folded = Fold().apply(records)
    assert folded.rejects == []
    return len(records) - folded.repeats


async def clicks(log):
    events = map(orjson.loads, await logged(log))
    return Counter((e["board"], e["impression"], e["entity"]) for e in events if e["type"] == "click")


async def test_a_second_run_appends_only_what_is_new(topic, log_url):
    async with opened(log_url, create=True, partitions=2) as log:
        await topic.send(0, VOTE, VOTE)
        await topic.send(1, VOTE | {"board": "cups"})
        assert (await run(topic, log))[0].summary == "Read 3 new records and appended 3 events."
        await topic.send(1, VOTE)
        assert [(await run(topic, log))[0].read for _ in range(2)] == [1, 0]
        assert Counter(orjson.loads(r)["board"] for r in await logged(log)) == {topic.name: 3, "cups": 1}
        assert await counted(log) == 4
        assert (await run(topic, log, board="other"))[0].appended == 4


async def test_bad_records_are_reported_and_the_stream_goes_on(topic, log):
    nearly_too_big = {"type": "settings", "board": "*", "id": "s", "settings": {}, "pad": ""}
    nearly_too_big["pad"] = "." * (512 * 1024 - len(orjson.dumps(nearly_too_big)))
    late = ubi_click("r", 1) | {"timestamp": 1e300}
    await topic.send(1, b"\xff", VOTE | {"b": "x"}, {"hello": 1}, b"", nearly_too_big, late, VOTE)
    progress, problems = await run(topic, log)
    causes = [
        "not a JSON object",
        "compared with itself",
        "no `type`",
        "not a JSON object",
        "limit",
        "timestamp",
    ]
    for offset, (problem, cause) in enumerate(zip(sorted(problems), causes, strict=True)):
        assert problem.startswith(f"partition 1, offset {offset}: ")
        assert cause in problem
    assert (progress.left_out, await counted(log)) == ({"bad records": 6}, 1)


@pytest.mark.parametrize(("shown", "click"), [(metarank_list, metarank_click), (ubi_query, ubi_click)])
async def test_clicks_find_their_list_across_partitions_and_restarts(topic, log, shown, click):
    await topic.send(0, click("never", 1), click("late", 1), click("now", 1), click("now", 2, "like"))
    await topic.send(1, shown("now", "hats"))
    first, _ = await run(topic, log)
    assert (first.waiting, first.left_out) == (2, {"other actions": 1})
    await topic.send(1, shown("late", "socks"), click("now", 2))
    assert [(await run(topic, log))[0].waiting for _ in range(2)] == [1, 1]
    assert await clicks(log) == {("hats", "now", "1"): 1, ("socks", "late", "1"): 1, ("hats", "now", "2"): 1}


async def test_lists_that_come_item_by_item_or_share_an_id(topic, log):
    await topic.send(0, ubi_item("r", "cap", 2), ubi_click("r", "cap", "purchase"), ubi_query("s", "hats"))
    await topic.send(1, {"query_id": "r", "user_query": "caps"}, ubi_item("r", "fez", 1))
    await run(topic, log)
    other = {"client_id": "v"}
    await topic.send(0, ubi_query("s", "hats") | other, ubi_click("s", 1) | other, ubi_click("s", 2))
    assert [(await run(topic, log))[0].appended for _ in range(2)] == [3, 0]
    events = list(map(orjson.loads, await logged(log)))
    lists = {e["id"]: (e["board"], e["shown"], e["judge"]) for e in events if e["type"] == "impression"}
    assert {(e["type"], e["entity"]): lists[e["impression"]] for e in events if "entity" in e} == {
        ("conversion", "cap"): ("caps", ["fez", "cap"], "u"),
        ("click", "1"): ("hats", ["1", "2"], "v"),
        ("click", "2"): ("hats", ["1", "2"], "u"),
    }


async def test_a_follower_ends_a_list_when_no_more_items_come(topic, log, monkeypatch):
    monkeypatch.setattr(relay_module, "_QUIET_S", 0.2)
    await topic.send(0, ubi_item("r", "cap", 1), ubi_click("r", "cap"), ubi_item("r", "fez", 2))
    async with following(topic, log) as until:
        await until(lambda progress: progress.appended == 2)
    assert orjson.loads((await logged(log))[0])["shown"] == ["cap", "fez"]


async def test_a_topic_of_the_users_own_json_needs_a_map(topic, log):
    page = {"query": "hats", "hits": {"ids": [1, 2]}, "clicked": [2]}
    await topic.send(0, page, {"specversion": "1.0", "data": page}, {"schema": {}, "payload": page})
    progress, problems = await run(topic, log)
    assert (progress.took_nothing, "--map" in problems[0]) == (True, True)
    runs = [(await run(topic, log, map="board=query,shown=hits.ids,chosen=clicked"))[0] for _ in range(2)]
    assert [(each.appended, each.took_nothing) for each in runs] == [(3, False), (0, False)]
    assert await counted(log) == 3


async def test_the_command_fails_if_it_took_nothing(topic, tmp_path):
    await topic.send(0, {"hello": 1})
    command = *STREAMRANK, "import", topic.url, "--log", tmp_path / "log.db"
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)
    assert (done.returncode, "nothing in the topic could be used" in done.stderr) == (1, True)


@pytest.fixture
def registry():
    """A mock. It answers with what `replies` holds for the path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = server.replies.get(self.path, (404, {"error_code": 40403}))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(orjson.dumps(body))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.url = {}, f"http://me:secret@127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def test_records_framed_for_a_schema_registry(topic, log, registry):
    side = {"type": "enum", "name": "Side", "symbols": ["a", "b"]}
    kinds = dict.fromkeys(["type", "a", "b"], "string") | {"outcome": "Side", "weight": ["null", "double"]}
    kinds["time"] = {"type": "long", "logicalType": "timestamp-millis"}
    schema = {"type": "record", "name": "Vote", "fields": [{"name": k, "type": v} for k, v in kinds.items()]}
    fastavro.parse_schema(side, named := {})
    fastavro.schemaless_writer(
        avro := io.BytesIO(), fastavro.parse_schema(schema, named), VOTE | {"time": 10**12}
    )
    framed = [(10, avro.getvalue()), (2, orjson.dumps(VOTE)), (3, b"{}"), (4, b"\0"), (10, b"\xff")]
    await topic.send(0, *(b"\0" + schema_id.to_bytes(4) + payload for schema_id, payload in framed))

    assert "--schema-registry" in (await run(topic, log))[1][0]
    for status in (503, 401):
        registry.replies["/schemas/ids/10"] = status, {"error_code": status}
        with pytest.raises(StreamrankError, match=f"answered {status}") as caught:
            await run(topic, log, registry.url)
        assert "secret" not in str(caught.value)
    references = [{"name": "Side", "subject": "side", "version": 1}]
    registry.replies = {
        "/schemas/ids/10": (200, {"schema": orjson.dumps(schema).decode(), "references": references}),
        "/subjects/side/versions/1": (200, {"schema": orjson.dumps(side).decode()}),
        "/schemas/ids/2": (200, {"schema": "{}", "schemaType": "JSON"}),
        "/schemas/ids/4": (200, {"schema": "message Vote {}", "schemaType": "PROTOBUF"}),
    }
    _, problems = await run(topic, log, registry.url)
    for problem, cause in zip(problems, ["no schema 3", "PROTOBUF", "not an Avro record"], strict=True):
        assert cause in problem
    first, second = map(orjson.loads, await logged(log))
    assert (first["time"], first["outcome"], second["a"]) == ("2001-09-09T01:46:40Z", "a", "x")


async def test_a_follower_takes_new_partitions_and_lists_from_elsewhere(topic, log, monkeypatch):
    monkeypatch.setattr(relay_module, "_NEW_PARTITIONS_S", 0.05)
    async with following(topic, log) as until:
        await topic.send(0, ubi_click("r", 1))
        await until(lambda progress: progress.waiting == 1)
        await append_events(log, [b'{"type":"impression","board":"hats","id":"r","shown":["1","2"]}'])
        await until(lambda progress: progress.appended == 1)
        await topic.admin.create_partitions({topic.name: NewPartitions(3)})
        await topic.has_partitions(3)
        await topic.send(2, ubi_click("r", 2))
        await until(lambda progress: progress.appended == 2)
    assert await clicks(log) == {("hats", "r", "1"): 1, ("hats", "r", "2"): 1}


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize("failing", range(3))
async def test_a_run_that_fails_at_any_write_loses_and_doubles_nothing(
    topic, log, monkeypatch, failing, written
):
    await topic.send(0, ubi_click("r", 1), VOTE, VOTE | {"board": "cups"})
    await topic.send(1, VOTE, ubi_query("r", "hats"), VOTE)
    append_all, calls = log.append_all, []

    async def unreliable(*arguments):
        calls.append(arguments)
        if len(calls) <= failing:
            return await append_all(*arguments)
        if written and len(calls) == failing + 1:
            await append_all(*arguments)
        raise LogUnavailable("no answer")

    with monkeypatch.context() as patch, pytest.raises(LogUnavailable):
        patch.setattr(log, "append_all", unreliable)
        await run(topic, log)
    await run(topic, log)
    assert await counted(log) == 6


async def test_no_bookmark_follows_a_failed_write(topic, log, monkeypatch):
    await topic.send(0, VOTE, VOTE)
    await topic.send(1, VOTE)
    read, append_all = ForeignTopic.read, log.append_all
    writing, queued = asyncio.Event(), asyncio.Event()

    async def second_during_the_write(self, partition, *bounds):
        async for batch in read(self, partition, *bounds):
            if partition == 1:
                await writing.wait()
                queued.set()
            yield batch

    async def failing_once(*_):
        monkeypatch.setattr(log, "append_all", lambda *a: asyncio.shield(append_all(*a)))
        writing.set()
        await queued.wait()
        raise LogUnavailable("no answer")

    monkeypatch.setattr(log, "append_all", failing_once)
    with monkeypatch.context() as patch, pytest.raises(LogUnavailable):
        patch.setattr(ForeignTopic, "read", second_during_the_write)
        await run(topic, log)
    # Writes are in order, so any that was under way has ended.
    await append_events(log, [orjson.dumps(VOTE | {"board": "cups"})])
    await run(topic, log)
    assert await counted(log) == 4


async def test_kill_9_counts_each_record_once(topic, kafka_url):
    # Padded, so that they take many batches.
    await topic.send(0, *[VOTE | {"pad": "." * 8_000}] * 1_500)
    await topic.send(1, *[ubi_click(f"r{n}", 1) for n in range(100)])
    async with opened(kafka_url, create=True, partitions=2) as log:
        command = sys.executable, "-c", FOLLOWER, topic.url, kafka_url
        follower = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
        try:
            while not int(await asyncio.wait_for(follower.stdout.readline(), 30)):
                pass
        finally:
            follower.kill()
            await follower.wait()
        await topic.send(0, *[ubi_query(f"r{n}", f"q{n % 7}") for n in range(100)])
        progress, _ = await run(topic, log)
        assert (progress.read < 1_700, progress.waiting, await counted(log)) == (True, 0, 1_700)


async def test_a_topic_that_was_created_again_is_read_from_its_start(topic, log):
    await topic.send(0, VOTE, VOTE)
    await run(topic, log)
    await topic.admin.delete_topics([topic.name])
    await topic.has_partitions(0)
    await topic.create()
    await topic.send(0, VOTE, VOTE, VOTE)
    await run(topic, log)
    assert await counted(log) == 5


async def test_records_that_expired_unread_are_reported(topic, log):
    await topic.send(0, VOTE)
    await run(topic, log)
    await topic.send(0, VOTE, VOTE, VOTE)
    await topic.admin.delete_records({TopicPartition(topic.name, 0): RecordsToDelete(3)})
    _, problems = await run(topic, log)
    assert ("offsets 1 to 2 were deleted" in problems[0], await counted(log)) == (True, 2)


async def test_what_cannot_be_relayed(kafka, kafka_url):
    refusals = {
        f"{kafka_url}.events": "own topic",
        f"{kafka_url}.events".replace("127.0.0.1", "localhost"): "own topic",
        f"{kafka_url}.absent": "does not exist",
        f"kafka://{kafka}": "name the topic",
    }
    async with opened(kafka_url, create=True) as log:
        for url, cause in refusals.items():
            with pytest.raises(StreamrankError, match=cause):
                await relay(url, log, ReadOptions(), follow=False, on_progress=print)
