"""Reads a file for a command, and says what was taken from it."""

import sys
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING

from streamrank.cli.progress import progress_bar
from streamrank.cli.tables import printable
from streamrank.errors import StreamrankError
from streamrank.files.loading import fold_source, with_controls
from streamrank.files.options import ReadOptions
from streamrank.files.records import Source, counted, listed
from streamrank.files.source import name_of, read_source
from streamrank.log.port import Log, LogError

if TYPE_CHECKING:
    from streamrank.engine.fold import Fold
    from streamrank.files.importing import Import
    from streamrank.store.controls import Query


def folded_file(path: str, reading: ReadOptions, what_if: "Query") -> "Fold":
    from streamrank.engine.fold import Fold

    reading = with_controls(reading, what_if.settings.get("control"))
    source, fold = read_source(path, reading, with_ids=False), Fold(what_if, new=True)
    with progress_bar("Ranking", source.count) as advance:
        repeats = fold_source(fold, name_of(path), source, advance)
    _summarise(source, repeats)
    return fold


async def import_file(
    path: str, reading: ReadOptions, target: AbstractAsyncContextManager[Log], as_new: bool
) -> None:
    from streamrank.cli.lifetime import unless_stopped
    from streamrank.files.importing import Import

    source = read_source(path, reading, with_ids=True)
    with progress_bar("Checking", source.count) as advance:
        job = Import(name_of(path), source, advance)
    _summarise(source, job.repeats)
    async with target as log:

        async def work() -> bool:
            await job.compare_with(log, as_new)
            with progress_bar("Importing", job.new) as advance:
                await job.append_to(log, advance)
            return True

        try:
            cause = None if await unless_stopped(work()) else "interrupted"
        except (LogError, OSError) as error:
            cause = str(error)
    if cause:
        remedy = "" if as_new else " Run the same command again to add the rest."
        raise StreamrankError(
            f"{cause}. Imported {job.written.total():,} of {counted(job.new, 'new event')}.{remedy}"
        )
    print(printable(_outcome(job)))


def _summarise(source: Source, repeats: int) -> None:
    repeated = f" Counted once: {repeats:,} that repeat an earlier event." if repeats else ""
    print(printable(source.summary + repeated), file=sys.stderr)


def _outcome(job: "Import") -> str:
    boards = sorted(job.written) or job.all_boards
    where = f"{'board' if len(boards) == 1 else f'{len(boards):,} boards,'} {listed(boards, 5)}"
    text = f"Imported {counted(job.new, 'event')} to {where}: "
    text += f"{job.new:,} new, {job.already_there:,} already there."
    if job.differing:
        text += f" Of those, {job.differing:,} differ from the log's event with the same id, which stands."
    return text
