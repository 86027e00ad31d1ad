"""How to read a source. Each field is the command-line flag of the same name."""

from dataclasses import dataclass

from streamrank.errors import StreamrankError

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
    wins_a: str | None = None
    wins_b: str | None = None
    ties: str | None = None
    group: str | None = None
    entity: str | None = None
    place: str | None = None
    points: str | None = None
    order: str | None = None
    count: str | None = None
    judge: str | None = None
    time: str | None = None
    id: str | None = None
    board_column: str | None = None
    weight: str | None = None
    # NAME or NAME=COLUMN:COLUMN, with commas between.
    features: str | None = None

    # "name" or "side", where the winner column could be read either way.
    winner_is: str | None = None
    # "exact" or "fold": whether names that differ only in case are two or one.
    names: str | None = None
    skip_bad_rows: bool = False
    # Whether 01/02/2024 is in February, where no date in the column settles it.
    day_first: bool = False
    month_first: bool = False
    # The sheet of a workbook or the file in a zip, where there are several.
    sheet: str | None = None
    # The dotted path of the records in a JSON document.
    rows: str | None = None
    # FIELD=PATH, with commas between: where the user's own JSON keeps the fields of an event.
    map: str | None = None
    # Of a text file that is not Unicode, such as cp1252.
    encoding: str | None = None
    # From an export, take only the rejected records that are valid events.
    rejected: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("winner_is", ("name", "side")), ("names", ("exact", "fold"))):
            if (value := getattr(self, name)) not in (None, *choices):
                raise StreamrankError(f"{flag(name)} takes {' or '.join(choices)}, not {value!r}")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
