"""Tells what a JSON file holds, and where: events, telemetry, or the rows of a table."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from streamrank.files import json_lines
from streamrank.files.events.envelopes import MARKS, unwrapped
from streamrank.files.events.fields import is_event, read_head
from streamrank.files.events.source import EventSource
from streamrank.files.events.telemetry import is_telemetry
from streamrank.files.json_lines import Lines
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source, listed, quoted
from streamrank.files.text import Text
from streamrank.messages.codec import UNREADABLE

_RECORDS_LOOKED_AT = 100
_KEYS_OF_VOTES = [(b'"a"', b'"b"', b'"outcome"'), (b'"order"',)]


def is_json(text: Text) -> bool:
    return bool(re.match(rb'\s*(\{\s*["}]|\[\s*[{\[\]])', text.peek()))


def read_json(text: Text, board: str, options: ReadOptions, with_ids: bool) -> Source:
    batches = json_lines.read_lines(text)
    start = list(islice(batches, 2))
    first, batches = _peeked(chain(start, batches))
    unit, is_one_record = "line", len(first) == len(start) == 1
    rows = json_lines.transposed(first[0]) if is_one_record else []
    if rows and _kind(rows[:_RECORDS_LOOKED_AT], options) == "votes":
        unit, (first, batches) = "record", _peeked(iter([Lines(range(1, len(rows) + 1), b"\n".join(rows))]))
    elif path := options.rows or _path_of_records(first, options):
        if path not in (paths := {each for record in first for each in json_lines.lists_within(record)}):
            known = listed(sorted(paths)) or "it has none"
            raise BadFile(f"--rows {quoted(path)} is not one of its lists of objects: {known}")
        unit, (first, batches) = "record", _peeked(json_lines.records_at(batches, path))
    if (kind := _kind(first, options)) in ("events", "telemetry"):
        return EventSource(batches, unit, board, options, with_ids=with_ids, is_telemetry=kind == "telemetry")
    from streamrank.files.containers.json_table import json_table
    from streamrank.files.votes import TableSource

    return TableSource(json_table(batches, unit, options), board, options)


def _peeked(batches: Iterator[Lines]) -> tuple[list[bytes], Iterator[Lines]]:
    """The first records, and all of them, out of their envelopes."""
    first = list(islice(batches, 1))
    # Looking only at the start spares other files a search of every byte.
    if first and any(mark in first[0].text for mark in MARKS):
        first, batches = [_unwrapped(first[0])], map(_unwrapped, batches)
    return first[0].records()[1][:_RECORDS_LOOKED_AT] if first else [], chain(first, batches)


def _unwrapped(lines: Lines) -> Lines:
    numbers, records = lines.records()
    return Lines(numbers, b"\n".join(map(unwrapped, records)))


def _kind(records: list[bytes], options: ReadOptions) -> str | None:
    """What the records are: events, telemetry or votes."""
    heads = {}
    for record in records:
        # Either reader reports a line that is not an object.
        with suppress(*UNREADABLE):
            heads[record] = read_head(record)
    if options.map or not heads or any(is_event(h) or h.append_time is not None for h in heads.values()):
        return "events"
    is_typed = next(iter(heads.values())).type is not None
    # An event whose type is misspelled must not pass for a row.
    if is_typed and any(all(key in next(iter(heads)) for key in keys) for keys in _KEYS_OF_VOTES):
        return "events"
    # A table may have a `query_id` too, but only telemetry has these. Tables need libraries that load slowly.
    is_like_telemetry = any(map(is_telemetry, heads, heads.values()))
    if is_like_telemetry and any(
        h.event in ("ranking", "interaction") or h.action_name for h in heads.values()
    ):
        return "telemetry"
    from streamrank.files.containers.json_table import holds_votes

    if holds_votes(list(heads), options, nested=False):
        return "votes"
    if is_like_telemetry:
        return "telemetry"
    return "votes" if holds_votes(list(heads), options, nested=True) else "events" if is_typed else None


def _path_of_records(first: list[bytes], options: ReadOptions) -> str | None:
    """Where a document keeps its votes or events, if they are in a list inside it."""
    if not first or _kind(first, options):
        return None
    within = json_lines.lists_within(first[0])
    paths = [
        path
        for path, inner in within.items()
        if _kind([*map(unwrapped, inner[:_RECORDS_LOOKED_AT])], options)
    ]
    if len(paths) > 1:
        raise BadFile(f"its lists {listed(paths)} each hold votes: choose one with --rows")
    # Its only list is the one to complain of.
    return next(iter(paths or (within if len(first) == len(within) == 1 else ())), None)
