"""Folds a log from its start."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable, Sequence
from contextlib import aclosing
from functools import lru_cache
from typing import NamedTuple

from streamrank.engine.fold import MISROUTED, Fold
from streamrank.engine.state import BoardState
from streamrank.errors import StreamrankError
from streamrank.log.port import Batch, Readable, Topic, home
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Expiry
from streamrank.store.controls import AS_LOGGED, Query

# Told how many more records have been read.
Progress = Callable[[int], None]


class Point(NamedTuple):
    """An offset, or an append time in epoch milliseconds, inclusive. With neither, the end of the log."""

    offset: int | None = None
    time: int | None = None


END = Point()
# An export adds this to the expiry at which its log was last pruned.
PRUNED_MARK = b',"pruned":true}'


class NoSuchBoard(StreamrankError):
    pass


class Pruned(StreamrankError):
    def __init__(self) -> None:
        super().__init__(
            "that point lies before a prune, so the log no longer has all of its votes. Choose a later one, "
            "or give the file that `prune --export` saved as --log"
        )


def new_fold(
    log: Readable,
    partition: int,
    query: Query = AS_LOGGED,
    *,
    only: str | None = None,
    keeps_offsets: bool = False,
    compacts: bool = True,
) -> Fold:
    @lru_cache(maxsize=2**16)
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
        query,
        partition=partition,
        partitions=log.partitions,
        misplaced=None if takes_any_board else misplaced,
        only=only,
        keeps_offsets=keeps_offsets,
        compacts=compacts,
    )


async def batches(
    log: Readable,
    partition: int,
    until: Point = END,
    progress: Progress | None = None,
    board: str | None = None,
) -> AsyncGenerator[Batch]:
    """With `board`, most records of other boards are left out. Raises Pruned if it stops short of a prune."""
    _, end = await log.bounds(Topic.EVENTS, partition)
    if until.offset is not None:
        end = min(end, until.offset + 1)
    cutoff = _Cutoff(until.time, await log.pruned_to(partition)) if until.time is not None else None
    async with aclosing(log.read(Topic.EVENTS, partition, 0, end)) as reading:
        async for batch in reading:
            if progress:
                progress(len(batch.offsets))
            if board is not None:
                batch = sifted(batch, board)
            if (batch := cutoff.before(batch) if cutoff else batch).offsets:
                yield batch
    # Asked last, because a prune may have come during the read.
    pruned_to = await log.pruned_to(partition)
    if end < pruned_to or (cutoff and cutoff.pruned_to != pruned_to):
        raise Pruned


def sifted(batch: Batch, board: str) -> Batch:
    """The events of the board and of `*`, and the few that look alike, found without decoding any."""
    name = board.encode()
    # JSON can spell any name with escapes.
    kept = [at for at, value in enumerate(batch.values) if name in value or b"\\" in value or b'"*"' in value]
    return batch if len(kept) == len(batch.values) else batch.only(kept)


def has_pruned_mark(record: bytes) -> bool:
    return PRUNED_MARK[1:-1] in record and any(
        type(event) is Expiry for event in codec.decode_all([record])[0]
    )


class _Cutoff:
    """The records up to the first that is later than a time, and those that were in another log by then."""

    def __init__(self, time: int, pruned_to: int) -> None:
        self._time, self.pruned_to, self._is_past = time, pruned_to, False

    def before(self, batch: Batch) -> Batch:
        if not self._is_past and max(batch.times, default=self._time) <= self._time:
            return batch
        first = 0 if self._is_past else next(at for at, time in enumerate(batch.times) if time > self._time)
        self._is_past, values = True, batch.values
        moved = [at for at in range(first, len(values)) if b'"first_appended"' in values[at]]
        events, causes = codec.decode_all([values[at] for at in moved])
        kept = [*range(first)]
        for at, event in zip(codec.of_valid(moved, causes), events, strict=True):
            if event.first_appended is not None and event.first_appended <= self._time:
                kept.append(at)
            elif has_pruned_mark(values[at]):
                raise Pruned
        if self.pruned_to - 1 in batch.offsets[first:]:
            raise Pruned
        return batch.only(kept)


async def replay_partition(
    log: Readable,
    partition: int,
    until: Point = END,
    query: Query = AS_LOGGED,
    progress: Progress | None = None,
    only: str | None = None,
) -> Fold:
    fold = new_fold(log, partition, query, only=only)
    async for batch in batches(log, partition, until, progress, only):
        fold.apply(batch.values, batch.offsets, batch.times)
    return fold


async def replay(
    log: Readable,
    board: str,
    until: Point = END,
    query: Query = AS_LOGGED,
    progress: Progress | None = None,
) -> Fold:
    """A fold of that board alone."""
    fold = await replay_partition(log, home(log, board), until, query, progress, only=board)
    if not fold.has(board):
        raise NoSuchBoard(f"the log has no board {board!r}{'' if until == END else ' at that point'}")
    return fold


async def replay_boards(
    log: Readable, board: str | None, until: Point, query: Query, progress: Progress | None
) -> list[BoardState]:
    """That board, or every board."""
    if board is not None:
        return [(await replay(log, board, until, query, progress)).board(board)]
    if until.offset is not None and log.partitions > 1:
        raise StreamrankError("each partition has its own offsets: name a board, or give --until a time")
    folds = [await replay_partition(log, n, until, query, progress) for n in range(log.partitions)]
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
    valid = codec.of_valid(range(len(records)), causes)
    return [index for index, event in zip(valid, events, strict=True) if event.board in (board, EVERY_BOARD)]
