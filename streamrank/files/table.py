"""A table of text cells, whatever file it came from."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl
import xxhash

from streamrank.files.records import BadFile, Spool, quoted

# The column that holds each row's number in the file. No header is empty.
PLACE = ""
_ROWS_KEPT_AS_FRAMES = 1_200_000


def cell(column: str) -> pl.Expr:
    """`pl.col` would read a name such as `*` or `^a$` as a pattern."""
    return pl.col(_key(column))


def _key(column: str) -> str:
    return f":{column}"


class Table:
    """Rows in frames, so that a large file is never whole in memory. An empty cell is null."""

    def __init__(self, kind: str, unit: str, *, typed_by_hand: bool = False) -> None:
        self.kind, self.unit = kind, unit
        self.columns: dict[str, None] = {}
        self.left_out = Counter[str]()
        self._typed_by_hand = typed_by_hand
        self._frames: list[pl.DataFrame] = []
        self._spool = Spool()
        self.rows = 0
        # How many cells of each column hold something.
        self.filled = Counter[str]()
        # The PLACE column of each frame.
        self.places: list[pl.Series] = []

    def add(self, names: Sequence[str], cells: pl.DataFrame, places: Sequence[int] | pl.Series) -> None:
        self.columns.update(dict.fromkeys(names))
        cells.columns = list(map(_key, names))
        if isinstance(places, range):
            places = pl.int_range(places.start, places.stop, eager=True)
        text = pl.all().str.strip_chars() if self._typed_by_hand else pl.all()
        frame = cells.select(text).select(pl.when(pl.all() != "").then(pl.all()).name.keep())
        frame = frame.with_columns(pl.Series(PLACE, places, pl.UInt32))
        frame = frame.filter(pl.any_horizontal(pl.exclude(PLACE).is_not_null()))
        if self._typed_by_hand:
            # Files that were joined end to end.
            header = pl.all_horizontal(cell(name).eq_missing(name) for name in names)
            rows, frame = len(frame), frame.filter(~header)
            self.left_out["repeats of the header"] += rows - len(frame)
        if not len(frame):
            return
        self.rows += len(frame)
        self.filled.update({name: frame[_key(name)].count() for name in names})
        self.places.append(frame[PLACE])
        if self.rows <= _ROWS_KEPT_AS_FRAMES:
            self._frames.append(frame)
        else:
            frame.write_ipc(buffer := io.BytesIO(), compression="lz4")
            self._spool.add(buffer.getvalue())

    def frames(self) -> Iterator[pl.DataFrame]:
        """Each has every column, and at least one row."""
        for stored in (self._frames, map(pl.read_ipc, self._spool)):
            for frame in stored:
                absent = set(map(_key, self.columns)).difference(frame.columns)
                yield frame.with_columns(pl.lit(None, pl.String).alias(key) for key in absent)

    def fingerprint(self) -> str:
        """Of the cells alone: not of the separator, the quoting, blank rows or the order of columns."""
        names = sorted(self.columns, key=str.casefold)
        digest = xxhash.xxh3_128(repr([name.casefold() for name in names]).encode())
        for frame in self.frames():
            frame.select(map(cell, names)).write_csv(buffer := io.BytesIO(), include_header=False)
            digest.update(buffer.getbuffer())
        return digest.hexdigest()

    def refuse(self, frame: pl.DataFrame, wrong: pl.Expr | pl.Series, column: str, cause: str) -> None:
        """Raises for the first row that is wrong, if there is one."""
        if len(rows := frame.filter(wrong)):
            place, text = rows.select(PLACE, cell(column)).row(0)
            what = "is empty" if text is None else f"holds {quoted(text)}"
            raise BadFile(f"{self.unit} {place}: column {quoted(column)} {what}, {cause}")
