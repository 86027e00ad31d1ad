"""The ways in which a table can hold votes. This list drives both the reading and the messages."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from streamrank.files.layouts import matrix, orderings, pairs
from streamrank.files.layouts.base import COMMON_ROLES, Columns, Layout
from streamrank.files.layouts.rows import Rows
from streamrank.files.layouts.two_sides import holds_teams
from streamrank.files.options import ReadOptions, flag
from streamrank.files.records import BadFile, listed
from streamrank.files.table import Table

# The first that fits is used.
LAYOUTS: list[type[Layout]] = [
    pairs.WinnerAndLoser,
    pairs.OneHot,
    pairs.Winner,
    pairs.Scores,
    pairs.Verdict,
    pairs.Wins,
    pairs.BothOrders,
    orderings.Grouped,
    orderings.NamesAndPlaces,
    orderings.Ballot,
    orderings.OrderInOneCell,
    matrix.Matrix,
]
_LAYOUT_ROLES = list(dict.fromkeys(role for layout in LAYOUTS for role in layout.flags))
# The options that name a column.
ROLES = (*_LAYOUT_ROLES, *COMMON_ROLES)
_GUESSES_TRIED = 5


def recognised(columns: Columns, options: ReadOptions) -> Layout | None:
    """Raises BadFile if the options are at fault."""
    for kind in _allowed(options):
        if (layout := kind(columns, options)).fits():
            layout.find_the_rest()
            return layout
    return None


def find_layout(columns: Columns, options: ReadOptions) -> Layout:
    if layout := recognised(columns, options):
        return layout
    if holds_teams(columns):
        raise BadFile("its sides are teams of several players, and teams are not read: a side is one entity")
    if flags := _flags_that_work(columns, options):
        raise BadFile(
            f"cannot tell which columns hold the votes, out of {listed(columns.names)}. Try {flags}"
        )
    known = "; ".join(dict.fromkeys(layout.about for layout in LAYOUTS))
    raise BadFile(
        f"this layout is not read. Its columns are {listed(columns.names)}, "
        f"and a table must hold one of: {known}"
    )


def is_header(columns: Columns, options: ReadOptions) -> bool:
    try:
        return recognised(columns, options) is not None
    except BadFile:
        return False


def find_header(candidates: Sequence[Columns], options: ReadOptions) -> int:
    """The index of the first candidate in which a layout fits."""
    for index, columns in enumerate(candidates):
        if is_header(columns, options):
            return index
    named = [sum(name != f"column {n}" for n, name in enumerate(each.names, 1)) for each in candidates]
    if not any(named):
        raise BadFile("it is empty")
    # The first full row is the likeliest header, so it is the one to complain of. Its corner may be empty.
    enough = max(named) - (max(named) > 2)
    find_layout(candidates[first := next(n for n, count in enumerate(named) if count >= enough)], options)
    return first


def _allowed(options: ReadOptions) -> list[type[Layout]]:
    given = [role for role in _LAYOUT_ROLES if getattr(options, role)]
    if not (allowed := [layout for layout in LAYOUTS if set(given) <= set(layout.flags)]):
        raise BadFile(
            f"{', '.join(map(flag, given))} belong to different layouts, and cannot be given together"
        )
    return allowed


def _flags_that_work(columns: Columns, options: ReadOptions) -> str | None:
    """A guess is offered only once it has read the first rows."""
    width = len(columns.names)
    top = [[*row, *[None] * width][:width] for row in columns.rows]
    for kind in _allowed(options):
        for guess in islice(kind.guesses(columns, options), _GUESSES_TRIED):
            table, trial = Table("", "", typed_by_hand=True), replace(options, **guess)  # type: ignore[arg-type]
            table.add_columns(columns.names, zip(*top, strict=True), range(len(top)))
            with suppress(BadFile):
                if (layout := recognised(columns, trial)) and len(layout.read(Rows(table, trial))):
                    return " ".join(f"{flag(role)} {shlex.quote(name)}" for role, name in guess.items())
    return None
