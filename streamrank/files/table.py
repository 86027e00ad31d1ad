"""A table of text cells, whatever file it came from."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl

from streamrank.files.records import SKIP_HINT, BadFile, Spool, quoted

# How many rows are looked at, for a header and for what the columns hold.
TOP_ROWS = 100
UNREADABLE_ROWS = "rows that cannot be read"
# The column that holds each row's number in the file. No header is empty.
_PLACE = ""
_ROWS_KEPT_AS_FRAMES = 1_200_000


def _key(column: str) -> str:
    """`pl.col` would read a name such as `*` or `^a$` as a pattern."""
    return f":{column}"


class Table:
    """Rows in frames, so that a large file is never whole in memory. An empty cell is null."""

    def __init__(self, kind: str, unit: str, *, typed_by_hand: bool = False) -> None:
        self.kind, self.unit = kind, unit
        self.columns: dict[str, None] = {}
        # The options that the format implies, where the user gives none.
        self.presets: dict[str, Any] = {}
        # The columns that the rows had wherever a new one appeared, each with a place past those rows.
        self.narrower: list[tuple[int, list[str]]] = []
        # Columns of objects, whose fields have columns of their own.
        self.opened: set[str] = set()
        self.left_out = Counter[str]()
        self.rows = 0
        # How many cells of each column hold something.
        self.filled = Counter[str]()
        self.places = pl.Series(dtype=pl.UInt32)
        self._typed_by_hand = typed_by_hand
        self._frames: list[pl.DataFrame] = []
        self._spool = Spool()

    def add(self, names: Sequence[str], cells: pl.DataFrame, places: Sequence[int]) -> None:
        self.columns.update(dict.fromkeys(names))
        cells.columns = list(map(_key, names))
        numbers = pl.int_range(places.start, places.stop, eager=True) if isinstance(places, range) else places
        text = pl.all().str.strip_chars() if self._typed_by_hand else pl.all()
        frame = cells.select(text).select(pl.when(pl.all() != "").then(pl.all()).name.keep())
        frame = frame.with_columns(pl.Series(_PLACE, numbers, pl.UInt32))
        frame = frame.filter(pl.any_horizontal(pl.exclude(_PLACE).is_not_null()))
        if self._typed_by_hand:
            # Files that were joined end to end.
            header = pl.all_horizontal(pl.col(_key(name)).eq_missing(name) for name in names)
            rows, frame = len(frame), frame.filter(~header)
            self.left_out["repeats of the header"] += rows - len(frame)
        if not len(frame):
            return
        self.rows += len(frame)
        self.filled.update({name: frame[_key(name)].count() for name in names})
        self.places.append(frame.drop_in_place(_PLACE))
        if self.rows <= _ROWS_KEPT_AS_FRAMES:
            self._frames.append(frame)
        else:
            frame.write_ipc(buffer := io.BytesIO(), compression="lz4")
            self._spool.add(buffer.getvalue())

    def add_columns(
        self, names: Sequence[str], columns: Iterable[Sequence[str | None]], places: Sequence[int]
    ) -> None:
        self.columns.update(dict.fromkeys(names))
        if places:
            cells = [pl.Series(str(number), column, pl.String) for number, column in enumerate(columns)]
            self.add(names, pl.DataFrame(cells), places)

    def refuse_row(self, place: int, cause: str, skip: bool) -> None:
        """For a row that does not even divide into cells."""
        if not skip:
            raise BadFile(f"{self.unit} {place}: {cause}{SKIP_HINT}")
        self.left_out[UNREADABLE_ROWS] += 1

    def frames(self, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """Those columns, of one run of rows after another."""
        keys = list(map(_key, columns))
        for stored in (self._frames, map(pl.read_ipc, self._spool)):
            for frame in stored:
                absent = set(keys).difference(frame.columns)
                yield frame.with_columns(pl.lit(None, pl.String).alias(key) for key in absent)[keys]

    def column(self, name: str) -> pl.Series:
        whole = pl.Series(dtype=pl.String)
        for frame in self.frames([name]):
            whole.append(frame.to_series())
        return whole

    def top(self) -> tuple[list[str], list[tuple[str | None, ...]]]:
        """The columns that a layout may use, and their first rows."""
        names = [name for name in self.columns if name not in self.opened]
        rows: list[tuple[str | None, ...]] = []
        for frame in self.frames(names):
            rows += frame.head(TOP_ROWS - len(rows)).rows()
            if len(rows) == TOP_ROWS:
                break
        return names, rows

    def contents(self) -> Iterator[Iterator[bytes]]:
        """The cells alone: not the separator, the quoting, blank rows or the order of columns."""
        yield self._content(list(self.columns), self.rows)
        for place, columns in self.narrower:
            yield self._content(columns, int((self.places < place).sum()))

    def _content(self, columns: list[str], rows: int) -> Iterator[bytes]:
        names = sorted(columns, key=str.casefold)
        yield repr([name.casefold() for name in names]).encode()
        for frame in self.frames(names):
            if rows <= 0:
                return
            frame.head(rows).write_csv(buffer := io.BytesIO(), include_header=False)
            rows -= len(frame)
            yield buffer.getvalue()


def nested_cells(column: str) -> str:
    """Why a container left cells out."""
    return f"cells of {quoted(column)} that hold a list, an object or bytes"
