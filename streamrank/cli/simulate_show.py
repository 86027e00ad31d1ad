"""The results of `simulate`, as tables and a plot."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING

from streamrank.cli.options import Format
from streamrank.cli.printing import print_rows
from streamrank.cli.progress import progress_bar
from streamrank.cli.tables import printable, table
from streamrank.errors import StreamrankError
from streamrank.plots import figure
from streamrank.simulation.study import Point, Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHARES = {
    "wrong_pairs": "pairs in the wrong order",
    "doubt": "doubt that the board reports",
    "top_missed": "top k missed",
    "coverage": "intervals that hold the truth",
}


def run_and_show(studies: list[Study], plot: Path | None, output: Format) -> None:
    """A plot that cannot be made is refused before anything runs. It draws the first study."""
    if plot and not plot.parent.is_dir():
        raise StreamrankError(f"cannot draw to {plot}: its folder does not exist")
    with figure(plot) if plot else nullcontext() as axes:
        with progress_bar("Simulating", sum(study.runs for study in studies)) as advance:
            results = [study.run(advance) for study in studies]
        if output is Format.TABLE:
            print("\n\n".join(_tables(results)))
        else:
            print_rows([point for points in results for point in points], Point, output)
        if axes:
            _draw(axes, results[0])


def _tables(results: list[list[Point]]) -> Iterator[str]:
    lasts = []
    for points in results:
        curves = _curves(points)
        lasts += [curve[-1] for curve in curves if curve[-1].settled or curve[-1].cost_ratio]
        if len(curves[0]) == 1 and all(curve[0].settled == curve[0].runs for curve in curves):
            continue
        rows = []
        for share, title in _SHARES.items():
            if known := [curve for curve in curves if getattr(curve[0], share) is not None]:
                rows.append([title, *[""] * len(curves[0])])
                rows += [[f"  {c[0].strategy}", *(f"{getattr(p, share):.1%}" for p in c)] for c in known]
        header = ["after comparisons", *(f"{point.comparisons:,}" for point in curves[0])]
        yield f"{printable(points[0].world)}: means of {points[0].runs} runs\n" + table(
            header, rows, header[:1]
        )
    if lasts:
        yield _settled_table(lasts)


def _settled_table(points: list[Point]) -> str:
    columns: dict[str, Callable[[Point], str]] = {
        "judges": attrgetter("world"),
        "strategy": attrgetter("strategy"),
        "settled": lambda point: f"{point.settled} of {point.runs}",
        "exact": lambda point: str(point.exact),
        "comparisons": lambda point: _number(point.settled_after, ","),
        "rounds": lambda point: _number(point.rounds, ","),
    }
    if any(point.cost_ratio for point in points):
        columns["cost over best known"] = lambda point: _number(point.cost_ratio, ".4f")
    rows = [[cell(point) for cell in columns.values()] for point in points]
    return table(list(columns), rows, left=["judges", "strategy"])


def _draw(axes: "Axes", points: list[Point]) -> None:
    share = "wrong_pairs" if any(point.top_missed is None for point in points) else "top_missed"
    for curve in _curves(points):
        marks = [point.comparisons for point in curve]
        axes.plot(marks, [100 * getattr(point, share) for point in curve], "o-", label=curve[0].strategy)
    axes.set_xscale("log")
    axes.set_xticks(marks, [f"{mark:,}" for mark in marks])
    axes.minorticks_off()
    axes.set_ylim(bottom=0)
    title = f"{points[0].world}: means of {points[0].runs} runs"
    axes.set(xlabel="comparisons", ylabel=f"{_SHARES[share]} (%)", title=title)
    axes.legend()


def _curves(points: list[Point]) -> list[list[Point]]:
    return [list(curve) for _, curve in groupby(points, attrgetter("strategy"))]


def _number(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)
