import threading
from random import Random

import orjson
import pytest

from streamrank.log.port import LogError, Topic
from streamrank.models.interruption import allow_interruption
from streamrank.processor.backlog import Backlog
from streamrank.processor.checkpoints import MANIFEST_KEY
from streamrank.processor.lanes import LIGHT
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from streamrank.strategies import STRATEGIES
from tests.support.events import event, settings, vote
from tests.support.faulty_log import FaultyLog
from tests.support.outcome import assert_tables_match, drain
from tests.support.traffic import folded, rankings_of

ENTITIES = [event("entity", entity=name) for name in "ABCDE"]


@pytest.fixture
def log():
    return FaultyLog(Random(0))


async def settle(log, *events, owner=None, now=0):
    """Appends the events, and lets the owner, or a new one, do all that follows from them."""
    log.put(Topic.EVENTS, 0, [(None, orjson.dumps(each)) for each in events])
    owner = owner or Partition(log, 0, Tuning(request_seconds=10))
    if not owner.synchronised:
        await owner.synchronise()
    await owner.inspect(thoroughly=True)
    await owner.catch_up()
    await drain(owner, now)
    return owner


def sent(log):
    return [orjson.loads(value) for n in (0, 1) for *_, value in log.records[Topic.REQUESTS, n]]


def answer(request):
    return vote(*request["shown"], request=request["id"])


async def test_a_row_is_written_only_when_it_changes_and_deleted_when_its_entity_goes(log):
    owner = await settle(log, vote("A", "B"), vote("C", "D"))
    before = log.ends[Topic.RATINGS, 0]
    await settle(log, vote("A", "B"), event("entity", entity="D", retired=True), owner=owner)
    written = {key: value for *_, key, value in log.records[Topic.RATINGS, 0][before:]}
    assert written.keys() == {b'["b","A"]', b'["b","B"]', b'["b","D"]'}
    assert written[b'["b","D"]'] == b""
    assert orjson.loads(written[b'["b","A"]'])["rank"] is None


async def test_a_restart_writes_nothing_again(log):
    await settle(log, vote("A", "B"), {"not": "an event"}, event("entity", entity="A", description="first"))
    ends = dict(log.ends)
    await settle(log)
    assert log.ends == ends
    assert log.ends[Topic.REJECTS, 0] == 1


async def test_a_repeat_moves_the_offset_so_that_its_sender_can_wait_for_it(log):
    await settle(log, vote("A", "B", id="1"), vote("A", "B", id="1"))
    ranking = orjson.loads(log.table(Topic.RANKINGS)[b"b"])
    assert (ranking["offset"], ranking["events"]) == (1, 1)


async def test_requests_are_bounded_and_refilled(log):
    owner = await settle(log, settings(open_requests=4), *ENTITIES)
    first = sent(log)
    await settle(log, answer(first[0]), owner=owner)
    assert (len(first), len({request["id"] for request in sent(log)})) == (4, 5)
    assert len(log.table(Topic.OPEN)) == 4 and first[0]["id"].encode() not in log.table(Topic.OPEN)


async def test_an_unanswered_request_is_sent_again_ever_more_rarely_and_a_late_answer_counts(log):
    owner = await settle(log, settings(open_requests=1), *ENTITIES)
    counts = []
    for now in (9, 10, 49, 50, 209, 210):
        await settle(log, owner=owner, now=now)
        counts.append(len(sent(log)))
    assert counts == [1, 2, 2, 3, 3, 4]
    assert len({(request["id"], *request["shown"]) for request in sent(log)}) == 1
    await settle(log, answer(sent(log)[0]), owner=owner, now=999)
    assert owner.fold.board("b").evidence.votes.has_answers


async def test_the_budget_holds_across_restarts(log):
    await settle(log, settings(budget=7), *ENTITIES)
    answered = set()
    while waiting := [request for request in sent(log) if request["id"] not in answered]:
        answered.add(waiting[0]["id"])
        await settle(log, answer(waiting[0]))
    assert len(sent(log)) == 7
    assert orjson.loads(log.table(Topic.RANKINGS)[b"b"])["reason"] == "budget"


async def test_under_a_budget_a_retired_entitys_requests_are_replaced_only_once_they_expire(log):
    owner = await settle(log, settings(budget=5), *ENTITIES)
    await settle(log, event("entity", entity="A", retired=True), owner=owner)
    assert len(sent(log)) == 5
    await settle(log, owner=owner, now=10)
    assert ["A" in orjson.loads(value)["shown"] for value in log.table(Topic.OPEN).values()] == [False] * 4


async def test_a_restart_reads_only_what_came_after_the_checkpoint(log):
    owner = await settle(log, *[vote("A", "B", id=str(n)) for n in range(10)])
    await owner.checkpoint(final=True)
    offset, time, key, _ = log.records[Topic.EVENTS, 0][5]
    log.records[Topic.EVENTS, 0][5] = (offset, time, key, b"a replay would reject this")
    restarted = await settle(log, vote("A", "B", id="5"), vote("B", "C"))
    assert restarted.fold.board("b").events == 11
    assert not log.records[Topic.REJECTS, 0]


@pytest.mark.parametrize(
    "cause", ["manifest is missing or damaged", "another version", "another log", "a chunk"]
)
async def test_a_checkpoint_that_cannot_be_trusted_is_replayed_and_cleared(log, monkeypatch, caplog, cause):
    await (await settle(log, vote("A", "B"), vote("A", "B"))).checkpoint(final=True)
    chunk = next(key for key in log.table(Topic.CHECKPOINTS) if key != MANIFEST_KEY)
    if cause == "another version":
        monkeypatch.setattr("streamrank.processor.checkpoints._VERSION", "next")
    elif cause == "another log":
        log.records[Topic.EVENTS, 0][1] = (1, 99, None, orjson.dumps(vote("A", "B")))
    else:
        log.put(Topic.CHECKPOINTS, 0, [(chunk if cause == "a chunk" else MANIFEST_KEY, b"damaged")])
    assert (await settle(log)).fold.board("b").events == 2
    assert cause in caplog.text
    assert not log.table(Topic.CHECKPOINTS)


