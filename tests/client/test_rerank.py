import asyncio
import subprocess
import sys

import pytest

from streamrank import Client
from streamrank.client import copies
from streamrank.log.port import LogUnavailable
from tests.support.events import ranked, vote
from tests.support.manual import ROOT, blocks
from tests.web.site import (
    TOKEN_ENVIRONMENT,
    TOKENS,
    bearer,
    command,
    entities,
    environment,
    eventually,
    serving,
    won,
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("rerank") / "log.db")
    with serving("run", "--log", path, token=TOKENS["admin"], **TOKEN_ENVIRONMENT) as site:
        yield site, path


@pytest.fixture(params=["log", "gateway"])
def client(request, served):
    site, path = served
    with Client(path if request.param == "log" else site.url, token=TOKENS["admin"]) as connected:
        yield connected


@pytest.fixture
def board(request):
    return f"shoes/{request.node.name}"


def test_the_order_follows_own_writes_at_once_and_those_of_others_soon(client, served, board):
    unknown = client.rerank(board, ["x", "y"], explore=1)
    assert (unknown.order, unknown.offset) == (["x", "y"], -1)
    sent = client.send(won(board, "y", "x"), wait=True)
    found = client.rerank(board, ("x", "new", "y"))
    assert (found.order, found.offset) == (["y", "new", "x"], sent.offsets[board])
    served[0].send([won(board, "x", "y")] * 3)
    eventually(lambda: client.rerank(board, ["y", "x"]).order == ["x", "y"])


@pytest.mark.parametrize("size", [5, 1_100])
def test_entities_past_the_published_ones_are_ordered_too(client, board, size):
    votes = [won(board, "p", "q"), won(board, "q", "r"), won(board, "r", "s")] * 9
    client.send([*entities(board, size, published_entries=1, strategy="none"), *votes], wait=True)
    assert client.rerank(board, ["s", "r", "e000", "q", "p"]).order == ["p", "q", "e000", "r", "s"]


def test_over_http(served):
    site, path = served[0], "/v1/boards/a%2Fb/rerank"
    offset = site.send(won("a/b", 7, "x"))["offsets"]["a/b"]
    asked = {"candidates": ["x", 7], "explore": 0.0}
    assert site.http.post(path, json=asked, headers=bearer(TOKENS["reader"])).json() == {
        "order": [7, "x"],
        "offset": offset,
    }
    assert site.http.post(path, json=asked, headers=bearer(TOKENS["voter"])).status_code == 403
    assert site.http.post(path, content=b"{").status_code == 400
    for bad in ({}, {"candidates": "x"}, asked | {"explore": -1}, asked | {"explor": 1}):
        assert site.http.post(path, json=bad).status_code == 422


async def test_a_copy_outlasts_an_outage_but_not_a_refusal(monkeypatch):
    now, answers = [0.0], [ranked([vote("y", "x")]), LogUnavailable(), None, PermissionError()]
    monkeypatch.setattr(copies, "monotonic", lambda: now[0])
    monkeypatch.setattr(copies, "_WAIT_S", 0.01)

    async def fetch(*_):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer or await asyncio.Future()

    fetched = copies.Fetched(fetch)
    first = await fetched.get("b")
    for _ in ("refuses connections", "hangs"):
        assert fetched.at_hand("b") is first
        now[0] += 60
        assert fetched.at_hand("b") is None
        assert await fetched.get("b") is first
    now[0] += 60
    with pytest.raises(PermissionError):
        await fetched.get("b")
    assert fetched.at_hand("b") is None


def test_the_manual_shows_what_its_examples_print(tmp_path):
    page, printed = ROOT / "docs" / "clicks.md", ""
    for _, code in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    subprocess.run(command("import", "clicks.jsonl"), cwd=tmp_path, check=True, env=environment())
    with serving("run", "--log", tmp_path / "streamrank.db") as site:
        site.http.get("/v1/boards/red shoes/offset?at_least=1999&wait=30")
        for _, code in blocks(page, "py"):
            printed += subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert ("text", printed) in blocks(page, "text")
