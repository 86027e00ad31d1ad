"""Chess games in PGN."""

import re

from streamrank.files.columns import column_names
from streamrank.files.records import CHUNK
from streamrank.files.table import Table
from streamrank.files.text import Text

# A comment among the moves may hold anything, and run over several lines.
_PGN_TOKENS = re.compile(
    r'\[[ \t]*(\w+)[ \t]*"((?:[^"\\\n]|\\.|"(?![ \t]*\]))*+)"[ \t]*\]|;.*|^%.*|(\{)|[^\s\[{;][^\[{;]*'
)


def pgn_table(text: Text) -> Table:
    """A row for each game, from its tag pairs. The moves are passed over."""
    table = Table("PGN", "line")
    # `Board` is a seat in a team match, and `Annotator` wrote the comments.
    table.presets = {"a": "White", "b": "Black", "winner": "Result", "judge": "", "board_column": ""}
    table.columns = dict.fromkeys(["White", "Black", "Result"])
    games: list[tuple[int, dict[str, str]]] = []
    in_comment, in_header = False, False
    for number, line in text.lines():
        start = 0
        while True:
            # An event's tag ends a comment that was never closed, so that no game is lost in it.
            if (
                in_comment
                and not line.startswith('[Event "', start)
                and not (start := line.find("}", start) + 1)
            ):
                break
            if not (token := _PGN_TOKENS.search(line, start)):
                in_comment = False
                break
            (key, value, in_comment), start = (*token.group(1, 2), bool(token[3])), token.end()
            if key and (not in_header or (key in games[-1][1] and key in ("Event", "White"))):
                if len(games) == CHUNK:
                    _add_games(table, games)
                games.append((number, {}))
            if key:
                games[-1][1][key] = re.sub(r'\\(["\\])', r"\1", value)
            in_header = bool(key) or (in_header and token[0][0] in ";%{")
    _add_games(table, games)
    return table


def _add_games(table: Table, games: list[tuple[int, dict[str, str]]]) -> None:
    for place, tags in games:
        if not tags.keys() <= table.columns.keys():
            table.narrower.append((place, list(table.columns)))
            table.columns.update(dict.fromkeys(tags))
        # `?` stands for what is not known. A game with an unknown player says nothing about the other.
        if {"?", ""} & {tags.get("White", ""), tags.get("Black", "")}:
            tags["Result"] = "*"
        date = tags.get("Date", "?")
        tags["Date"] = (
            tags.get("UTCDate", "") if date.startswith("?") else re.sub(r"\?\?|(?<=\.)00", "01", date)
        )
    names = column_names(list(table.columns))
    columns = [[tags.get(key) for _, tags in games] for key in table.columns]
    table.add_columns(names, columns, [place for place, _ in games])
    games.clear()
