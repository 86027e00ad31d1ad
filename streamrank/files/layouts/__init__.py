"""The ways in which a table can hold votes. This list drives both the reading and the messages."""

import shlex
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from streamrank.files.columns import Columns, Header
from streamrank.files.layouts import matrix, orderings, pairs
from streamrank.files.layouts.base import COMMON_ROLES, Layout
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
    raise VotesHeader(options).fault(columns)


class VotesHeader(Header):
    """One under which some layout finds votes."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options

    def fits(self, columns: Columns) -> bool:
        try:
            return recognised(columns, self._options) is not None
        except BadFile:
            return False

    def fault(self, columns: Columns) -> BadFile:
        try:
            recognised(columns, self._options)
        except BadFile as error:
            return error
        if holds_teams(columns):
            return BadFile(
                "its sides are teams of several players, and teams are not read: a side is one entity"
            )
        names = listed(columns.names)
        if flags := _flags_that_work(columns, self._options):
            return BadFile(f"cannot tell which columns hold the votes, out of {names}. Try {flags}")
        known = "; ".join(dict.fromkeys(layout.about for layout in LAYOUTS))
        return BadFile(
            f"this layout is not read. Its columns are {names}, and a table must hold one of: {known}"
        )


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
