"""Each container reads one kind of file into a `Table`. They load polars, so they are imported late."""

import io
import re
from typing import TYPE_CHECKING

from streamrank.files.opening import ZIP
from streamrank.files.options import ReadOptions
from streamrank.files.text import Text

if TYPE_CHECKING:
    from streamrank.files.columns import Header
    from streamrank.files.table import Table

_WORKBOOKS = (ZIP, b"\xd0\xcf\x11\xe0")
_PGN = re.compile(rb'(?m)^[ \t]*\[White "')
_PREFLIB = re.compile(rb"(?ism)\s*#.*?^# ?ALTERNATIVE NAME|\d+ *\n1,[^\n]*\n2,")


def is_binary(stream: io.BufferedReader) -> bool:
    start = stream.peek()
    return start.startswith(_WORKBOOKS) or (start.startswith(b"PAR1") and b"\0" in start)


def read_table(content: io.BufferedReader | Text, header: "Header", options: ReadOptions) -> "Table":
    from streamrank.files.containers import delimited, pgn, preflib, typed

    if not isinstance(content, Text):
        if content.peek().startswith(_WORKBOOKS):
            return typed.workbook_table(content, header, options.sheet)
        return typed.parquet_table(io.BytesIO(content.read()))
    start = content.peek()[:100_000]
    if _PGN.search(start) and start.lstrip()[:1] in b"[;%{":
        return pgn.pgn_table(content)
    if _PREFLIB.match(start):
        return preflib.preflib_table(content, options)
    return delimited.delimited_table(content, header, options.skip_bad_rows)
