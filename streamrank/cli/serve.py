"""Commands that keep running."""

import functools
import os
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamrank.cli import options
from streamrank.cli.options import P
from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from streamrank.log.port import Log
    from streamrank.tables.mirror import Mirror
    from streamrank.web.access import Tokens
    from streamrank.web.gallery import Gallery

LOOPBACK, PORT = "127.0.0.1", 8090
_BODY_MB, _RATE_LIMIT = 16.0, 100.0

host_option = click.option(
    "--host",
    default=LOOPBACK,
    envvar="STREAMRANK_HOST",
    show_envvar=True,
    help="Any address but loopback needs tokens.",
)
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=PORT,
    envvar="STREAMRANK_HTTP_PORT",
    show_envvar=True,
    help="0 takes a free one.",
)
_rate_limit = click.option(
    "--rate-limit",
    type=click.FloatRange(0),
    envvar="STREAMRANK_RATE_LIMIT",
    show_envvar=True,
    help=f"Requests a second from one address; 0 is no limit. [default: {_RATE_LIMIT:g}; on loopback 0]",
)
_max_body = click.option(
    "--max-body-mb",
    type=click.FloatRange(0.001, 1024),
    default=_BODY_MB,
    envvar="STREAMRANK_MAX_BODY_MB",
    show_envvar=True,
    help="Of a request.",
)
_origins = click.option(
    "--allow-origin",
    multiple=True,
    envvar="STREAMRANK_ALLOW_ORIGIN",
    show_envvar=True,
    help="A site whose pages may call the API: https://HOST[:PORT].",
)


class Site(NamedTuple):
    url: str
    tokens: "Tokens | None"
    tokens_are_new: bool
    mirror: "Mirror"


def serving_command(body: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    """Runs on uvloop where there is one: it spends less on each request."""

    @functools.wraps(body)
    def served(*args: P.args, **kwargs: P.kwargs) -> None:
        import asyncio

        from uvicorn.loops.auto import auto_loop_factory

        with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
            runner.run(body(*args, **kwargs))

    return served


@click.command()
@options.log
@host_option
@port_option
@click.option("--no-http", is_flag=True, help="Run the processor alone.")
@options.partitions
@options.replicas
@_rate_limit
@_max_body
@_origins
@serving_command
async def run(
    log: str,
    host: str,
    port: int,
    no_http: bool,
    partitions: int | None,
    replicas: int | None,
    rate_limit: float | None,
    max_body_mb: float,
    allow_origin: Sequence[str],
) -> None:
    """Fold the log, publish rankings, propose comparisons and serve HTTP. Creates what is missing."""
    from streamrank.cli.lifetime import log_to_stderr, unless_stopped, until_stopped
    from streamrank.log import opened
    from streamrank.processor.hosting import processing

    log_to_stderr()
    async with (
        opened(log, create=True, partitions=partitions, replicas=replicas) as source,
        processing(source) as processor,
    ):
        if no_http:
            return await until_stopped()
        limits = (rate_limit, max_body_mb, allow_origin)
        async with hosting(source, log, host, port, *limits, ready=lambda: processor.ready) as site:
            _announce(site)
            return await unless_stopped(site.mirror.watch())


@click.command()
@options.log
@host_option
@port_option
@_rate_limit
@_max_body
@_origins
@serving_command
async def gateway(
    log: str, host: str, port: int, rate_limit: float | None, max_body_mb: float, allow_origin: Sequence[str]
) -> None:
    """Serve HTTP alone, beside `run --no-http`. Any number of copies may share a log."""
    from streamrank.cli.lifetime import log_to_stderr, unless_stopped
    from streamrank.log import opened

    log_to_stderr()
    limits = (rate_limit, max_body_mb, allow_origin)
    async with opened(log) as source, hosting(source, log, host, port, *limits) as site:
        _announce(site)
        await unless_stopped(site.mirror.watch())


@asynccontextmanager
async def hosting(
    log: "Log",
    log_url: str,
    host: str,
    port: int,
    rate_limit: float | None = None,
    max_body_mb: float = _BODY_MB,
    origins: Sequence[str] = (),
    *,
    ready: Callable[[], bool] = lambda: True,
    gallery: "Gallery | None" = None,
    tokens_file: Path | None = None,
) -> AsyncIterator[Site]:
    from streamrank.web.access import Tokens
    from streamrank.web.compere.tuning import tuning
    from streamrank.web.config import Config
    from streamrank.web.guard import is_loopback
    from streamrank.web.server import listen, serving, url_of

    if "*" in origins or "null" in origins:
        raise StreamrankError("--allow-origin takes one site, such as https://example.org")
    given = Tokens.from_environment(os.environ)
    with listen(host, port) as listener:
        is_private = is_loopback(listener.getsockname()[0])
        config = Config(
            log_url=log_url,
            tokens=given if given or is_private else Tokens.generated(tokens_file),
            rate_limit=(0 if is_private else _RATE_LIMIT) if rate_limit is None else rate_limit,
            body_bytes=int(max_body_mb * 2**20),
            origins=[origin.rstrip("/") for origin in origins],
            gallery=gallery,
            compere_tuning=tuning(os.environ),
        )
        async with serving(log, listener, config, ready) as mirror:
            yield Site(url_of(listener), config.tokens, config.tokens is not given, mirror)


def _announce(site: Site) -> None:
    from streamrank.web.access import ROLES

    lines = [f"Serving {site.url} (the API is at /docs)"]
    if site.tokens and site.tokens_are_new:
        lines.append(
            "Tokens for this run. Set these variables to keep them, or to share them among gateways:"
        )
        lines += [f"  STREAMRANK_{role.upper()}_TOKEN={site.tokens.shared(role)}" for role in ROLES]
    print("\n".join(lines), file=sys.stderr, flush=True)
