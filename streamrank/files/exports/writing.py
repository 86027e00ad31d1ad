"""Writes a log as JSON Lines."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import closing
from itertools import pairwise
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from streamrank.engine.replay import (
    END,
    PRUNED_MARK,
    NoSuchBoard,
    Point,
    Progress,
    batches,
    concerning,
    new_fold,
)
from streamrank.engine.strays import UNCOPIED, Census
from streamrank.errors import StreamrankError
from streamrank.files.exports.lines import wrap
from streamrank.log.port import Batch, EventsGone, Log, Topic, home
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Expiry, SettingsChange
from streamrank.store.controls import SPENDING

# Told a partition, and the offsets that are gone from it.
OnGap = Callable[[int, range], None]


async def export(
    log: Log,
    out: BinaryIO,
    board: str | None = None,
    progress: Progress | None = None,
    *,
    ends: Mapping[int, int] | None = None,
    on_gap: OnGap | None = None,
) -> None:
    """Writes every record before `ends`, rejected ones marked as such. Without `on_gap`, a gap is an error.

    A stray's copy stands for it. The strays without one come last, as their copies will.
    """
    census, is_found = Census(log), False
    partitions = await log.partitions_of(Topic.EVENTS) if board is None else [home(log, board)]
    with closing(_Rounds(out, is_needed=len(partitions) > 1)) as rounds:
        for partition in partitions:
            fold, pruned_to = new_fold(log, partition, only=board), await log.pruned_to(partition)
            until = Point(ends[partition] - 1) if ends and partition in ends else END
            rounds.begin_partition()
            source = (
                _salvaged(log, partition, on_gap)
                if on_gap
                else batches(log, partition, until, progress, board)
            )
            async for batch in source:
                folded = fold.apply(batch.values, batch.offsets, batch.times)
                rejects, strays = census.add(partition, batch, folded.rejects)
                is_found = is_found or board in folded.boards
                if board is not None:
                    batch = batch.only(concerning(board, batch.values))
                if left_out := {stray.offset for stray in strays}:
                    batch = batch.only(
                        [at for at, offset in enumerate(batch.offsets) if offset not in left_out]
                    )
                reasons = {reject.offset: reject.reason for reject in rejects}
                lines = [
                    wrap(
                        partition,
                        offset,
                        time,
                        value[:-1] + PRUNED_MARK if offset == pruned_to - 1 else value,
                        reasons.get(offset),
                    )
                    for offset, time, value in zip(batch.offsets, batch.times, batch.values, strict=True)
                ]
                rounds.write(lines, batch.values if EVERY_BOARD in folded.boards else ())
            if await log.pruned_to(partition) != pruned_to:
                raise StreamrankError(
                    "the log was pruned during the export, so this one is incomplete: export it again"
                )
        rounds.finish()
    if board is None:
        async for record in census.read_uncopied():
            out.write(wrap(*record, UNCOPIED) + b"\n")
    elif not is_found:
        raise NoSuchBoard(f"the log has no board {board!r}")


async def _salvaged(log: Log, partition: int, on_gap: OnGap) -> AsyncIterator[Batch]:
    start, (_, end) = 0, await log.bounds(Topic.EVENTS, partition)
    while start < end:
        try:
            async for batch in log.read(Topic.EVENTS, partition, start, end):
                yield batch
                start = batch.offsets[-1] + 1
            return
        except EventsGone as gone:
            async for batch in log.read(Topic.EVENTS, partition, start, gone.offset):
                yield batch
            on_gap(partition, range(gone.offset, start := gone.resumes_at))


class _Rounds:
    """Puts the lines of all partitions that came before an expiry or a budget for `*` ahead of it.

    An import takes the first copy of a `*` event, and for these two it matters which events they follow.
    """

    def __init__(self, out: BinaryIO, *, is_needed: bool) -> None:
        self._out, self._is_needed, self._round = out, is_needed, 0
        self._spool: IO[bytes] | None = None
        # The round of each piece of the spool, with its start and size.
        self._pieces: list[tuple[int, int, int]] = []

    def begin_partition(self) -> None:
        self._round = 0

    def write(self, lines: list[bytes], records: Sequence[bytes]) -> None:
        """`records` are those of the lines, or empty if none is for `*`."""
        starts = [at for at, record in enumerate(records) if self._is_needed and _begins_a_round(record)]
        for number, (start, end) in enumerate(pairwise([0, *starts, len(lines)])):
            self._round += number > 0
            data = b"\n".join([*lines[start:end], b""])
            if self._round:
                self._spool = self._spool or TemporaryFile()  # noqa: SIM115
                self._pieces.append((self._round, self._spool.tell(), self._spool.write(data)))
            else:
                self._out.write(data)

    def finish(self) -> None:
        for _, start, size in sorted(self._pieces):
            assert self._spool
            self._spool.seek(start)
            self._out.write(self._spool.read(size))

    def close(self) -> None:
        if self._spool:
            self._spool.close()


def _begins_a_round(record: bytes) -> bool:
    events = codec.decode_all([record])[0] if b'"*"' in record else []
    return any(
        event.board == EVERY_BOARD
        and (
            type(event) is Expiry
            or (type(event) is SettingsChange and not SPENDING.isdisjoint(event.settings))
        )
        for event in events
    )
