"""The bytes of a file or of standard input, out of any zip or gzip."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from streamrank.errors import InvalidEvent
from streamrank.files.records import BadFile, listed

ZIP, _GZIP = b"PK\x03\x04", b"\x1f\x8b"
_NOT_DATA = re.compile(r"(?i)^__MACOSX/|(^|/)(\.|readme|licen[cs]e)[^/]*$|\.(md|pdf)$|/$")


@contextmanager
def opened(path: str | Path, member: str | None = None) -> Iterator[io.BufferedReader]:
    """`member` chooses among the files of a zip."""
    with ExitStack() as stack:
        raw: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        # A buffer over a buffer fills itself, so a pipe's first bytes can be seen however they arrive.
        stream: Any = io.BufferedReader(raw)
        if stream.peek().startswith(ZIP):
            stream = io.BufferedReader(io.BytesIO(_from_zip(stream.read(), member)))
        if stream.peek().startswith(_GZIP):
            stream = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=stream)))
        yield stream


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
