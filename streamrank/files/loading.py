"""A source into a fold or into a log. Either way, a bad event stops it before anything is kept."""

import asyncio
import sys
from collections.abc import Iterator

from streamrank.engine.fold import Fold
from streamrank.engine.replay import AS_LOGGED, Progress, WhatIf
from streamrank.files.records import BadFile, Source, Spool
from streamrank.log.port import Log
from streamrank.messages import codec, events
from streamrank.store.keys import KeyIndex
from streamrank.tables.writer import Receipt, append_prepared, prepare


def folded(name: str, source: Source, what_if: WhatIf, progress: Progress) -> tuple[Fold, int]:
    """The fold, and how many events repeated an earlier one."""
    fold = Fold(what_if.lens(), new=True)
    repeats = 0
    for chunk in source.chunks():
        result = fold.apply(chunk)
        if result.rejects:
            raise BadFile(f"{name}: {source.where(result.rejects[0].offset)}: {result.rejects[0].reason}")
        repeats += result.repeats
        progress(len(chunk))
    return fold, repeats


class Checked:
    """A source whose events are all valid, and in which no two with one id disagree."""

    def __init__(self, name: str, source: Source, progress: Progress) -> None:
        self._records = Spool()
        self._boards: list[list[str]] = []
        self.repeats = 0
        keys, count, has_repeats = KeyIndex(), 0, False
        for chunk in source.chunks():
            decoded, causes = codec.decode_all(chunk, new=True)
            if causes:
                raise BadFile(f"{name}: {source.where(count + min(causes))}: {causes[min(causes)]}")
            if source.has_own_ids and not has_repeats:
                has_repeats = bool(keys.add(events.identities(decoded), count))
            boards = [event.board for event in decoded]
            self._boards.append(
                boards[:1] * len(boards) if len(set(boards)) == 1 else list(map(sys.intern, boards))
            )
            self._records.add(b"\n".join(chunk))
            count += len(chunk)
            progress(len(chunk))
        if has_repeats:
            # Only the fold can tell a repeat from a conflict.
            self.repeats = folded(name, source, AS_LOGGED, lambda _: None)[1]

    async def append_to(self, log: Log, progress: Progress) -> None:
        writing: asyncio.Task[Receipt] | None = None
        for records, boards in self._chunks():
            # Each chunk is prepared while the one before is written.
            prepared = prepare(log, records, boards)
            if writing:
                await writing
            writing = asyncio.create_task(append_prepared(log, prepared))
            await asyncio.sleep(0)
            progress(len(records))
        if writing:
            await writing

    def _chunks(self) -> Iterator[tuple[list[bytes], list[str]]]:
        return (
            (block.split(b"\n"), boards)
            for block, boards in zip(self._records, self._boards, strict=True)
            if boards
        )
