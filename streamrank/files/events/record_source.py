"""A source that keeps its events as JSON records."""

from array import array
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from streamrank.arrays import Ints
from streamrank.files.records import CHUNK, Chunk, Source, Spool, position
from streamrank.files.text import line_ends


class RecordSource(Source):
    """Each record has the number of its place in the file."""

    def __init__(self) -> None:
        self.count, self.places = 0, array("q")
        self._spool, self._rows_needing_ids = Spool(), array("q")
        self._pending: list[bytes] = []

    def add(self, record: bytes, place: int, row_needing_id: int = 0) -> None:
        self._pending.append(record)
        self.places.append(place)
        self._rows_needing_ids.append(row_needing_id)
        if len(self._pending) >= CHUNK:
            self.flush()

    def add_block(self, lines: bytes, places: Sequence[int], rows_needing_ids: Ints) -> None:
        self.flush()
        self._spool.add(lines)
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

    def batches(self) -> Iterator[list[bytes]]:
        return (block.split(b"\n") for block in self._spool)

    def contents(self, by_row: bool) -> Iterator[Iterable[bytes]]:
        return iter(())
