"""Reads any source. The kind of a file comes from its content, never from its name."""

import re
from pathlib import Path
from typing import Any

from streamrank.files import containers
from streamrank.files.json_source import is_json, read_json
from streamrank.files.opening import naming_faults, opened
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source
from streamrank.files.text import Text

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")
_SQLITE = b"SQLite format 3\0"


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


def name_of(source: Any) -> str:
    """For messages. An address may hold a password."""
    if not isinstance(source, str):
        return "the data frame"
    if "://" in source and not Path(source).exists():
        return f"{source.partition('://')[0]}://"
    return "standard input" if source == "-" else source


def _read_frame(frame: Any, board: str, options: ReadOptions) -> Source:
    from streamrank.files.containers.typed import frame_table
    from streamrank.files.votes import TableSource

    return TableSource(frame_table(frame), board, options)


def _read(source: str, options: ReadOptions, with_ids: bool) -> Source:
    if _POSTGRES.match(source):
        from streamrank.files.events.compere import read_postgres

        return read_postgres(_POSTGRES.sub("postgresql://", source, count=1), options)
    if name_of(source).endswith("://"):
        raise BadFile(f"cannot read a {name_of(source)} address here: give a file, or - for a pipe")
    board = (
        "stdin" if source == "-" else Path(re.sub(r"(?i)\.gz$|(?<=\.csv|\.tsv|\.pgn)\.zip$", "", source)).stem
    )
    with opened(source, options.sheet) as stream:
        if stream.peek().startswith(_SQLITE):
            from streamrank.files.events.compere import read_sqlite

            # SQLite itself opens a file that is not packed, so that it sees the write-ahead log too.
            is_plain_file = source != "-" and Path(source).is_file() and type(stream.raw) is type(stream)
            return read_sqlite(Path(source) if is_plain_file else stream, options)
        content = stream if containers.is_binary(stream) else Text(stream, options.encoding)
        if isinstance(content, Text) and is_json(content):
            return read_json(content, board, options, with_ids)
        from streamrank.files.layouts import VotesHeader
        from streamrank.files.votes import TableSource

        return TableSource(containers.read_table(content, VotesHeader(options), options), board, options)
