"""What a gateway does when its clients stall, crowd in or send too much."""

import asyncio
import resource
import socket
import tracemalloc
from contextlib import ExitStack, suppress

import pytest

from streamrank.errors import InvalidEvent
from streamrank.log import opened
from streamrank.web import api, capacity, server
from streamrank.web.config import Config
from tests.web.site import eventually, serving, won

POST = b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 5000\r\n\r\n"
PROBE = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.mark.parametrize("scrap", [b"1", b"{}", b"[]", b'{"type":"comparison"}'])
def test_a_body_of_scraps_is_refused_in_little_memory(scrap):
    body = b"[%b%b]" % ((scrap + b",") * (2**24 // (len(scrap) + 1)), scrap)
    tracemalloc.start()
    try:
        with pytest.raises(InvalidEvent, match="index 0"):
            api._records(body)
        assert tracemalloc.get_traced_memory()[1] < len(body)
    finally:
        tracemalloc.stop()


async def test_a_request_that_stalls_or_trickles_is_dropped_and_a_long_wait_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "STALL_S", 0.5)
    url = str(tmp_path / "log.db")
    config = Config(
        log_url=url, tokens=None, rate_limit=0, body_bytes=10_000, origins=(), gallery=None, compere_tuning={}
    )

    async def reply_to(*pieces):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        reading = asyncio.create_task(reader.read())
        with suppress(ConnectionError):
            for piece in pieces:
                if not reading.done():
                    writer.write(piece)
                    await asyncio.sleep(0.1)
            return await reading
        return b""

    waiting = b"GET /v1/boards/b/offset?wait=1.5 HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
    with server.listen("127.0.0.1", 0) as listener:
        async with (
            opened(url, create=True) as log,
            server.serving(log, listener, config),
            asyncio.timeout(30),
        ):
            *dropped, after_one, waited = await asyncio.gather(
                reply_to(),
                reply_to(PROBE[:20]),
                reply_to(POST),
                reply_to(POST, *[b" "] * 1_000),
                reply_to(PROBE, b"\r\n"),
                reply_to(waiting),
            )
    assert dropped == [b""] * 4
    assert (after_one.count(b"200 OK"), waited.count(b"200 OK")) == (1, 1)


def test_viewers_and_idle_connections_leave_room_for_probes_and_votes(tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 300))

    with serving("run", "--log", tmp_path / "log.db", prepare=few_files) as site, ExitStack() as sockets:

        def connected(request):
            each = sockets.enter_context(socket.create_connection(("127.0.0.1", site.http.base_url.port), 30))
            each.sendall(request)
            return each

        viewing = b"GET /v1/boards/b/updates HTTP/1.1\r\nHost: localhost\r\n\r\n"
        statuses = [connected(viewing).recv(12)[-3:] for _ in range(320)]
        assert (statuses[:101], statuses[-1]) == ([b"200"] * 101, b"503")
        for _ in range(320):
            assert connected(PROBE).recv(12).endswith(b"200")
        site.send(won("b", "x", "y"))
        eventually(lambda: "Too many viewers for the limit of 300 open files" in site.output.read_text())
