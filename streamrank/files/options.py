"""How to read a source. Each field is the command-line flag of the same name."""

from dataclasses import dataclass

NOT_AN_EXPORT = "--rejected is for a file that `streamrank export` wrote"


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    # Every event goes to this board.
    board: str | None = None

    # A table's columns, by name. An empty name turns off a column that would be found by itself.
    a: str | None = None
    b: str | None = None
    winner: str | None = None
    score_a: str | None = None
    score_b: str | None = None
    judge: str | None = None
    time: str | None = None
    id: str | None = None
    board_column: str | None = None
    weight: str | None = None

    # "name" or "side", where the winner column could be read either way.
    winner_is: str | None = None
    # Whether 01/02/2024 is in February, where no date in the column settles it.
    day_first: bool = False
    month_first: bool = False
    # The sheet of a workbook, where several hold votes.
    sheet: str | None = None
    # Of a text file that is not Unicode, such as cp1252.
    encoding: str | None = None
    # From an export, take only the rejected records that are valid events.
    rejected: bool = False
