"""Serves the gateway in the caller's event loop."""

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from functools import partial

import ifaddr
import uvicorn

from streamrank.client.over_log import LogConnection
from streamrank.errors import StreamrankError
from streamrank.log.port import Log
from streamrank.tables.lag import Lag
from streamrank.tables.mirror import Mirror
from streamrank.web.app import build
from streamrank.web.capacity import Connection
from streamrank.web.compere.board import CompereBoard
from streamrank.web.config import Config
from streamrank.web.gateway import Gateway
from streamrank.web.replays import Replays

_GRACE_S = 5
_CONTAINERS = ipaddress.ip_network("172.16.0.0/12")


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """They are the host's: it may have a processor to stop too."""
        return nullcontext()


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, UnicodeError) as error:
        raise StreamrankError(
            f"cannot listen on {host} port {port}; try another --host or --port: {error}"
        ) from None
    # Connections inherit it. asyncio sets it only on sockets of its own making.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    """For a listener on every address, one that other machines can use."""
    host, port = listener.getsockname()[:2]
    if (address := ipaddress.ip_address(host)).is_unspecified:
        host = _own_address(address.version)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _own_address(version: int) -> str:
    """A room's phones share a private network, and it is seldom the one that containers use."""
    listed = [
        ip.ip if isinstance(ip.ip, str) else ip.ip[0] for each in ifaddr.get_adapters() for ip in each.ips
    ]
    usable = [a for a in map(ipaddress.ip_address, listed) if a.version == version and not a.is_link_local]
    usable.sort(key=lambda address: (address.is_loopback, not address.is_private, address in _CONTAINERS))
    return str(usable[0]) if usable else "localhost"


@asynccontextmanager
async def serving(
    log: Log, listener: socket.socket, config: Config, processor_ready: Callable[[], bool] = lambda: True
) -> AsyncIterator[Mirror]:
    """Serves while the body runs. The mirror's `watch` raises if the log or the server fails."""
    connection = LogConnection(log)
    compere = CompereBoard(log, config.compere_tuning)
    gateway = Gateway(config, connection, Replays(), Lag(log, connection.mirror), compere, processor_ready)
    server = _Server(
        uvicorn.Config(
            build(gateway),
            http=partial(Connection, gateway.capacity),  # type: ignore[arg-type]
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            # Only a proxy that the operator names may say who the client is.
            proxy_headers="FORWARDED_ALLOW_IPS" in os.environ,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_GRACE_S,
        )
    )
    mirror = connection.mirror
    running = asyncio.create_task(server.serve([listener]))
    running.add_done_callback(lambda _: mirror.fail(StreamrankError("the HTTP server has stopped")))
    try:
        yield mirror
    finally:
        gateway.closing = server.should_exit = True
        await gateway.replays.close()
        await running
        await connection.close()
