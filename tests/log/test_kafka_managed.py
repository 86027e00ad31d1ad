"""A broker as a platform team runs it: with ACLs, quotas and a policy for new topics."""

import asyncio
import os
import re
import time
import uuid
from contextlib import closing
from pathlib import Path

import orjson
import pytest
from aiokafka.protocol.admin import CreateAclsRequest, DescribeAclsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

from streamrank.log import open_log, opened
from streamrank.log.kafka import Address, connection
from streamrank.log.kafka.cluster import Cluster
from streamrank.log.port import LogError, Topic
from streamrank.processor.hosting import processing
from streamrank.tables import published
from streamrank.tables.writer import append_events
from tests.support.broker import Broker
from tests.support.commands import streamrank
from tests.support.events import vote
from tests.support.manual import ROOT
from tests.support.tools import output_of, tool
from tests.support.topics import administering, read_all, until

USERS = ("worker", "gateway", "producer", "auditor", "historian", "pruner", "slow")
OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Alter": 7, "DescribeConfigs": 10}
TOPIC, GROUP, LITERAL, PREFIXED, ALLOW = 2, 3, 3, 4, 3
TEXT = String("utf-8")
ENTITY = "entity", Array(("kind", TEXT), ("name", TEXT))


class QuotaSet(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32), ("entries", Array(("code", Int16), ("detail", TEXT), ENTITY))
    )


class SetQuotaStruct(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, QuotaSet
    SCHEMA = Schema(
        (
            "entries",
            Array(ENTITY, ("changes", Array(("key", TEXT), ("value", Float64), ("remove", Boolean)))),
        ),
        ("validate_only", Boolean),
    )


class SetQuota(Request[SetQuotaStruct]):
    """AlterClientQuotas, which aiokafka lacks."""

    API_KEY = 49

    def __init__(self, user, **rates):
        self._entry = [("user", user)], [(key, float(rate), False) for key, rate in rates.items()]

    def build(self, struct):
        return struct([self._entry], False)


@pytest.fixture(scope="module")
def broker(kafka_jars, tmp_path_factory):
    classes = tmp_path_factory.mktemp("policy")
    output_of(tool("javac"), "-cp", kafka_jars, "-d", classes, Path(__file__).with_name("ManagedPolicy.java"))
    users = " ".join(f'user_{user}="secret"' for user in USERS)
    settings = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:slow",
        "create.topic.policy.class.name": "ManagedPolicy",
        "group.min.session.timeout.ms": 6000,
        "quota.window.num": 2,
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
            f"org.apache.kafka.common.security.plain.PlainLoginModule required {users};"
        ),
    }
    with Broker(settings, protocols=["SASL_PLAINTEXT"], plugins=[classes]) as broker:
        yield broker


class Tenant:
    """One prefix on the broker, and its users."""

    def __init__(self, broker, monkeypatch):
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        self.root_url = f"kafka://{broker.address}/{self.prefix}"
        self.url = f"kafka://127.0.0.1:{broker.ports['SASL_PLAINTEXT']}/{self.prefix}"
        self._monkeypatch = monkeypatch

    def log_in(self, user):
        for name, value in {"PROTOCOL": "SASL_PLAINTEXT", "USERNAME": user, "PASSWORD": "secret"}.items():
            self._monkeypatch.setenv(f"STREAMRANK_KAFKA_{name}", value)

    async def ask(self, request):
        with closing(Cluster(Address.parse(self.root_url, {}))) as cluster:
            return await cluster.ask(request)

    async def allow(self, user, operation, name):
        kind, pattern = GROUP if name == "group" else TOPIC, PREFIXED if name == ".*" else LITERAL
        resource = self.prefix + {"group": "", ".*": "."}.get(name, name)
        acl = kind, resource, pattern, f"User:{user}", "*", OPERATIONS[operation], ALLOW
        await self.ask(CreateAclsRequest(*acl))

        async def in_force():
            return (await self.ask(DescribeAclsRequest(*acl))).resources

        await until(in_force)

    async def act_as(self, role):
        """With the ACLs that the manual lists for the role, and no others."""
        [acls] = re.findall(
            rf"^\| {role.title()} \|.*\| (.*) \|$", (ROOT / "docs/kafka.md").read_text(), re.M
        )
        for grant in acls.split(";"):
            operations, _, resources = grant.partition(" on ")
            for name in re.findall(r"\.[\w*]+|group", resources):
                for operation in re.findall(r"[A-Z]\w+", operations):
                    await self.allow(role, operation, name)
        self.log_in(role)

    async def run(self, *arguments, **options):
        return await asyncio.to_thread(streamrank, *arguments, "--log", self.url, **options)


