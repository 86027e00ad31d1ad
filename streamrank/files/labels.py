"""Relevance labels: a table with a grade for each entity of a board."""

import csv
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from streamrank.files.names import folded, plain
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, quoted
from streamrank.files.source import naming_faults, unpacked
from streamrank.files.text import Text

_HEADERS = {
    "board": ("board", "query", "userquery", "queryid", "qid"),
    "entity": ("entity", "item", "itemid", "document", "doc", "docid", "objectid"),
    "label": ("label", "grade", "relevance", "rating", "judgment"),
}
_HIGHEST = 100


def read_labels(path: Path, boards: Sequence[str], options: ReadOptions) -> dict[tuple[str, str], float]:
    """By board and entity. Where there is one board, the file need not name it."""
    labels: dict[tuple[str, str], float] = {}
    spelled = folded if options.names == "fold" else str.strip
    known = {spelled(board): board for board in boards}
    with naming_faults(str(path)), ExitStack() as stack:
        text = Text(unpacked(stack.enter_context(path.open("rb")), stack, ReadOptions()), options.encoding)
        for line, row in _rows(text, needs_board=len(boards) != 1):
            board = known.get(spelled(row["board"]), row["board"]) if "board" in row else boards[0]
            label = _label(row["label"], line)
            if labels.setdefault((board, row["entity"]), label) != label:
                raise BadFile(f"line {line}: {quoted(row['entity'])} already has another label on that board")
    return labels


def _rows(text: Text, *, needs_board: bool) -> Iterator[tuple[int, dict[str, str]]]:
    separator = max("\t;,", key=text.peek().decode().lstrip().partition("\n")[0].count)
    lines = (f"{line}\n" for _, block in text.blocks() for line in block.decode()[:-1].split("\n"))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = (cells for row in reader if any(cells := [cell.strip() for cell in row]))
        header = next(rows, [])
        columns = _columns(list(map(plain, header)), needs_board)
        for cells in rows:
            if len(cells) <= max(columns.values()) or any(cells[len(header) :]):
                raise csv.Error(f"the header has {len(header)} cells, and this row has {len(cells)}")
            if cells != header and cells[columns["label"]]:
                yield reader.line_num, {role: cells[column] for role, column in columns.items()}
    except csv.Error as error:
        raise BadFile(f"line {reader.line_num}: {error}") from None


def _columns(header: list[str], needs_board: bool) -> dict[str, int]:
    columns = {}
    for role, names in _HEADERS.items():
        if found := [name for name in names if name in header]:
            if header.count(found[0]) > 1:
                raise BadFile(f"two columns are named {quoted(found[0])}")
            columns[role] = header.index(found[0])
        elif needs_board or role != "board":
            raise BadFile(f"its first line names no {role} column: labels need the header board,entity,label")
    return columns


def _label(cell: str, line: int) -> float:
    try:
        label = float(cell.replace(",", "."))
    except ValueError:
        label = math.nan
    if not abs(label) <= _HIGHEST:
        raise BadFile(f"line {line}: a label is a number up to {_HIGHEST}, not {quoted(cell)}")
    return label
