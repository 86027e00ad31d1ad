"""The gateway on topics that no processor keeps in good order."""

from datetime import UTC, datetime

import httpx
import pytest

from streamrank.log import opened
from streamrank.log.port import LogError, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Ranking, Rating, Request, rating_key
from streamrank.messages.settings import Settings
from streamrank.tables.mirror import Mirror
from streamrank.web.config import Config
from streamrank.web.server import listen, serving, url_of
from tests.support.topics import until


async def publish(log, board, offset, name):
    row = Rating(board, offset, "x", None, 1500, None, None, 0, 0, name)
    heading = {"as_of": datetime.now(UTC), "events": 1, "digest": "", "algorithm": "", "settings": Settings()}
    ranking = Ranking(board=board, partition=0, offset=offset, **heading)
    await log.append(Topic.RATINGS, 0, [(rating_key(board, "x"), codec.encode(row))])
    await log.append(Topic.RANKINGS, 0, [(board.encode(), codec.encode(ranking))])


async def test_older_and_foreign_records_change_nothing(log_url):
    async with opened(log_url, create=True) as log:
        mirror = Mirror(log)
        await publish(log, "b", 5, "newer")
        assert await mirror.reached("b", 5, 30)
        await mirror.until(None, lambda: mirror.ready, 30)
        await publish(log, "b", 4, "older")
        for topic in (Topic.RATINGS, Topic.RANKINGS, Topic.OPEN):
            await log.append(topic, 0, [(b"\xff", b"nonsense"), (b"b", b"{}")])
        await publish(log, "last", 6, "last")
        assert await mirror.reached("last", 6, 30)
        assert (mirror.names(), mirror.offset("b")) == (["b", "last"], 5)
        assert [mirror.cards(board, "x")[0].name for board in mirror.names()] == ["newer", "last"]
        await log.append(Topic.RANKINGS, 0, [(b"b", None)])
        assert await mirror.until("b", lambda: mirror.names() == ["last"], 30)
        await mirror.close()


async def test_a_board_that_leaves_the_tables_leaves_nothing_behind(tmp_path):
    async with opened(str(tmp_path / "log.db"), create=True) as log:
        mirror = Mirror(log)
        await publish(log, "b", 5, "x")
        await log.append(Topic.OPEN, 0, [(b"r", codec.encode(Request("r", "b", ["x", "y"])))])
        assert await mirror.until("b", lambda: mirror.open and mirror.ratings, 30)
        for topic, key in ((Topic.OPEN, b"r"), (Topic.RATINGS, rating_key("b", "x")), (Topic.RANKINGS, b"b")):
            await log.append(topic, 0, [(key, None)])

        async def is_empty():
            return not (mirror.open or mirror.ratings or mirror.rankings)

        await until(is_empty)
        await mirror.close()


async def test_a_log_that_can_no_longer_be_read_is_an_error(tmp_path):
    async with opened(str(tmp_path / "log.db"), create=True) as log:
        mirror = Mirror(log)
        await mirror.until(None, lambda: mirror.ready, 30)
    with pytest.raises(LogError, match="closed"):
        await mirror.watch()
    assert not mirror.ready
    await mirror.close()


async def test_readyz_waits_for_the_processor(tmp_path):
    url, caught_up = str(tmp_path / "log.db"), []
    config = Config(
        log_url=url, tokens=None, rate_limit=0, body_bytes=1, origins=(), gallery=None, compere_tuning={}
    )
    with listen("127.0.0.1", 0) as listener:
        async with (
            opened(url, create=True) as log,
            serving(log, listener, config, lambda: bool(caught_up)) as mirror,
            httpx.AsyncClient(base_url=url_of(listener), trust_env=False) as http,
        ):
            await mirror.until(None, lambda: mirror.ready, 30)
            assert [(await http.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 503]
            caught_up.append(True)
            assert (await http.get("/readyz")).status_code == 200
