"""Reads a file for a command, and names the line of any event that is wrong."""

import sys

from streamrank.cli.progress import progress_bar
from streamrank.cli.tables import printable
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source
from streamrank.files.source import read_source
from streamrank.fold import Fold
from streamrank.replay import WhatIf


def folded_file(path: str, reading: ReadOptions, what_if: WhatIf) -> Fold:
    source = read_source(path, reading, with_ids=False)
    return fold_source(path, source, what_if, "Ranking")


def fold_source(path: str, source: Source, what_if: WhatIf, title: str) -> Fold:
    """Raises at the first event that a log would reject."""
    fold, repeats = Fold(what_if.lens()), 0
    with progress_bar(title, source.count) as advance:
        for chunk in source.chunks():
            folded = fold.apply(chunk)
            if folded.rejects:
                raise BadFile(f"{path}: {source.where(folded.rejects[0].offset)}: {folded.rejects[0].reason}")
            repeats += folded.repeats
            advance(len(chunk))
    repeated = f" Counted once: {repeats:,} that repeat an earlier event." if repeats else ""
    print(printable(source.summary + repeated), file=sys.stderr)
    return fold
