"""JSON records as the rows of a table. What is nested in them goes by a dotted path."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from streamrank.files.columns import Columns, column_names
from streamrank.files.json_lines import Lines, at
from streamrank.files.layouts import ROLES, VotesHeader, recognised
from streamrank.files.options import ReadOptions, flag
from streamrank.files.records import BadFile, listed, quoted
from streamrank.files.table import TOP_ROWS, Table, nested_cells
from streamrank.messages.codec import UNREADABLE

_DEEPEST = 4
# The items of a longer list are columns only where an option names them.
_LONGEST_LIST = 2
# A number keeps its spelling: `1.0` and `1.00` are two names.
_read_row = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode


def json_table(batches: Iterable[Lines], unit: str, options: ReadOptions) -> Table:
    table, paths, keys = Table("JSON", unit), None, dict[str, None]()
    for lines in batches:
        places, rows = [], []
        for line, record in zip(*lines.records(), strict=True):
            try:
                rows.append(_read_row(record))
            except UNREADABLE as error:
                table.refuse_row(line, f"not a JSON object: {error}", options.skip_bad_rows)
            else:
                places.append(line)
        if paths is None:
            paths = _wanted_paths(rows[:TOP_ROWS], options)
            heads = {path.partition(".")[0] for path in paths} - paths.keys()
            table.opened = {key for key in heads if all(_spelled(row.get(key)) is None for row in rows)}
        for place, row in zip(places, rows, strict=True):
            if not row.keys() <= keys.keys():
                table.narrower += [(place + 1, column_names(list(keys | paths)))] if keys else []
                keys.update(dict.fromkeys(row))
        if names := list(keys | paths):
            columns = [
                [_spelled(at(row, key), lists=True) for row in rows]
                if key in paths
                else _column(table, key, [row.get(key) for row in rows])
                for key in names
            ]
            table.add_columns(column_names(names), columns, places)
    return table


def holds_votes(records: Sequence[bytes], options: ReadOptions, *, nested: bool) -> bool:
    try:
        rows = list(map(_read_row, records))
    except UNREADABLE:
        return False
    return VotesHeader(options).fits(_nested(rows, options) if nested else _flat(rows))


def _wanted_paths(rows: list[dict[str, Any]], options: ReadOptions) -> dict[str, None]:
    """Only what the layout needs, so that long conversations stay out of the table."""
    flat, nested = _flat(rows), _nested(rows, options)
    inner = [name for name in nested.names if name not in flat.names or not flat.cells(name)]
    for role in ("a", "b"):
        if fields := [path for path in inner if path.startswith(f"{getattr(options, role)}.")]:
            name = quoted(getattr(options, role))
            raise BadFile(
                f"{flag(role)} {name} holds a list or an object: name a field of it, out of {listed(fields)}"
            )
    if not any(path in _named(options) for path in inner if path not in flat.names):
        layout = recognised(flat, options)
        if layout and all(flat.cells(column) or column not in layout.essential for column in flat.names):
            return {}
    if not (layout := recognised(nested, options)):
        # For the message, which suggests flags.
        return dict.fromkeys(inner)
    used = {
        *layout.roles.values(),
        *_named(options),
        *(name for pair in layout.features.values() for name in pair),
    }
    return dict.fromkeys(
        path for path in inner if path in used and (path not in flat.names or path in layout.essential)
    )


def _named(options: ReadOptions) -> list[str]:
    """Whatever the options may mean as a column."""
    texts = [text for role in (*ROLES, "features") if (text := getattr(options, role))]
    return texts + [part.rpartition("=")[2] for text in texts for part in text.replace(":", ",").split(",")]


def _flat(rows: list[dict[str, Any]]) -> Columns:
    keys = list({key: None for row in rows for key in row})
    return Columns(column_names(keys), [[_spelled(row.get(key)) for key in keys] for row in rows])


def _nested(rows: list[dict[str, Any]], options: ReadOptions) -> Columns:
    paths = {
        path: None for row in rows for key, value in row.items() for path in _paths(key, value, _DEEPEST)
    }
    paths |= {path: None for path in _named(options) if any(at(row, path) is not None for row in rows)}
    return Columns(list(paths), [[_spelled(at(row, path), lists=True) for path in paths] for row in rows])


def _paths(path: str, value: Any, depth: int) -> Iterator[str]:
    if type(value) is not dict:
        yield path
    is_short = type(value) is list and len(value) <= _LONGEST_LIST
    for key, inner in value.items() if type(value) is dict else enumerate(value) if is_short else ():
        if depth:
            yield from _paths(f"{path}.{key}", inner, depth - 1)


def _column(table: Table, key: str, values: list[Any]) -> list[str | None]:
    if set(map(type, values)) <= {str, type(None)}:
        return values
    if key not in table.opened:
        table.left_out[nested_cells(key)] += sum(type(value) in (list, dict) for value in values)
    return list(map(_spelled, values))


def _spelled(value: Any, lists: bool = False) -> str | None:
    if type(value) is list and lists and dict not in map(type, value):
        return msgspec.json.encode(value).decode()
    if value is None or type(value) in (list, dict):
        return None
    return str(value).lower() if type(value) is bool else str(value)
