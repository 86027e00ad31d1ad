"""The worker keeps the tables of views and texts, and `audit` checks the views."""

from random import Random

import orjson
import pytest

from streamrank.audit.check import audit_published
from streamrank.log.port import Topic
from streamrank.messages.outputs import text_key, view_key
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from tests.audit.test_published import append, differences, tamper
from tests.support.events import event, settings, vote
from tests.support.faulty_log import FaultyLog
from tests.support.studies import responses

CODE = view_key("b", "code")


async def work(log, *events, owner=None):
    append(log, *events)
    owner = owner or Partition(log, 0, Tuning())
    await (owner.inspect(thoroughly=False) if owner.synchronised else owner.synchronise())
    await owner.catch_up()
    for _ in range(3):
        await owner.publish()
        await owner.propose(0)
    return owner


@pytest.fixture
async def log():
    log = FaultyLog(Random(0))
    views = settings(views={"code": {"kind": ["code", "math"]}, "prose": {"kind": "prose"}})
    log.owner = await work(log, views, vote("A", "B", tags={"kind": "math"}), vote("B", "A"), vote("B", "A"))
    return log


def leader(log, key):
    return orjson.loads(log.table(Topic.VIEWS)[key])["entries"][0]["entity"]


@pytest.mark.parametrize("restarts", [False, True])
async def test_views_follow_the_votes_and_go_with_their_setting(log, restarts):
    owner = None if restarts else log.owner
    assert leader(log, CODE) == "A" and log.table(Topic.RANKINGS).keys() == {b"b"}
    later = [
        event("task", task="t", text="?", tags={"kind": "code"}),
        *[vote("B", "A", tags={"task": "t"})] * 2,
    ]
    await work(log, *later, settings(views={"code": {"kind": ["code", "math"]}}), owner=owner)
    assert leader(log, CODE) == "B" and log.table(Topic.VIEWS).keys() == {CODE}
    assert await differences(log) == ""
    await work(log, settings(views=None), owner=owner)
    assert log.table(Topic.VIEWS) == {}


async def test_a_start_deletes_what_is_not_this_logs(log):
    log.put(Topic.VIEWS, 0, [(view_key("gone", "code"), log.table(Topic.VIEWS)[CODE]), (b"junk", b"{}")])
    log.put(Topic.TEXTS, 0, [(text_key(board, "t", None), b"{}") for board in ("b", "gone")])
    await work(log)
    assert len(log.table(Topic.VIEWS)) == 2 and log.table(Topic.TEXTS) == {}


async def test_audit_covers_each_view_at_its_own_offset(log):
    append(log, vote("B", "A", tags={"kind": "code"}), settings(views=None))
    findings = await audit_published(log, None)
    assert [(each.restriction, each.lag, each.differences) for each in findings] == [
        (restriction, 2, []) for restriction in ("", "view code", "view prose")
    ]
    assert [each.restriction for each in await audit_published(log, "b", view="code")] == ["view code"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda view: view["entries"][0].update(rating=2000), "rating is 2000"),
        (lambda view: view.update(where={"kind": "prose"}), "where is"),
        (lambda view: view.update(view="prose"), "is not its view"),
    ],
)
async def test_a_forged_view_is_found(log, change, cause):
    tamper(log, Topic.VIEWS, CODE, change)
    assert cause in await differences(log)


async def test_a_view_does_not_pass_for_the_whole_board(log):
    log.put(Topic.RANKINGS, 0, [(b"b", log.table(Topic.VIEWS)[CODE])])
    assert "is not its ranking" in await differences(log)


async def test_texts_land_before_their_requests_and_follow_the_log():
    log, written = FaultyLog(Random(0)), []
    put = log.put
    log.put = lambda topic, *rest: (written.append(topic), put(topic, *rest))
    pools = settings(pools={"gpt": {"advisory": True}})
    owner = await work(log, pools, *responses({"t": "AB"}))
    assert written.index(Topic.TEXTS) < written.index(Topic.OPEN)
    requests = map(orjson.loads, log.table(Topic.OPEN).values())
    assert {(each["task"], each.get("pool")) for each in requests} == {("t", None), ("t", "gpt")}

    def texts():
        return {each["entity"]: each["text"] for each in map(orjson.loads, log.table(Topic.TEXTS).values())}

    changes = [event("response", task="t", entity=name, text="new", id=name) for name in "AC"]
    await work(log, *changes, event("task", task="t", tags={"kind": "code"}), owner=owner)
    assert texts() == {None: "prompt t", "A": "new", "B": "B on t", "C": "new"}
    await work(log, *(event("retraction", event=name) for name in "AC"), owner=owner)
    assert texts() == {None: "prompt t", "A": "A on t", "B": "B on t"}
    end = log.ends[Topic.TEXTS, 0]
    await work(log, vote("A", "B"))
    assert log.ends[Topic.TEXTS, 0] == end
