"""Reads a file for a command, and says what was taken from it."""

import sys
from contextlib import AbstractAsyncContextManager

from streamrank.cli.progress import progress_bar
from streamrank.cli.tables import printable
from streamrank.engine.fold import Fold
from streamrank.engine.replay import WhatIf
from streamrank.files.loading import Checked, folded
from streamrank.files.options import ReadOptions
from streamrank.files.records import Source, counted
from streamrank.files.source import read_source
from streamrank.log.port import Log


def folded_file(path: str, reading: ReadOptions, what_if: WhatIf) -> Fold:
    source = read_source(path, reading, with_ids=False)
    with progress_bar("Ranking", source.count) as advance:
        fold, repeats = folded(path, source, what_if, advance)
    _summarise(source, repeats)
    return fold


async def import_file(path: str, reading: ReadOptions, target: AbstractAsyncContextManager[Log]) -> None:
    source = read_source(path, reading, with_ids=True)
    with progress_bar("Checking", source.count) as advance:
        checked = Checked(path, source, advance)
    _summarise(source, checked.repeats)
    async with target as log:
        with progress_bar("Importing", source.count) as advance:
            await checked.append_to(log, advance)
    print(f"Imported {counted(source.count, 'event')}.")


def _summarise(source: Source, repeats: int) -> None:
    repeated = f" Counted once: {repeats:,} that repeat an earlier event." if repeats else ""
    print(printable(source.summary + repeated), file=sys.stderr)
