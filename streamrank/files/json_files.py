"""JSON and JSON Lines: finds the records, and whether they are events or the rows of a table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import msgspec

from streamrank.files.event_files import read_events
from streamrank.files.fields import is_event, read_head
from streamrank.files.json_lines import Lines
from streamrank.files.layout import is_header
from streamrank.files.options import ReadOptions
from streamrank.files.records import CHUNK, BadFile, Source
from streamrank.files.telemetry import is_telemetry
from streamrank.files.text import Text
from streamrank.messages.codec import UNREADABLE


def read_json(text: Text, default_board: str, options: ReadOptions, with_ids: bool) -> Source:
    batches = _lines(text) if _is_json_lines(text.peek()) else _document(text)
    first = list(islice(batches, 1))
    batches = chain(first, batches)
    if not first or _holds_events(first[0].records()[1][:100], options):
        return read_events(batches, default_board, options, with_ids)
    from streamrank.files.comparisons import read_comparisons
    from streamrank.files.typed import json_table

    return read_comparisons(json_table(map(Lines.records, batches)), default_board, options, with_ids)


def _holds_events(records: list[bytes], options: ReadOptions) -> bool:
    heads = []
    for record in records:
        # Either reader reports a line that is not an object.
        with suppress(*UNREADABLE):
            heads.append((read_head(record), record))
    if not heads or any(is_event(head) or head.append_time is not None for head, _ in heads):
        return True
    head, record = heads[0]
    columns = list(msgspec.json.decode(record, type=dict[str, msgspec.Raw]))
    if head.type is not None and {"a", "b", "outcome"} <= set(columns):
        return True
    return not is_header(columns, options) and (head.type is not None or is_telemetry(head))


def _is_json_lines(start: bytes) -> bool:
    """In a document, an object that ends a line is never followed by another without a comma."""
    return bool(re.match(rb"\s*\{[^\n]*(\}[ \t]*\n|\n\s*\{)", start))


def _lines(text: Text) -> Iterator[Lines]:
    # A table pays by the block. Records are quicker in blocks that the allocator can use again.
    text.size //= 4
    for first, block in text.blocks():
        if not block.isspace():
            yield Lines(range(first, text.line), block[:-1])


def _document(text: Text) -> Iterator[Lines]:
    """An array of objects, or one object."""
    document = b"".join(block for _, block in text.blocks())
    try:
        if re.match(rb"\s*\[", document):
            items = msgspec.json.decode(document, type=list[msgspec.Raw])
        else:
            items = [msgspec.json.decode(document, type=msgspec.Raw)]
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
