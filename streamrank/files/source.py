"""Opens any source. The kind of a file comes from its content, never from its name."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from streamrank.errors import InvalidEvent
from streamrank.files import json_lines
from streamrank.files.envelopes import MARKS, unwrapped
from streamrank.files.event_files import EventSource
from streamrank.files.fields import is_event, read_head
from streamrank.files.json_lines import Lines
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source, listed, quoted
from streamrank.files.telemetry import is_telemetry
from streamrank.files.text import Text
from streamrank.messages.codec import UNREADABLE

if TYPE_CHECKING:
    from streamrank.files.table import Table

__all__ = ["Source", "naming_faults", "read_source", "unpacked"]

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")
_GZIP, _ZIP, _PARQUET, _SQLITE = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"SQLite format 3\0"
_WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\[\]])')
_PGN = re.compile(rb'(?m)^[ \t]*\[White "')
_PREFLIB = re.compile(rb"(?ism)\s*#.*?^# ?ALTERNATIVE NAME|\d+ *\n1,[^\n]*\n2,")
_NOT_DATA = re.compile(r"(?i)^__MACOSX/|(^|/)(\.|readme|licen[cs]e)[^/]*$|\.(md|pdf)$|/$")
_RECORDS_LOOKED_AT = 100
_KEYS_OF_VOTES = [(b'"a"', b'"b"', b'"outcome"'), (b'"order"',)]


def read_source(source: Any, options: ReadOptions, *, with_ids: bool, default_board: str = "frame") -> Source:
    """Reads a path, `-` for standard input, the URL of a compere database, or a data frame.

    `default_board` is for a frame, which has no name. With `with_ids`, it notes
    which events would count each time they were sent.
    Raises BadFile, naming the line and the cause. Taking nothing is an error too.
    """
    # Each reader is imported where it is needed, so that no file waits for another's libraries.
    name = name_of(source)
    with naming_faults(name):
        found = (
            _read(source, options, with_ids)
            if isinstance(source, str)
            else _read_frame(source, default_board, options)
        )
    if not found.count:
        raise BadFile(f"{name}: nothing in it could be used. {found.summary}")
    return found


@contextmanager
def naming_faults(name: str) -> Iterator[None]:
    """Whatever goes wrong in reading becomes a BadFile that starts with the name."""
    try:
        yield
    except OSError as error:
        raise BadFile(f"{name}: {error.strerror or error}") from None
    except (EOFError, zlib.error) as error:
        raise BadFile(f"{name}: the compressed data is damaged or cut short: {error}") from None
    except UnicodeError as error:
        raise BadFile(f"{name}: {error}; name the file's encoding with --encoding") from None
    except (BadFile, InvalidEvent) as error:
        raise BadFile(f"{name}: {error}") from None


def name_of(source: Any) -> str:
    """For messages. An address may hold a password."""
    if not isinstance(source, str):
        return "the data frame"
    if "://" in source and not Path(source).exists():
        return f"{source.partition('://')[0]}://"
    return "standard input" if source == "-" else source


def _read_frame(frame: Any, board: str, options: ReadOptions) -> Source:
    from streamrank.files.containers.typed import frame_table

    return _votes(frame_table(frame), board, options)


def _read(source: str, options: ReadOptions, with_ids: bool) -> Source:
    if _POSTGRES.match(source):
        from streamrank.files.compere import read_postgres

        return read_postgres(_POSTGRES.sub("postgresql://", source, count=1), options)
    if name_of(source).endswith("://"):
        raise BadFile(f"cannot read a {name_of(source)} address here: give a file, or - for a pipe")
    board = (
        "stdin" if source == "-" else Path(re.sub(r"(?i)\.gz$|(?<=\.csv|\.tsv|\.pgn)\.zip$", "", source)).stem
    )
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))
        stream = unpacked(raw, stack, options)
        start = stream.peek()
        if start.startswith(_SQLITE):
            from streamrank.files.compere import read_sqlite

            is_plain_file = source != "-" and Path(source).is_file() and stream.raw is raw
            return read_sqlite(Path(source) if is_plain_file else stream, options)
        if start.startswith(_PARQUET) and b"\0" in start:
            from streamrank.files.containers.typed import parquet_table

            return _votes(parquet_table(io.BytesIO(stream.read())), board, options)
        if start.startswith(_WORKBOOKS):
            from streamrank.files.containers.typed import workbook_table

            return _votes(workbook_table(stream, options), board, options)
        if _JSON.match((text := Text(stream, options.encoding)).peek()):
            return _read_json(json_lines.read_lines(text), board, options, with_ids)
        return _votes(_text_table(text, options), board, options)


def unpacked(raw: Any, stack: ExitStack, options: ReadOptions) -> io.BufferedReader:
    # A buffer over a buffer fills itself, so a pipe's first bytes can be seen however they arrive.
    stream = io.BufferedReader(raw)
    if stream.peek().startswith(_ZIP):
        raw = io.BytesIO(_from_zip(stream.read(), options.sheet))
        stream = io.BufferedReader(raw)
    if stream.peek().startswith(_GZIP):
        raw = stack.enter_context(gzip.GzipFile(fileobj=stream))
        stream = io.BufferedReader(raw)
    return stream


def _from_zip(archive: bytes, wanted: str | None) -> bytes:
    """Its one file. A workbook is a zip too, and stays whole."""
    import lzma
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            if {"[Content_Types].xml", "mimetype"} & set(opened.namelist()):
                return archive
            names = [name for name in opened.namelist() if not _NOT_DATA.search(name)]
            chosen = [name for name in names if wanted in (name, PurePosixPath(name).name)] or names
            if not names:
                raise BadFile("the zip holds no table")
            if len(chosen) > 1:
                raise BadFile(f"the zip holds {listed(chosen)}: choose one with --sheet")
            return opened.read(chosen[0])
    except (zipfile.BadZipFile, lzma.LZMAError, RuntimeError, ValueError, OverflowError) as error:
        raise BadFile(f"not a readable workbook or zip: {error}") from None


def _text_table(text: Text, options: ReadOptions) -> "Table":
    from streamrank.files.containers import delimited, pgn, preflib

    start = text.peek()[:100_000]
    if _PGN.search(start) and start.lstrip()[:1] in b"[;%{":
        return pgn.pgn_table(text)
    if _PREFLIB.match(start):
        return preflib.preflib_table(text, options)
    return delimited.delimited_table(text, options)


def _votes(table: "Table", board: str, options: ReadOptions) -> Source:
    from streamrank.files.votes import TableSource

    return TableSource(table, board, options)


def _read_json(batches: Iterator[Lines], board: str, options: ReadOptions, with_ids: bool) -> Source:
    start = list(islice(batches, 2))
    first, batches = _peeked(chain(start, batches))
    unit, rows = "line", json_lines.transposed(first[0]) if len(first) == len(start) == 1 else []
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

    return _votes(json_table(batches, unit, options), board, options)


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
