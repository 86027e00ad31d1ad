"""Commands that keep running."""

from typing import Annotated

import typer

from streamrank.cli.options import DEFAULT_LOG, LogUrl, Partitions, command


@command
async def run(
    log: LogUrl = DEFAULT_LOG,
    partitions: Partitions = None,
    no_http: Annotated[bool, typer.Option("--no-http", help="Run the processor alone.")] = False,
) -> None:
    """Fold the log, publish rankings and propose comparisons. Creates what is missing."""
    from streamrank.cli.lifetime import log_to_stderr, until_stopped
    from streamrank.log import opened
    from streamrank.processor.hosting import processing

    log_to_stderr()
    async with opened(log, create=True, partitions=partitions) as source, processing(source):
        await until_stopped()
