"""Finds the records of a JSON or JSON Lines file, in blocks of one record a line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamrank.files.records import CHUNK, BadFile, batched
from streamrank.files.text import Text, line_ends
from streamrank.messages.codec import UNREADABLE

_DEEPEST_LIST = 4
_STRING_OR_NAN = re.compile(rb'("[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?)|NaN')
_read_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode
_Cell = str | int | float | bool | None
_read_columns = msgspec.json.Decoder(dict[str, list[_Cell] | dict[int, _Cell]]).decode


class Lines(NamedTuple):
    """`text` has no last line end. A line may be blank, or have spaces around its record."""

    # Where in the file each line starts.
    numbers: Sequence[int]
    text: bytes

    def records(self) -> tuple[Sequence[int], list[bytes]]:
        """Without blank lines and spaces, and with the line of each."""
        lines = list(map(bytes.strip, self.text.split(b"\n")))
        if all(lines):
            return self.numbers, lines
        return [n for n, line in zip(self.numbers, lines, strict=True) if line], list(filter(None, lines))

    def is_tidy(self) -> bool:
        """Whether every line starts and ends with a brace."""
        if self.text[:1] + self.text[-1:] != b"{}":
            return False
        octets, ends = np.frombuffer(self.text, np.uint8), np.flatnonzero(line_ends(self.text))
        return bool((octets[ends - 1] == ord("}")).all() and (octets[ends + 1] == ord("{")).all())


def read_lines(text: Text) -> Iterator[Lines]:
    return _lines(text) if _is_json_lines(text.peek()) else _document(text)


def at(value: Any, path: str) -> Any:
    """What a dotted path leads to, or None. A number picks an item of a list, and a key goes through all."""
    while path:
        key, _, rest = path.partition(".")
        if type(value) is dict:
            # A key may have dots of its own.
            value, path = (value[path], "") if path in value else (value.get(key), rest)
        elif type(value) is not list:
            return None
        elif key.isascii() and key.isdigit():
            value, path = value[int(key)] if int(key) < len(value) else None, rest
        else:
            return [at(item, path) for item in value]
    return value


def lists_within(record: bytes) -> dict[str, list[bytes]]:
    """The objects that stand in lists inside a record, by dotted path."""
    found = defaultdict(list)

    def search(raw: bytes, path: tuple[str, ...]) -> None:
        level = _read_level(raw)
        for key, raw_inner in level.items() if isinstance(level, dict) else (("", item) for item in level):
            inner, is_item = bytes(raw_inner), isinstance(level, list)
            if is_item and inner.startswith(b"{"):
                found[".".join(path)].append(inner)
            if b"[" in inner and inner.startswith((b"{", b"[")[: 2 - is_item]) and len(path) < _DEEPEST_LIST:
                search(inner, path if is_item else (*path, key))

    with suppress(*UNREADABLE):
        search(record, ())
    return found


def records_at(batches: Iterable[Lines], path: str) -> Iterator[Lines]:
    """The records in the list at that path of each record, numbered from 1."""
    numbers = count(1)
    for lines in batches:
        for line, record in zip(*lines.records(), strict=True):
            try:
                _read_level(record)
            except UNREADABLE as error:
                raise BadFile(f"line {line}: not a JSON object: {error}") from None
        inner = (each for record in lines.records()[1] for each in lists_within(record).get(path, ()))
        for some in batched(inner):
            yield Lines([next(numbers) for _ in some], b"\n".join(some))


def transposed(record: bytes) -> list[bytes]:
    """The rows of a table that is stored column by column, as pandas saves one; or none."""
    rows = defaultdict[int, dict[str, Any]](dict)
    with suppress(*UNREADABLE):
        for name, cells in _read_columns(record).items():
            for row, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
                rows[row][name] = cell
    return list(map(msgspec.json.encode, rows.values()))


def _without_nan(lines: bytes) -> bytes:
    """Python writes a missing number as NaN, which JSON does not have."""
    return _STRING_OR_NAN.sub(lambda found: found[1] or b"null", lines) if b": NaN" in lines else lines


def _is_json_lines(start: bytes) -> bool:
    """In a document, an object that ends a line is never followed by another without a comma."""
    return bool(re.match(rb"\s*\{[^\n]*(\}[ \t]*\n|\n\s*\{)", start))


def _lines(text: Text) -> Iterator[Lines]:
    # A table pays by the block. Records are quicker in blocks that the allocator can use again.
    text.size //= 4
    for first, block in text.blocks():
        if not block.isspace():
            yield Lines(range(first, text.line), _without_nan(block)[:-1])


def _document(text: Text) -> Iterator[Lines]:
    """An array of objects, or objects one after another, as jq prints them."""
    document = b"".join(_without_nan(block) for _, block in text.blocks())
    try:
        if re.match(rb"\s*\[", document):
            items = msgspec.json.decode(document, type=list[msgspec.Raw])
        else:
            items = msgspec.json.Decoder(msgspec.Raw).decode_lines(document)
    except UNREADABLE as error:
        byte = re.search(r"\(byte (\d+)\)", str(error))
        line = document.count(b"\n", 0, int(byte[1]) if byte else len(document) - 1) + 1
        raise BadFile(f"line {line}: not valid JSON: {error}") from None
    line, position, end = 1, 0, 0
    for start in range(0, len(items), CHUNK):
        places, records = [], []
        for record in map(bytes, items[start : start + CHUNK]):
            found = document.index(record, end)
            line += document.count(b"\n", position, found)
            position, end = found, found + len(record)
            places.append(line)
            records.append(msgspec.json.format(record, indent=-1) if b"\n" in record else record)
        yield Lines(places, b"\n".join(records))
