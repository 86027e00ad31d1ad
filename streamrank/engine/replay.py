"""Folds a log from its start."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from functools import cache
from typing import NamedTuple

from streamrank.engine.fold import MISROUTED, Fold
from streamrank.engine.state import BoardState
from streamrank.errors import StreamrankError
from streamrank.log.port import Batch, Readable, Topic, home
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD
from streamrank.store.controls import AS_LOGGED, Query

# Told how many more records have been read.
Progress = Callable[[int], None]


class Point(NamedTuple):
    """An offset, or an append time in epoch milliseconds, inclusive. With neither, the end of the log."""

    offset: int | None = None
    time: int | None = None


END = Point()


class NoSuchBoard(StreamrankError):
    pass


def new_fold(log: Readable, partition: int, what_if: Query = AS_LOGGED) -> Fold:
    @cache
    def misplaced(board: str) -> str | None:
        if (right := home(log, board)) == partition:
            return None
        return (
            f"{MISROUTED}this board lives on partition {right}, and the record was written before streamrank "
            "forwarded such records. To count it, `export` the log and `import --rejected` that file"
        )

    # An export leaves out what its log refused as misrouted.
    takes_any_board = (log.partitions == 1 and partition == 0) or not log.checks_routing
    return Fold(
        what_if,
        partition=partition,
        partitions=log.partitions,
        misplaced=None if takes_any_board else misplaced,
    )


async def batches(
    log: Readable, partition: int, until: Point = END, progress: Progress | None = None
) -> AsyncGenerator[Batch]:
    _, end = await log.bounds(Topic.EVENTS, partition)
    if until.offset is not None:
        end = min(end, until.offset + 1)
    async with aclosing(log.read(Topic.EVENTS, partition, 0, end)) as reading:
        async for batch in reading:
            if progress:
                progress(len(batch.offsets))
            if until.time is not None and max(batch.times) > until.time:
                yield batch.part(0, next(i for i, time in enumerate(batch.times) if time > until.time))
                return
            yield batch


async def replay_partition(
    log: Readable,
    partition: int,
    until: Point = END,
    what_if: Query = AS_LOGGED,
    progress: Progress | None = None,
) -> Fold:
    fold = new_fold(log, partition, what_if)
    async for batch in batches(log, partition, until, progress):
        fold.apply(batch.values, batch.offsets, batch.times)
    return fold


async def replay(
    log: Readable,
    board: str,
    until: Point = END,
    what_if: Query = AS_LOGGED,
    progress: Progress | None = None,
) -> Fold:
    """The fold of the partition that holds `board`."""
    fold = await replay_partition(log, home(log, board), until, what_if, progress)
    if not fold.has(board):
        raise NoSuchBoard(f"the log has no board {board!r}{'' if until == END else ' at that point'}")
    return fold


async def replay_boards(
    log: Readable, board: str | None, until: Point, what_if: Query, progress: Progress | None
) -> list[BoardState]:
    """That board, or every board."""
    if board is not None:
        return [(await replay(log, board, until, what_if, progress)).board(board)]
    if until.offset is not None and log.partitions > 1:
        raise StreamrankError("each partition has its own offsets: name a board, or give --until a time")
    folds = [await replay_partition(log, n, until, what_if, progress) for n in range(log.partitions)]
    return [fold.board(name) for fold in folds for name in fold.names()]


async def pausing(fold: Fold, source: AsyncGenerator[Batch], stops: Iterable[int]) -> AsyncIterator[int]:
    """Folds `source`, and yields each offset in `stops` once all up to it, and no more, is folded."""
    waiting = sorted(set(stops), reverse=True)
    async with aclosing(source):
        async for batch in source:
            done = 0
            while waiting and waiting[-1] <= batch.offsets[-1]:
                part = batch.part(done, done := batch.index_of(waiting[-1] + 1))
                fold.apply(part.values, part.offsets, part.times)
                yield waiting.pop()
            if not waiting:
                return
            rest = batch.part(done, len(batch.offsets))
            fold.apply(rest.values, rest.offsets, rest.times)
    while waiting:
        yield waiting.pop()


def concerning(board: str, records: Sequence[bytes]) -> list[int]:
    """The indexes of the valid events that name the board, or every board."""
    events, causes = codec.decode_all(records)
    valid = (index for index in range(len(records)) if index not in causes)
    return [index for index, event in zip(valid, events, strict=True) if event.board in (board, EVERY_BOARD)]