@pytest.fixture
def tenant(broker, monkeypatch):
    return Tenant(broker, monkeypatch)


def votes(*boards):
    return [orjson.dumps(vote("fig", "nut", board=board, judge="ann")) for board in boards]


async def published_events(log, count):
    async def counted():
        return sum(ranking.events for ranking in await published.rankings(log)) == count

    await until(counted)


async def test_each_role_works_with_the_acls_in_the_manual(tenant):
    await tenant.act_as("worker")
    async with opened(tenant.url, create=True, partitions=3) as log, processing(log):
        for role in ("producer", "gateway"):
            await tenant.act_as(role)
            async with opened(tenant.url) as theirs:
                await append_events(theirs, votes("a", "b", "c"))
        await published_events(log, 6)
    async with opened(tenant.url) as theirs:
        await published_events(theirs, 6)
    await tenant.act_as("auditor")
    assert "3 rankings" in (await tenant.run("audit")).stdout
    await tenant.act_as("historian")
    assert len((await tenant.run("export")).stdout.splitlines()) == 6
    assert orjson.loads((await tenant.run("replay", "b", "--format", "json")).stdout)["events"] == 2
    async with opened(tenant.url) as theirs:
        for refused in (append_events(theirs, votes("a")), published.rankings(theirs)):
            with pytest.raises(LogError, match="an ACL is missing"):
                await refused

    await tenant.act_as("pruner")
    assert "Removed 6 records" in (await tenant.run("prune", "--forget", "ann", "--yes")).stdout
    await tenant.allow("historian", "Read", ".kept")
    tenant.log_in("historian")
    async with opened(tenant.url) as theirs:
        assert [len(await read_all(theirs, Topic.EVENTS, partition)) for partition in range(3)] == [1, 1, 1]


async def test_added_partitions_do_not_mislead_a_reader_who_cannot_see_the_first_count(tenant):
    async with opened(tenant.root_url, create=True, partitions=2) as log:
        await append_events(log, votes(*"abcdefgh"))
    async with administering(tenant.root_url) as admin:
        await admin.grow("events", 5)
    await tenant.act_as("historian")
    with pytest.raises(LogError, match=r"also needs Read on topic \w+\.meta"):
        await open_log(tenant.url)
    await tenant.allow("historian", "Read", ".meta")
    async with opened(tenant.url) as log:
        assert log.partitions == 2


async def test_a_policy_costs_only_the_settings_that_it_refuses(tenant):
    async with opened(tenant.root_url, create=True), administering(tenant.root_url) as admin:
        assert (await admin.config("events"))["retention.ms"] == "-1"
        kept = {"cleanup.policy": "compact", "min.compaction.lag.ms": "10000", "segment.ms": "14400000"}
        assert kept.items() <= (await admin.config("rankings")).items()
        assert (await admin.config("requests"))["retention.ms"] == "86400000"


async def test_a_policy_that_would_expire_events_is_refused(broker):
    with pytest.raises(LogError, match=r"retention\.ms may not be -1"):
        await open_log(f"kafka://{broker.address}/expiring", create=True)


async def test_writers_readers_and_workers_slow_down_to_a_quota(tenant, monkeypatch):
    rate, answers, ask_all = 1_200_000, [], connection.Connection.ask_all

    async def recorded(*arguments, **options):
        responses = await ask_all(*arguments, **options)
        answers.extend(responses)
        return responses

    await tenant.ask(SetQuota("slow", producer_byte_rate=rate, consumer_byte_rate=rate))
    tenant.log_in("slow")
    records = [orjson.dumps(vote("fig", "nut", padding=os.urandom(20_000).hex())) for _ in range(125)]
    async with opened(tenant.url, create=True) as log:
        monkeypatch.setattr(connection.Connection, "ask_all", recorded)
        began = time.monotonic()
        await append_events(log, records)
        assert time.monotonic() - began >= sum(answer.throttle_time_ms for answer in answers) / 1000 > 0
        answers.clear()
        assert await read_all(log, Topic.EVENTS) == list(enumerate(records))
        assert [answer for answer in answers if not answer.topics], "no fetch was throttled"
        async with processing(log):
            await published_events(log, 125)


async def test_a_refused_join_ends_the_worker_with_the_remedy(tenant, monkeypatch):
    for operation in ("Read", "Write", "Create", "DescribeConfigs"):
        await tenant.allow("worker", operation, ".*")
    tenant.log_in("worker")
    assert "needs Read on the group" in (await tenant.run("run", "--no-http", fails=True)).stderr
    await tenant.allow("worker", "Read", "group")
    monkeypatch.setenv("STREAMRANK_SESSION_SECONDS", "2")
    assert "group.min.session.timeout.ms" in (await tenant.run("run", "--no-http", fails=True)).stderr
