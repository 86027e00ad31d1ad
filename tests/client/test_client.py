import asyncio
import os
import uuid
from collections import Counter
from contextlib import aclosing

import numpy as np
import pandas as pd
import pytest

from streamrank import TIE, AsyncClient, Board, Client, InvalidEvent, StreamrankError
from streamrank.log import opened
from streamrank.messages.events import Comparison
from tests.web.site import TOKEN_ENVIRONMENT, TOKENS, entities, serving, won


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("client") / "log.db")
    with serving("run", "--log", path, **TOKEN_ENVIRONMENT) as site:
        yield {"sqlite": path, "http": site.url}


@pytest.fixture(scope="module", params=["sqlite", "http", "kafka"])
def url(request):
    if request.param == "kafka":
        log = f"kafka://{request.getfixturevalue('kafka')}/client-{uuid.uuid4().hex[:12]}"
        with serving("run", "--log", log, "--partitions", 2):
            yield log
    else:
        yield request.getfixturevalue("embedded")[request.param]


@pytest.fixture
def client(url):
    with Client(url, token=TOKENS["admin"]) as connected:
        yield connected


@pytest.fixture
def board():
    return f"a/b\u2028{uuid.uuid4().hex[:8]}"


def comparisons(ranking):
    return sum(entry.comparisons for entry in ranking.entries)


def test_events_are_sent_and_read_back(client, board):
    assert client.ranking(board) is None
    client.send(Comparison(board=board, a="x", b="y", outcome="a"))
    sent = client.send((won(board, "x", "y") for _ in range(2)), wait=True)
    ranking = client.ranking(board)
    assert (sent.appended, sent.offsets[board], ranking.events) == (2, ranking.offset, 3)
    assert [entry.entity for entry in client.ranking(board, skip=1).entries] == ["y"]
    assert [summary.board for summary in client.boards(board)] == [board]


def test_a_dict_may_hold_what_a_frames_row_does(client, board):
    vote = {"type": "comparison", "board": board, "a": "x", "b": "y", "outcome": "a"}
    vote |= {"time": pd.Timestamp("2020-01-06"), "tags": {"week": np.int64(7)}}
    local = Board(board)
    local.apply([vote])
    client.send(vote, wait=True)
    assert client.ranking(board).entries == local.ranking().entries


def test_a_bad_event_sends_nothing(client, board):
    with pytest.raises(InvalidEvent, match="index 1"):
        client.send([won(board, "x", "y"), won(board, "x", "x")])
    client.send(won(board, "p", "q"), wait=True)
    assert client.ranking(board).events == 1


def test_rankings_are_followed(client, board):
    client.send(won(board, "x", "y"), wait=True)
    rankings = client.follow(board)
    assert next(rankings).events == 1
    client.send(won(board, "x", "y"))
    assert next(rankings).events == 2


def test_a_judge_spends_the_budget_exactly_and_is_retried(client, board):
    client.send(entities(board, 6, budget=60))
    tries = Counter()

    def decide(question):
        tries[question.id] += 1
        if len(tries) == 5 and tries[question.id] == 1:
            raise TimeoutError
        return min(question.entities, key=lambda card: card.entity)

    assert client.judge(board, decide, name="alphabet", concurrency=4) == 60
    ranking = client.ranking(board)
    assert (ranking.reason, comparisons(ranking), len(tries)) == ("budget", 120, 60)
    assert ranking.entries[0].entity == "e000"


def test_a_failing_judge_raises_and_a_second_run_takes_up_its_request(client, board):
    client.send(entities(board, 3, budget=1))
    with pytest.raises(InvalidEvent, match="'banana' is not one of"):
        client.judge(board, lambda _: "banana", name="j", concurrency=1, attempts=1)
    assert client.judge(board, lambda _: TIE, name="j", concurrency=1) == 1


async def test_judges_in_several_processes_waste_only_the_answers_under_way_at_the_end(url, embedded, board):
    async def decide(question):
        asked.append(question.id)
        await asyncio.sleep(0.01)
        return min(question.shown)

    async def judge(address, name):
        async with AsyncClient(address, token=TOKENS["admin"]) as client:
            return await client.judge(board, decide, name=name, concurrency=4)

    asked, other = [], embedded["sqlite"] if url == embedded["http"] else url
    async with AsyncClient(url, token=TOKENS["admin"]) as client, asyncio.timeout(60):
        await client.send(entities(board, 6, budget=60), wait=True)
        answers = await asyncio.gather(judge(url, "one"), judge(other, "two"), judge(other, "three"))
        await client.send(entities(board, 1), wait=True)
        assert comparisons(await client.ranking(board)) == 120
        assert 60 <= sum(answers) == len(asked) <= 60 + 2 * 3 * 4


async def test_an_async_judge_works_concurrently_on_lists(url, board):
    together = asyncio.Barrier(3)

    async def decide(question):
        await together.wait()
        return [min(question.shown)]

    async with AsyncClient(url, token=TOKENS["admin"]) as client, asyncio.timeout(60):
        await client.send(entities(board, 8, list_size=3))
        assert await client.judge(board, decide, name="j", concurrency=3, limit=6) == 6
        async with aclosing(client.follow(board)) as rankings:
            async for ranking in rankings:
                if ranking.events == 9 + 6:
                    break


@pytest.mark.parametrize(("verdict", "order"), [("a", "ab"), ("b", "ba"), (["a", "b"], None), (None, None)])
def test_a_verdict_names_an_entity_whatever_its_side(embedded, board, verdict, order):
    with Client(embedded["sqlite"]) as client:
        client.send(entities(board, "ab"))
        client.answer(client.next(board, wait=30), verdict, wait=True)
        best, worst = client.ranking(board).entries
    assert (best.entity + worst.entity if best.rating > worst.rating else None) == order
    assert best.comparisons == (verdict is not None)


def test_a_voters_token_judges_but_does_not_read(embedded, board):
    with Client(embedded["sqlite"]) as admin, Client(embedded["http"], token=TOKENS["voter"]) as voter:
        admin.send(entities(board, 4, budget=5))
        assert voter.judge(board, lambda question: question.shown[0], name="anyone") == 5
        with pytest.raises(StreamrankError, match=r"403.*reader"):
            voter.ranking(board)


def test_a_board_may_be_named_like_a_parent_path(embedded):
    with Client(embedded["http"], token=TOKENS["admin"]) as client:
        client.send(won("..", "x", "y"), wait=True)
        assert client.ranking("..").board == ".."


async def test_a_write_whose_reply_is_lost_counts_once(embedded, board):
    port, connections = int(embedded["http"].rpartition(":")[2]), []

    async def relay(reader, writer):
        """Hangs up on the first caller as soon as the gateway answers."""
        connections.append(writer)
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", port)

        async def forward():
            while chunk := await reader.read(65536):
                to_gateway.write(chunk)
            to_gateway.close()

        forwarding = asyncio.create_task(forward())
        while (chunk := await from_gateway.read(65536)) and writer is not connections[0]:
            writer.write(chunk)
        writer.close()
        await forwarding

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with AsyncClient(url, token=TOKENS["admin"]) as client:
            await client.send(won(board, "x", "y"), wait=True)
            assert (len(connections) > 1, (await client.ranking(board)).events) == (True, 1)


async def test_waiting_without_a_processor_names_the_cause(tmp_path):
    async with opened(os.fspath(tmp_path / "log.db"), create=True):
        pass
    async with AsyncClient(tmp_path / "log.db", patience=0.1) as client:
        with pytest.raises(StreamrankError, match="is `streamrank run` running"):
            await client.send(won("b", "x", "y"), wait=True)
