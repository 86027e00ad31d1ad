from contextlib import aclosing
from datetime import UTC, datetime

import pytest

from streamrank.log import opened
from streamrank.log.port import LogError, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Ranking, Rating, Request, rating_key
from streamrank.messages.settings import Settings
from streamrank.tables import published

BOARDS = ["a", "ab", 'a","b', "b", "é"]


@pytest.fixture(params=[1, 3])
async def log(log_url, request):
    async with opened(log_url, create=True, partitions=request.param) as log:
        yield log


def ranking(board, offset):
    as_of = datetime(2026, 1, 1, tzinfo=UTC)
    return Ranking(
        board=board,
        partition=0,
        offset=offset,
        as_of=as_of,
        events=1,
        digest="",
        algorithm="1",
        settings=Settings(),
    )


def rating(board, entity):
    return Rating(board, 0, entity, None, 1500.0, None, None, 0, 0)


async def put(log, topic, board, key, output):
    value = output if isinstance(output, bytes | None) else codec.encode(output)
    await log.append(topic, log.partition_for(Topic.EVENTS, board.encode()), [(key, value)])


async def publish(log, board, offset):
    await put(log, Topic.RANKINGS, board, board.encode(), ranking(board, offset))


async def test_the_last_record_of_a_key_stands_and_a_tombstone_deletes_it(log):
    assert await published.read_table(log, Topic.OPEN, 0) == {}
    filler = [(b"big", b"x" * 900_000)] * 5
    before = [(b"kept", b"1"), (b"gone", b"1"), (b"back", None)]
    after = [(b"kept", b"2"), (b"gone", None), (b"back", b"3"), (b"never", None), (b"big", None)]
    await log.append(Topic.OPEN, 0, before + filler + after)
    assert await published.table_and_end(log, Topic.OPEN, 0) == ({b"kept": b"2", b"back": b"3"}, 13)
    assert await published.read_table(log, Topic.OPEN, 0, prefix=b"k") == {b"kept": b"2"}


async def test_a_slow_read_catches_up_with_what_compaction_may_have_moved(log, monkeypatch):
    await log.append(Topic.OPEN, 0, [(b"k", b"old")])
    read = log.read

    async def overtaken(*arguments):
        monkeypatch.setattr(log, "read", read)
        await log.append(Topic.OPEN, 0, [(b"k", b"new")])
        clock[0] += 60
        async for batch in read(*arguments):
            yield batch

    clock = [0]
    monkeypatch.setattr(published, "monotonic", lambda: clock[0])
    monkeypatch.setattr(log, "read", overtaken)
    assert await published.read_table(log, Topic.OPEN, 0) == {b"k": b"new"}


async def test_outputs_of_all_boards_or_of_exactly_one(log):
    for board in BOARDS:
        await publish(log, board, 1)
        await publish(log, board, 2)
        for name in "yx":
            await put(log, Topic.RATINGS, board, rating_key(board, name), rating(board, name))
            await put(
                log, Topic.OPEN, board, f"{board}{name}".encode(), Request(board + name, board, ["x", "y"])
            )
        await put(log, Topic.OPEN, board, f"{board}x".encode(), None)
    assert await published.rankings(log) == [ranking(board, 2) for board in sorted(BOARDS)]
    assert await published.ratings(log) == [rating(board, name) for board in sorted(BOARDS) for name in "xy"]
    assert len(await published.open_requests(log)) == len(BOARDS)
    for board in BOARDS:
        assert await published.rankings(log, board) == [ranking(board, 2)]
        assert await published.ratings(log, board) == [rating(board, "x"), rating(board, "y")]
        assert [request.id for request in await published.open_requests(log, board)] == [f"{board}y"]
    assert await published.rankings(log, "nobody") == await published.ratings(log, "nobody") == []


async def test_following_gives_the_current_rankings_and_then_never_goes_back(log):
    for board in BOARDS:
        await publish(log, board, 1)
        await publish(log, board, 5)
    async with aclosing(published.follow_rankings(log)) as followed:
        current = [await anext(followed) for _ in BOARDS]
        assert {(each.board, each.offset) for each in current} == {(board, 5) for board in BOARDS}
        for board in BOARDS:
            await publish(log, board, 3)
            await publish(log, board, 9)
            await publish(log, board, 7)
            assert await anext(followed) == ranking(board, 9)
        await put(log, Topic.RANKINGS, "a", b"a", None)
        await publish(log, "a", 0)
        assert await anext(followed) == ranking("a", 0)


async def test_a_foreign_record_is_named_by_a_snapshot_and_skipped_by_a_follower(log, caplog):
    await put(log, Topic.RANKINGS, "a", b"a", b"[]")
    await publish(log, "ab", 1)
    with pytest.raises(LogError, match="under 'a' is not a ranking"):
        await published.rankings(log)
    async with aclosing(published.follow_rankings(log, "a")) as followed:
        await publish(log, "a", 1)
        assert await anext(followed) == ranking("a", 1)
        await put(log, Topic.RANKINGS, "a", b"a", b"\xff")
        await publish(log, "ab", 2)
        await publish(log, "a", 2)
        assert await anext(followed) == ranking("a", 2)
    assert "is not a ranking" in caplog.text


async def test_a_follower_hears_of_a_failure(log_url):
    async with opened(log_url, create=True) as log:
        await publish(log, "a", 1)
        followed = published.follow_rankings(log)
        await anext(followed)
    with pytest.raises(LogError, match="closed"):
        await anext(followed)
