import asyncio

import orjson
import pytest

from streamrank.errors import InvalidEvent
from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.messages import codec, limits
from streamrank.tables.writer import append_events, append_prepared, prepare
from tests.support.topics import read_all

EVERYWHERE = (
    b'{"type":"settings","board":"*","settings":{"model":"elo"},"mine":[1.50,12345678901234567890123]}'
)


@pytest.fixture
async def log(log_url):
    async with opened(log_url, create=True, partitions=3) as log:
        yield log


def vote(board, **fields):
    return orjson.dumps({"type": "comparison", "board": board, "a": "x", "b": "y", "outcome": "a"} | fields)


def home(log, board):
    return log.partition_for(Topic.EVENTS, board.encode())


async def stored(log):
    return [[value for _, value in await read_all(log, Topic.EVENTS, partition)] for partition in range(3)]


async def test_records_go_unchanged_and_in_order_to_their_boards_partition(log):
    boards = ["a", "b", "c", "é/漢", 7, "7"] * 3
    records = [vote(board, unknown=number) + b"  " for number, board in enumerate(boards)]
    receipt = await append_events(log, records)
    partitions = await stored(log)
    assert sum(map(bool, partitions)) > 1
    for partition, values in enumerate(partitions):
        assert values == [r for r, b in zip(records, boards, strict=True) if home(log, str(b)) == partition]
    last = dict(zip(map(str, boards), records, strict=True))
    assert receipt == {board: partitions[home(log, board)].index(record) for board, record in last.items()}
    assert prepare(log, [vote(7)]).records == {home(log, "7"): [(b"7", vote(7))]}


async def test_a_bad_event_is_named_by_its_index_and_nothing_is_appended(log):
    records = [vote("a")] * 5000 + [vote("a", b="x"), b"not json"]
    with pytest.raises(InvalidEvent, match="index 5000: 'x' is compared with itself") as refusal:
        await append_events(log, records)
    assert refusal.value.index == 5000
    assert await append_events(log, []) == {}
    assert await stored(log) == [[], [], []]


async def test_an_event_for_every_board_is_copied_in_order_with_an_id_and_the_count(log):
    receipt = await append_events(log, [vote("a"), EVERYWHERE, vote("b")])
    partitions = await stored(log)
    [copy] = {partitions[partition][receipt.every_board[partition]] for partition in range(3)}
    assert copy.startswith(EVERYWHERE[:-1])
    assert codec.decode(copy).partitions == 3
    assert codec.decode(copy).id
    assert partitions[home(log, "a")][0] == vote("a")
    assert partitions[home(log, "b")][-1] == vote("b")
    assert receipt == {"a": receipt.every_board[home(log, "a")], "b": receipt.every_board[home(log, "b")] + 1}


async def test_a_retry_repeats_the_id_but_a_new_call_does_not(log):
    prepared = prepare(log, [EVERYWHERE])
    await append_prepared(log, prepared)
    await append_prepared(log, prepared)
    await append_events(log, [EVERYWHERE, EVERYWHERE[:-1] + b',"id":"mine","partitions":8}'])
    first, retried, again, named = map(codec.decode, (await stored(log))[2])
    assert first.id == retried.id != again.id
    assert (named.id, named.partitions) == ("mine", 3)


async def test_a_copy_that_the_fold_would_reject_is_not_appended(log):
    padded = EVERYWHERE[:-1] + b',"pad":"%s"}'
    record = padded % (b"x" * (limits.EVENT_BYTES - len(padded)))
    codec.decode(record)
    with pytest.raises(InvalidEvent, match=r"index 1: the event is .* bytes"):
        await append_events(log, [vote("a"), record])
    assert await stored(log) == [[], [], []]


async def test_decoded_events_are_not_decoded_again(log, monkeypatch):
    monkeypatch.delattr(codec, "decode_all")
    assert await append_prepared(log, prepare(log, [vote("a")], ["a"])) == {"a": 0}


async def test_offsets_are_exact_when_another_writer_gets_in_between(log_url):
    async with opened(log_url, create=True) as one, opened(log_url) as two:
        receipts = await asyncio.gather(
            append_events(one, [vote("first")] + [vote("one", pad="x" * 1000)] * 8000),
            append_events(two, [vote("second")] + [vote("two", pad="x" * 1000)] * 8000),
        )
        last = {codec.decode(value).board: offset for offset, value in await read_all(one, Topic.EVENTS)}
    assert {**receipts[0], **receipts[1]} == last
