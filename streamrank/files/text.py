"""A text file in blocks of whole lines, numbered as an editor numbers them."""

import io
import json
from collections.abc import Iterator

import numpy as np

from streamrank.arrays import Mask
from streamrank.files.records import BadFile

UNKNOWN_KIND = "not CSV, TSV, JSON, JSON Lines, Parquet, xlsx, PGN, PrefLib or a compere database"
BLOCK = 4_000_000


def line_ends(block: bytes) -> Mask:
    """Ten times as quick as `bytes.count`."""
    ends: Mask = np.frombuffer(block, np.uint8) == ord("\n")
    return ends


class Text:
    """Every kind of line end reads as a line feed."""

    def __init__(self, stream: io.BufferedReader, encoding: str | None) -> None:
        self._encoding = encoding or json.detect_encoding(stream.peek(4)[:4])
        try:
            # Bad bytes are let through to `_checked`, which knows their line.
            self._stream = io.TextIOWrapper(stream, self._encoding, errors="surrogateescape")
        except LookupError:
            raise BadFile(f"--encoding {encoding!r} is unknown; try cp1252, latin-1 or utf-16") from None
        self._unread = b""
        self.line, self.size = 1, BLOCK
        self.unread(self.block().removeprefix("\ufeff".encode()))

    def block(self) -> bytes:
        """The next lines in UTF-8, the last with its line end too; nothing at the end of the file."""
        block, self._unread = self._unread or self._checked(self._stream.read(self.size)), b""
        self.line += int(np.count_nonzero(line_ends(block)))
        return block

    def unread(self, lines: bytes) -> None:
        """Puts back the end of the last block."""
        self._unread = lines + self._unread
        self.line -= lines.count(b"\n")

    def peek(self) -> bytes:
        if not self._unread:
            self.unread(self.block())
        return self._unread

    def blocks(self) -> Iterator[tuple[int, bytes]]:
        """Each with the number of its first line."""
        while True:
            line, block = self.line, self.block()
            if not block:
                return
            yield line, block

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each with its number, and without the spaces around it."""
        for first, block in self.blocks():
            yield from enumerate(map(str.strip, block[:-1].decode().split("\n")), first)

    def _checked(self, text: str) -> bytes:
        text += self._stream.readline()
        try:
            return (text if not text or text[-1] == "\n" else text + "\n").encode()
        except UnicodeEncodeError as error:
            if "\0" in text:
                raise BadFile(UNKNOWN_KIND) from None
            line = self.line + text.count("\n", 0, error.start)
            raise BadFile(
                f"line {line} is not {self._encoding} text: save the file as UTF-8, "
                "or name its encoding, such as --encoding cp1252"
            ) from None
