"""A source that keeps its events as JSON records."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import numpy as np

from streamrank.arrays import Ints, starts_of
from streamrank.files.records import CHUNK, Chunk, Records, Source, Spool, position
from streamrank.files.text import line_ends
from streamrank.messages.events import EVERY_BOARD

# Boards with fewer events than the first are folded together, in groups of about the second.
_SMALL_BOARD, _GROUP = 200, 2_000


class RecordSource(Source):
    """Each record has the number of its place in the file."""

    def __init__(self) -> None:
        self.count, self.places = 0, array("q")
        self._spool, self._rows_needing_ids = Spool(), array("q")
        self._boards, self._board_numbers = array("i"), defaultdict[str, int](count().__next__)
        self._pending: list[bytes] = []

    def add(self, record: bytes, board: str, place: int, row_needing_id: int = 0) -> None:
        self._pending.append(record)
        self._boards.append(self._board_numbers[board])
        self.places.append(place)
        self._rows_needing_ids.append(row_needing_id)
        if len(self._pending) >= CHUNK:
            self.flush()

    def add_block(
        self, lines: bytes, boards: list[str], places: Sequence[int], rows_needing_ids: Ints
    ) -> None:
        self.flush()
        self._spool.add(lines)
        if boards.count(boards[0]) == len(boards):
            self._boards += array("i", [self._board_numbers[boards[0]]]) * len(boards)
        else:
            self._boards.fromlist([*map(self._board_numbers.__getitem__, boards)])
        numbers = np.arange(places.start, places.stop) if isinstance(places, range) else np.array(places)
        self.places.frombytes(numbers.tobytes())
        self._rows_needing_ids.frombytes(rows_needing_ids.tobytes())

    def flush(self) -> None:
        if self._pending:
            self._spool.add(b"\n".join(self._pending))
        self._pending, self.count = [], len(self.places)

    def chunks(self) -> Iterator[Chunk]:
        rows, start = np.frombuffer(self._rows_needing_ids, np.int64), 0
        for block in self._spool:
            own = rows[start : (start := start + int(np.count_nonzero(line_ends(block))) + 1)]
            yield Chunk(block, position(own) * (own > 0))

    def batches(self) -> Iterator[Records]:
        """A few boards at a time, which folds twice as fast as thousands that take turns."""
        start = 0
        # Boards are independent of each other, but for the events of `*`.
        if len(self._board_numbers) == 1 or EVERY_BOARD in self._board_numbers:
            for block in self._spool:
                records = block.split(b"\n")
                yield Records(records, range(start, start := start + len(records)))
            return
        for blocks in self._spool.windows():
            ends = [np.append(np.flatnonzero(line_ends(block)), len(block)) for block in blocks]
            starts = [np.append(0, own[:-1] + 1) for own in ends]
            homes = np.arange(len(blocks)).repeat(list(map(len, ends)))
            spans = np.column_stack([homes, np.concatenate(starts), np.concatenate(ends)])
            for indexes in _by_board(np.frombuffer(self._boards, np.int32)[start : start + len(spans)]):
                own = zip(*spans[indexes].T.tolist(), strict=True)
                yield Records([blocks[n][first:end] for n, first, end in own], (indexes + start).tolist())
            start += len(spans)

    def contents(self, by_row: bool) -> Iterator[Iterable[bytes]]:
        return iter(())


def _by_board(boards: Ints) -> Iterator[Ints]:
    """Runs of indexes, each in order, that hold one large board or a few small ones."""
    sizes = np.bincount(boards)
    is_large = sizes >= _SMALL_BOARD
    begins = is_large | np.append(False, is_large[:-1]) | (np.diff(starts_of(sizes) // _GROUP, prepend=0) > 0)
    groups = begins.cumsum().take(boards)
    for indexes in np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum()):
        yield from (indexes[start : start + CHUNK] for start in range(0, len(indexes), CHUNK))
