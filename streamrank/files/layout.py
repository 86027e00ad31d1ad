"""Which column of a table is which."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, listed, quoted

# How far down a header is looked for.
HEADER_ROWS = 100

_SIDES = [
    ("a", "b"),
    ("left", "right"),
    ("home", "away"),
    ("1", "2"),
    ("first", "second"),
    ("white", "black"),
]
_THINGS = ["", "model", "team", "player", "entity", "item", "name", "option", "candidate", "system"]
_SCORES = ["score", "goals", "points", "pts"]


def _pairs(nouns: Sequence[str], sides: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    forms = ("{noun}{side}", "{side}{noun}", "{noun}{side}id", "{side}team{noun}", "team{side}{noun}")
    return [
        (form.format(noun=noun, side=first), form.format(noun=noun, side=second))
        for form in forms
        for noun in nouns
        for first, second in sides
    ]


# In order of preference, as `plain` spells them.
_ENTITY_PAIRS = _pairs(_THINGS, _SIDES)
_WINNER_LOSER = [(f"winner{end}", f"loser{end}") for end in ("", "name", "id")]
_USUAL = {
    "winner": ["winner", "outcome", "label", "result", "preference", "choice", "selectedentityid"],
    "judge": ["judge", "worker", "annotator", "rater", "voter", "judgeid", "workerid", "performer"],
    "time": ["tstamp", "timestamp", "datetime", "date", "createdat", "time"],
    "board_column": ["board"],
    "weight": [],
    "id": [],
}
_ROLES = ("a", "b", "score_a", "score_b", *_USUAL)


@dataclass(frozen=True)
class Layout:
    """Column names. With neither a winner nor scores, `a` holds the winner and `b` the loser."""

    a: str
    b: str
    winner: str | None = None
    score_a: str | None = None
    score_b: str | None = None
    judge: str | None = None
    time: str | None = None
    board_column: str | None = None
    weight: str | None = None
    id: str | None = None

    def used(self) -> dict[str, str]:
        """Column names by role."""
        return {role: column for role, column in vars(self).items() if column is not None}


def plain(name: str) -> str:
    """`Home Team`, `home_team` and `homeTeam` are one name."""
    return re.sub(r"[\W_]+", "", name).casefold()


def sides_of(a: str, b: str) -> tuple[str, str]:
    """What sets two columns apart, such as ("home", "away"), or two empty strings."""
    for first, second in _SIDES + [pair[::-1] for pair in _SIDES]:
        for cut in (plain(a).partition, plain(a).rpartition):
            before, side, after = cut(first)
            if side and before + second + after == plain(b):
                return first, second
    return "", ""


def _flag(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def find_layout(columns: Sequence[str], options: ReadOptions) -> Layout:
    given = {role: name for role in _ROLES if (name := getattr(options, role)) is not None}
    roles = {role: _named(columns, role, name) for role, name in given.items() if name}
    # Kept apart, so that `--a winner --b loser` is not read as a winner column too.
    free = [column for column in columns if column not in roles.values()]

    def take(role: str, key: str) -> None:
        matches = [column for column in free if plain(column) == key]
        if role not in given and role not in roles and matches:
            if len(matches) > 1:
                raise BadFile(f"columns {listed(matches)} could each be {_flag(role)}: name one with it")
            roles[role] = matches[0]
            free.remove(matches[0])

    def take_pair(first: str, second: str, pairs: Iterable[tuple[str, str]]) -> None:
        keys = set(map(plain, free))
        for one, other in pairs:
            for_first = plain(roles[first]) == one if first in roles else one in keys
            if for_first and (plain(roles[second]) == other if second in roles else other in keys):
                take(first, one)
                take(second, other)

    take_pair("a", "b", _ENTITY_PAIRS)
    if "a" not in roles and "b" not in roles:
        take_pair("a", "b", _WINNER_LOSER)
    if "a" not in roles or "b" not in roles:
        raise BadFile(
            f"cannot tell which columns were compared: name them with --a and --b, out of {listed(columns)}"
        )
    winner_first = bool(re.match("winner|winning|chosen|preferred", plain(roles["a"])))
    if not winner_first and not roles.keys() & {"score_a", "score_b"}:
        for key in _USUAL["winner"][:2]:
            take("winner", key)
    if not winner_first and "winner" not in roles:
        take_pair("score_a", "score_b", _matching_scores(roles["a"], roles["b"]))
    for role, keys in _USUAL.items():
        if role != "winner" or not (winner_first or "score_a" in roles or "score_b" in roles):
            for key in keys:
                take(role, key)
    _check_outcome(roles, winner_first, columns)
    return Layout(**roles)


def is_header(cells: Sequence[str], options: ReadOptions) -> bool:
    try:
        find_layout(column_names(cells), options)
    except BadFile:
        return False
    return True


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int:
    """The index of the first row that names the columns we need."""
    for index, row in enumerate(rows):
        if is_header(row, options):
            return index
    if not any(cell.strip() for row in rows for cell in row):
        raise BadFile("it is empty")
    # The fullest row is the likeliest header, so it is the one to complain of.
    fullest = max(rows, key=lambda row: sum(map(bool, row)))
    find_layout(column_names(fullest), options)
    return rows.index(fullest)


def column_names(cells: Sequence[str]) -> list[str]:
    """A header's cells, with a name for each that is empty and another spelling for each repeat."""
    names, seen = [], Counter[str]()
    for number, cell in enumerate(cells, 1):
        name = cell.strip() or f"column {number}"
        # The mark leaves the repeat the same to `plain`, so that it is never chosen by chance.
        names.append(name + "_" * seen[name])
        seen[name] += 1
    return names


def _named(columns: Sequence[str], role: str, name: str) -> str:
    matches = [name] if name in columns else [column for column in columns if plain(column) == plain(name)]
    if len(matches) != 1:
        raise BadFile(f"{_flag(role)} {quoted(name)} is not one of the columns: {listed(columns)}")
    return matches[0]


def _matching_scores(a: str, b: str) -> list[tuple[str, str]]:
    """The score columns on the same sides as the entities, whichever way round those were named."""
    by_name = [(plain(a) + score, plain(b) + score) for score in _SCORES]
    return by_name + (_pairs(_SCORES, [sides_of(a, b)]) if all(sides_of(a, b)) else [])


def _check_outcome(roles: dict[str, str], winner_first: bool, columns: Sequence[str]) -> None:
    scores = roles.keys() & {"score_a", "score_b"}
    if len(scores) == 1:
        raise BadFile("give both --score-a and --score-b")
    if scores and "winner" in roles:
        raise BadFile("give either --winner, or --score-a and --score-b")
    if not (scores or winner_first or "winner" in roles):
        raise BadFile(
            f"cannot tell who won: name --winner, or --score-a and --score-b, out of {listed(columns)}"
        )
