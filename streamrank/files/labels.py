"""Relevance labels: a table with a grade for each entity of a board."""

from collections.abc import Sequence
from pathlib import Path

from streamrank.files import containers
from streamrank.files.columns import Columns, Header
from streamrank.files.layouts.rows import Rows
from streamrank.files.names import folded
from streamrank.files.opening import naming_faults, opened
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, quoted
from streamrank.files.text import Text

_KEYS = {
    "board": ("board", "query", "userquery", "queryid", "qid"),
    "entity": ("entity", "item", "itemid", "document", "doc", "docid", "objectid"),
    "label": ("label", "grade", "relevance", "rating", "judgment"),
}
_HIGHEST = 100


def read_labels(path: Path, boards: Sequence[str], options: ReadOptions) -> dict[tuple[str, str], float]:
    """By board and entity. Where there is one board, the file need not name it."""
    header = _LabelsHeader(needs_board=len(boards) != 1)
    spelled = folded if options.names == "fold" else str.strip
    known = {spelled(board): board for board in boards}
    labels: dict[tuple[str, str], float] = {}
    with naming_faults(str(path)), opened(path) as stream:
        content = stream if containers.is_binary(stream) else Text(stream, options.encoding)
        table = containers.read_table(content, header, options)
        if not header.fits(columns := Columns(*table.top())):
            raise header.fault(columns)
        rows, roles = Rows(table, options), {role: found[0] for role, found in _roles(columns).items()}
        grades = rows.numbers(roles["label"], f"a label up to {_HIGHEST}", -_HIGHEST, _HIGHEST)
        entities = rows.text(roles["entity"]).fill_null("")
        named = rows.text(roles["board"]).fill_null("") if "board" in roles else [boards[0]] * table.rows
        for place, board, entity, grade in zip(table.places, named, entities, grades, strict=True):
            key = known.get(spelled(board), board), entity
            if grade is not None and labels.setdefault(key, grade) != grade:
                raise BadFile(
                    f"{table.unit} {place}: {quoted(entity)} already has another label on that board"
                )
    return labels


class _LabelsHeader(Header):
    def __init__(self, *, needs_board: bool) -> None:
        self._needed = [role for role in _KEYS if needs_board or role != "board"]

    def fits(self, columns: Columns) -> bool:
        roles = _roles(columns)
        return roles.keys() >= set(self._needed) and all(len(found) == 1 for found in roles.values())

    def fault(self, columns: Columns) -> BadFile:
        roles = _roles(columns)
        if lacking := [role for role in self._needed if role not in roles]:
            return BadFile(f"it has no {lacking[0]} column: labels need the header board,entity,label")
        return BadFile(f"two columns are named {quoted(max(roles.values(), key=len)[0])}")


def _roles(columns: Columns) -> dict[str, list[str]]:
    found = {role: next(filter(None, map(columns.by_key.get, keys)), []) for role, keys in _KEYS.items()}
    return {role: names for role, names in found.items() if names}
