"""Progress bars, on standard error and only when a person is watching."""

import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from streamrank.log.port import Readable, Topic, partitions_for


@contextmanager
def progress_bar(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


@asynccontextmanager
async def reading_bar(title: str, log: Readable, board: str | None) -> AsyncIterator[Callable[[int], None]]:
    ends = [(await log.bounds(Topic.EVENTS, partition))[1] for partition in partitions_for(log, board)]
    with progress_bar(title, sum(ends)) as advance:
        yield advance
