"""Any source to event records. The kind of a file comes from its content, never from its name."""

import gzip
import io
import re
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source
from streamrank.files.text import Text

__all__ = ["Source", "read_source"]

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")
_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\[\]])')
_GZIP, _PARQUET, _SQLITE = b"\x1f\x8b", b"PAR1", b"SQLite format 3\0"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_source(source: str, options: ReadOptions, *, with_ids: bool) -> Source:
    """Reads a path, `-` for standard input, or the URL of a compere database.

    With `with_ids`, events that would count each time they are sent get an id from the content.
    Raises BadFile, naming the line and the cause.
    """
    # Each reader is imported where it is needed, so that no file waits for another's libraries.
    if _POSTGRES.match(source):
        from streamrank.files.compere import read_postgres

        return read_postgres(_POSTGRES.sub("postgresql://", source, count=1), options)
    if "://" in source and not Path(source).exists():
        raise BadFile(
            f"cannot read a {source.partition('://')[0]}:// address here: give a file, or - for a pipe"
        )
    name = "standard input" if source == "-" else source
    try:
        with ExitStack() as stack:
            return _read(_opened(source, stack), source, options, with_ids)
    except OSError as error:
        raise BadFile(f"{name}: {error.strerror or error}") from None
    except (EOFError, zlib.error) as error:
        raise BadFile(f"{name}: the gzip data is damaged or cut short: {error}") from None
    except UnicodeError as error:
        raise BadFile(f"{name}: {error}; name the file's encoding with --encoding") from None
    except BadFile as error:
        raise BadFile(f"{name}: {error}") from None


def _opened(source: str, stack: ExitStack) -> io.BufferedReader:
    raw: Any = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    # A buffer over a buffer fills itself, so a pipe's first bytes can be seen however they arrive.
    stream = io.BufferedReader(raw)
    if stream.peek().startswith(_GZIP):
        raw = stack.enter_context(gzip.GzipFile(fileobj=stream))
        return io.BufferedReader(raw)
    return stream


def _is_plain_file(source: str, stream: io.BufferedReader) -> bool:
    return source != "-" and Path(source).is_file() and not isinstance(stream.raw, gzip.GzipFile)


def _read(stream: io.BufferedReader, source: str, options: ReadOptions, with_ids: bool) -> Source:
    start = stream.peek()
    if start.startswith(_SQLITE):
        from streamrank.files.compere import read_sqlite

        return read_sqlite(Path(source) if _is_plain_file(source, stream) else stream, options)
    board = "stdin" if source == "-" else Path(re.sub(r"(?i)\.gz$", "", source)).stem
    if start.startswith(_PARQUET) and b"\0" in start:
        from streamrank.files.typed import parquet_table

        table = parquet_table(io.BytesIO(stream.read()))
    elif start.startswith(_WORKBOOKS):
        from streamrank.files.workbook import workbook_table

        table = workbook_table(stream, options)
    elif _JSON.match((text := Text(stream, options.encoding)).peek()):
        from streamrank.files.json_files import read_json

        return read_json(text, board, options, with_ids)
    else:
        from streamrank.files.delimited import delimited_table

        table = delimited_table(text, options)
    from streamrank.files.comparisons import read_comparisons

    return read_comparisons(table, board, options, with_ids)
