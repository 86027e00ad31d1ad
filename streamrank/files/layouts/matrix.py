"""A square table of counts."""

from itertools import islice

import polars as pl

from streamrank.files.layouts.base import Layout
from streamrank.files.layouts.rows import Rows, mapped
from streamrank.files.layouts.winners import A
from streamrank.files.names import plain
from streamrank.files.records import BadFile

_TOTALS = ("total", "totals", "sum", "all")
# The rows' names are in one of the first columns.
_NAMES_WITHIN = 5


class Matrix(Layout):
    about = "a matrix of how often each row beat each column"
    flags = ()

    def fits(self) -> bool:
        columns = self.columns
        filled = [*islice(filter(columns.cells, columns.names), _NAMES_WITHIN)]
        # A row of some other table, taken for a header, must not pass for a matrix.
        if len(filled) < 3 or plain(corner := min(filled, key=columns.holds_numbers)).isdigit():
            return False
        self.roles["names"] = corner
        labels = [label for label in self.columns.cells(corner) if plain(label) not in _TOTALS]
        heads = set(filter(None, map(self._column_of, labels)))
        counted = [head for head in heads if self.columns.holds_numbers(head, but=1)]
        return len(counted) > max(1, len(labels) / 2) and len(set(labels)) == len(labels)

    def find_the_rest(self) -> None:
        pass

    def tags(self, rows: Rows) -> list[str]:
        return []

    def read(self, rows: Rows) -> pl.DataFrame:
        self.reading, first = "each row's wins over each column", self.roles["names"]
        labels = rows.text(first)
        rows.leave_out(mapped(labels, lambda text: plain(text) in _TOTALS, pl.Boolean), "totals")
        rows.refuse(labels.is_null(), first, "where a name is needed")
        own = mapped(labels, self._column_of, pl.String)
        rows.refuse(own.is_null(), first, "which heads no column")
        [names] = rows.entities(labels)
        rows.check_names(names, first)
        rows.refuse(~own.is_first_distinct(), first, "which an earlier row holds too")
        entity_of = dict(zip(own.filter(rows.kept), names.filter(rows.kept), strict=True))
        kept, votes = rows.kept, []
        for column in (name for name in self.columns.names if name != first):
            if column not in entity_of:
                is_blank = plain(column) in _TOTALS or not rows.table.filled[column]
                rows.table.left_out["columns that have no row"] += not is_blank
                continue
            # The diagonal may hold anything.
            rows.kept = kept & (own != column).fill_null(False)
            count = rows.counts(column)
            vote = pl.DataFrame({"row": rows.index, "a": names, "count": count}).filter(rows.kept, count > 0)
            votes.append(vote.with_columns(b=pl.lit(entity_of[column], names.dtype), outcome=A))
        rows.kept = kept
        wins = pl.concat(votes).filter(pl.col("a") != pl.col("b")).sort("row", maintain_order=True)
        mirrored = wins.join(wins, left_on=["a", "b", "count"], right_on=["b", "a", "count"], how="semi")
        if len(mirrored) == len(wins) > 2:
            raise BadFile(
                "the matrix is symmetric, as one of games played or of distances is: it holds no wins"
            )
        return wins

    def _column_of(self, label: str) -> str | None:
        """R writes `Ash Vale` as `Ash.Vale` in a header."""
        matches = [name for name in self.columns.by_key.get(plain(label), ()) if name != self.roles["names"]]
        if plain(label) in _TOTALS:
            return None
        return label if label in matches else matches[0] if len(matches) == 1 else None
