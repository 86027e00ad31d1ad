"""A ranking for a notebook: as a data frame, as chances, or as a picture."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from msgspec.structs import asdict, astuple
from scipy.special import expit

from streamrank.arrays import Floats
from streamrank.errors import StreamrankError
from streamrank.messages.outputs import Entry, Ranking
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.plots import figure

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

_LARGEST_MATRIX = 5_000


class Leaderboard(Ranking):
    """Equal to the plain `Ranking` with the same fields."""

    @classmethod
    def of(cls, ranking: Ranking) -> Self:
        return cls(**asdict(ranking))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ranking) and astuple(self) == astuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def to_polars(self) -> "pl.DataFrame":
        """A row for each entry, best first."""
        import polars as pl

        schema: dict[str, Any] = dict.fromkeys(Entry.__struct_fields__, pl.Int64)
        schema |= dict.fromkeys(["entity", "name"], pl.String) | dict.fromkeys(
            ["rating", "low", "high"], pl.Float64
        )
        return pl.DataFrame(list(map(astuple, self.entries)), schema, orient="row")

    def to_pandas(self) -> Any:
        """A row for each entry, best first."""
        return _pandas().DataFrame({column.name: column.to_numpy() for column in self.to_polars()})

    def predict(self, a: str | int, b: str | int) -> float:
        """The share of the win that `a` can expect against `b`: its chance, with a tie as half."""
        entries = {entry.entity: entry for entry in self.entries}
        for name in (str(a), str(b)):
            if name not in entries:
                raise StreamrankError(f"the ranking has no entity {name!r}")
        if np.isnan(share := _shares([entries[str(a)], entries[str(b)]])[0, 1]):
            raise StreamrankError(f"no votes link {a!r} with {b!r}, so their ratings cannot be compared")
        return float(share)

    def win_matrix(self, top: int | None = None) -> Any:
        """`predict` for each row against each column, best first, with NaN where no votes link the two.

        It is a pandas frame, or without pandas a polars one, whose rows are in the order of its columns.
        """
        if len(entries := self.entries[:top]) > _LARGEST_MATRIX:
            raise StreamrankError(f"a win matrix holds at most {_LARGEST_MATRIX:,} entities: give `top`")
        names = [entry.entity for entry in entries]
        if find_spec("pandas"):
            return _pandas().DataFrame(_shares(entries), names, names)
        return import_module("polars").DataFrame(dict(zip(names, _shares(entries).T, strict=True)))

    def plot(self, path: str | Path | None = None, top: int = 30) -> "Figure":
        """The leading ratings with their intervals. Needs the `plot` extra."""
        entries = self.entries[:top]
        with figure(None if path is None else Path(path), height=1.2 + 0.22 * len(entries)) as axes:
            for row, entry in enumerate(entries):
                color = f"C{entry.component % 10}"
                if entry.low is not None and entry.high is not None:
                    axes.hlines(row, entry.low, entry.high, color)
                axes.plot(entry.rating, row, "o", color=color)
            axes.set_yticks(range(len(entries)), [(entry.name or entry.entity)[:40] for entry in entries])
            axes.set_ylim(max(len(entries), 1) - 0.5, -0.5)
            apart = "; only ratings of one colour can be compared" if self.components > 1 else ""
            axes.set(title=self.board, xlabel=f"Rating{apart}")
        return cast("Figure", axes.figure)


def _shares(entries: list[Entry]) -> Floats:
    logits = np.array([entry.rating for entry in entries]) / POINTS_PER_LOGIT
    components = np.array([entry.component for entry in entries])
    return np.where(components[:, None] == components, expit(logits[:, None] - logits), np.nan)


def _pandas() -> Any:
    try:
        return import_module("pandas")
    except ImportError:
        raise StreamrankError("this needs pandas: run pip install pandas, or use to_polars") from None
