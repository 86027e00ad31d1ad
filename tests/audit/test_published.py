"""Each way that the published tables can be wrong is found, and named."""

from random import Random

import orjson
import pytest

from streamrank.audit.check import audit_published
from streamrank.log.port import Topic
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from tests.support.events import event, vote
from tests.support.faulty_log import FaultyLog

ROW = b'["b","A"]'


@pytest.fixture
async def log():
    log = FaultyLog(Random(0))
    append(log, vote("A", "B"), vote("B", "C"), vote("X", "Y", board="other"), vote("A", "C"))
    owner = Partition(log, 0, Tuning())
    await owner.synchronise()
    await owner.publish()
    return log


def append(log, *events):
    log.put(Topic.EVENTS, 0, [(None, orjson.dumps(each)) for each in events])


def tamper(log, topic, key, change):
    value = orjson.loads(log.table(topic)[key])
    change(value)
    log.put(topic, 0, [(key, orjson.dumps(value))])


async def differences(log):
    return " | ".join(text for finding in await audit_published(log, None) for text in finding.differences)


async def test_lag_is_reported_apart_from_faults(log):
    append(log, vote("C", "A"), vote("C", "A"), vote("P", "Q", board="new"))
    findings = await audit_published(log, None)
    assert [(f.board, f.offset, f.rows, f.lag, f.differences) for f in findings] == [
        ("b", 3, 3, 2, []),
        ("new", None, 0, 1, []),
        ("other", 2, 2, 0, []),
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.update(digest="0" * 64), "digest is"),
        (lambda r: r.update(events=4), "events is 4, and the replay gives 3"),
        (lambda r: r.update(offset=1), "digest is"),
        (lambda r: r.update(offset=99), "offset is 99"),
        (lambda r: r.update(settled=True, reason="proven"), "settled is true"),
        (lambda r: r.update(proven=[["C", "A"]]), "proven pairs differ"),
        (lambda r: r.update(algorithm="0"), "made by algorithm 0"),
        (lambda r: r.update(board="other"), "not its ranking"),
        (lambda r: r["settings"].update(elo_k=1), "setting elo_k is 1"),
        (lambda r: r["entries"].pop(), "2 entries, and the replay 3"),
        (lambda r: r["entries"].reverse(), "'C' has rank 3 at place 1"),
        (lambda r: r["entries"][0].update(entity="B"), "listed twice"),
        (lambda r: r["entries"][0].update(rating=r["entries"][0]["rating"] + 0.2), "'A': rating is"),
        (lambda r: r["entries"][0].update(low=None), "'A': low is null"),
    ],
)
async def test_a_wrong_ranking_is_named(log, change, cause):
    tamper(log, Topic.RANKINGS, b"b", change)
    assert cause in await differences(log)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda row: row.update(rating=row["rating"] + 0.2), "rating table, 'A': rating is"),
        (lambda row: row.update(rank=1), "rating table, 'A': rank is 1"),
        (lambda row: row.update(description="forged"), "description is"),
        (lambda row: row.update(offset=99), "offset 99, which is not this board's"),
        (lambda row: row.update(entity="B"), "holds something else"),
    ],
)
async def test_a_wrong_rating_row_is_named(log, change, cause):
    tamper(log, Topic.RATINGS, ROW, change)
    assert cause in await differences(log)


async def test_a_row_too_many_is_named(log):
    log.put(Topic.RATINGS, 0, [(b'["b","Z"]', log.table(Topic.RATINGS)[ROW].replace(b'"A"', b'"Z"'))])
    assert await differences(log) == "the rating table has 'Z', and the replay does not"


async def test_a_missing_row_is_a_fault_unless_a_later_event_may_have_removed_it(log):
    log.put(Topic.RATINGS, 0, [(ROW, None)])
    append(log, vote("A", "B"), event("entity", entity="B", retired=True))
    assert await differences(log) == "the rating table lacks 'A'"
    append(log, event("entity", entity="A", retired=True), event("entity", entity="A", retired=False))
    assert await differences(log) == ""
