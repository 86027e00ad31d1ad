"""Commands that move events into and out of the log."""

import sys
from typing import TYPE_CHECKING

import click

from streamrank.cli import options
from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions

if TYPE_CHECKING:
    from contextlib import AbstractAsyncContextManager

    from streamrank.log.port import Log


@click.command("import")
@click.argument("source")
@options.log
@click.option("--follow", is_flag=True, help="Go on relaying a topic as it grows.")
@click.option("--schema-registry", metavar="URL", help="For a topic of Avro or JSON with schema ids.")
@click.option("--as-new", is_flag=True, help="Count every row, even of a file that was imported before.")
@options.partitions
@options.replicas
@options.reading
@options.asynchronous
async def import_(
    source: str,
    reading: ReadOptions,
    log: str,
    follow: bool,
    schema_registry: str | None,
    as_new: bool,
    partitions: int | None,
    replicas: int | None,
) -> None:
    """Append a file to the log, or relay another topic into it. Doing it twice counts it once.

    SOURCE is a file, - for standard input, kafka://host:port/topic or a postgresql:// address.
    """
    from streamrank.log import is_kafka, opened

    target = opened(log, create=True, partitions=partitions, replicas=replicas)
    if is_kafka(source) and as_new:
        raise StreamrankError("--as-new is for a file: each record of a topic counts once")
    if is_kafka(source):
        await _relay(source, reading, target, follow, schema_registry)
    elif follow or schema_registry:
        raise StreamrankError(f"{'--follow' if follow else '--schema-registry'} needs a kafka:// source")
    else:
        from streamrank.cli.sources import import_file

        await import_file(source, reading, target, as_new)


@click.command()
@options.log
@click.option("--board", help="This board's records only.")
@click.option("--salvage", is_flag=True, help="Go on past events that are gone, and name them.")
@options.asynchronous
async def export(log: str, board: str | None, salvage: bool) -> None:
    """Print the log as JSON Lines, with offsets and append times."""
    from streamrank.cli.progress import reading_bar
    from streamrank.files.exports.writing import export as write
    from streamrank.log import opened

    def warn(partition: int, gone: range) -> None:
        print(f"Missing from partition {partition}: offsets {gone[0]:,} to {gone[-1]:,}.", file=sys.stderr)

    async with opened(log) as source, reading_bar("Exporting", source, board) as advance:
        await write(source, sys.stdout.buffer, board, advance, on_gap=warn if salvage else None)


async def _relay(
    source: str,
    reading: ReadOptions,
    target: "AbstractAsyncContextManager[Log]",
    follow: bool,
    registry: str | None,
) -> None:
    from streamrank.cli.lifetime import log_to_stderr, unless_stopped
    from streamrank.cli.progress import progress_bar
    from streamrank.cli.tables import printable
    from streamrank.relay import Progress, relay

    log_to_stderr()
    latest, shown = Progress(), 0

    def report(progress: Progress) -> None:
        nonlocal latest, shown
        advance(progress.read - shown)
        latest, shown = progress, progress.read
        for problem in progress.problems:
            print(printable(problem), file=sys.stderr)

    async with target as log:
        with progress_bar("Relaying", None) as advance:
            work = relay(source, log, reading, follow=follow, on_progress=report, schema_registry=registry)
            finished = await unless_stopped(work)
    print(printable((finished or latest).summary))
    if not (finished or follow):
        raise StreamrankError("stopped before the end of the topic; run it again to go on")
    if finished and finished.took_nothing:
        raise StreamrankError("nothing in the topic could be used")