async def test_a_log_replaced_under_its_owner_is_refused_and_the_next_owner_clears_its_outputs(log):
    owner = await settle(log, vote("A", "B", board="old"), vote("A", "B"), vote("A", "B"))
    log.records[Topic.EVENTS, 0].clear()
    log.ends[Topic.EVENTS, 0] = 0
    with pytest.raises(LogError, match="deleted and created again"):
        await settle(log, *[vote("C", "D")] * 5, owner=owner)
    await settle(log)
    assert log.table(Topic.RANKINGS).keys() == {b"b"}
    assert log.table(Topic.RATINGS).keys() == {b'["b","C"]', b'["b","D"]'}
    assert {frozenset(orjson.loads(value)["shown"]) for value in log.table(Topic.OPEN).values()} == {
        frozenset("CD")
    }


async def test_a_ranking_from_a_longer_log_is_deleted_before_it_is_replaced(log):
    await settle(log, *[vote("A", "B")] * 3)
    del log.records[Topic.EVENTS, 0][1:]
    log.ends[Topic.EVENTS, 0] = 1
    await settle(log)
    written = [value and orjson.loads(value)["offset"] for *_, value in log.records[Topic.RANKINGS, 0]]
    assert written == [2, b"", 0]


def backlog_of(names, cost=lambda board: 0):
    return Backlog(folded([orjson.dumps(vote("A", "B", board=name)) for name in names]), 10, cost, ())


def round_of(backlog, lane=LIGHT):
    names = [board.name for board in backlog.take_round(lane)]
    backlog.done(lane)
    return names


def test_neither_busy_boards_nor_a_stream_of_star_events_starve_any_other():
    names = [f"b{n}" for n in range(60)]
    backlog, served = backlog_of(names), set()
    for _ in range(30):
        backlog.add(names[:30])
        backlog.recheck_all()
        served.update(round_of(backlog))
    assert served == set(names)


def test_a_live_vote_goes_before_a_flood_of_boards_and_a_sweep():
    names = [f"b{n}" for n in range(1000)]
    backlog = backlog_of([*names, "live"])
    backlog.add(names)
    backlog.recheck_all()
    round_of(backlog)
    backlog.add(["live"])
    assert backlog.is_flooded
    assert "live" in round_of(backlog)


def test_a_board_waits_only_with_its_like_and_is_in_one_round_at_a_time():
    costs = {"small": 0.001, "medium": 0.2, "huge": 60}
    backlog = backlog_of(costs, lambda board: costs[board.name])
    backlog.add(costs)
    assert [round_of(backlog, lane) for lane in (0, 1, 2)] == [["small"], ["medium"], []]
    assert len(backlog.take_round(3)) == 1
    costs["huge"] = 0
    backlog.add(["huge"])
    assert round_of(backlog) == []
    backlog.done(3)
    assert round_of(backlog) == ["huge"]


async def test_a_strategy_that_fails_to_propose_stops_no_other_board(log, monkeypatch, caplog):
    monkeypatch.setattr(STRATEGIES["similar"], "propose", lambda *_: [][0])
    owner = await settle(log, settings("bad", strategy="similar"), vote("A", "B", board="bad"), *ENTITIES)
    await settle(log, vote("A", "B", board="bad"), owner=owner)
    assert {request["board"] for request in sent(log)} == {"b"}
    assert log.table(Topic.RANKINGS).keys() == {b"b", b"bad"}
    assert caplog.text.count("board 'bad': its strategy failed") == 1


@pytest.mark.parametrize("step", ["verdict", "propose"])
async def test_a_small_board_that_proves_slow_leaves_the_lane_of_the_others(log, monkeypatch, step):
    def endless_in_the_loop(*arguments):
        while threading.current_thread() is threading.main_thread():
            allow_interruption()
        return original(*arguments)

    original = getattr(STRATEGIES["similar"], step)
    monkeypatch.setattr(STRATEGIES["similar"], step, endless_in_the_loop)
    votes = [vote("A", "B", board=f"b{n}") for n in range(40)]
    owner = await settle(log)
    log.put(Topic.EVENTS, 0, [(None, orjson.dumps(e)) for e in [*votes, settings("b7", strategy="similar")]])
    await owner.inspect(thoroughly=False)
    await owner.catch_up()
    while owner.has_news(LIGHT) or owner.proposer.has_work(LIGHT, 0):
        await owner.publish()
        await owner.propose(0)
    others = {each["board"] for each in votes} - {"b7"}
    assert {key.decode() for key in log.table(Topic.RANKINGS)} >= others
    assert {request["board"] for request in sent(log)} == others
    await drain(owner)
    monkeypatch.undo()
    assert_tables_match(log.table(Topic.RANKINGS), log.table(Topic.RATINGS), rankings_of(owner.fold))
    assert "b7" in {request["board"] for request in sent(log)}


@pytest.mark.parametrize("step", ["__init__", "verdict"])
async def test_a_strategy_that_fails_to_rank_stops_no_other_board(log, monkeypatch, caplog, step):
    monkeypatch.setattr(STRATEGIES["similar"], step, lambda *_: [][0])
    await settle(log, settings("bad", strategy="similar"), vote("A", "B", board="bad"), vote("A", "B"))
    assert orjson.loads(log.table(Topic.RANKINGS)[b"b"])["entities"] == 2
    assert caplog.text.count("board 'bad' could not be ranked: IndexError") == 1
