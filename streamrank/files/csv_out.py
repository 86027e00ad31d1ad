"""CSV in UTF-8, whatever the locale, that a spreadsheet can open without running any of it."""

import csv
from collections.abc import Iterable, Sequence
from typing import BinaryIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def write_csv(header: Sequence[str], rows: Iterable[Iterable[object]], stream: BinaryIO) -> None:
    """Pass numbers as numbers: a string that could be a formula gets a leading apostrophe. None is empty."""
    # Before Python 3.13, a carriage return is quoted only if the line end holds one.
    writer = csv.writer(_LineFeeds(stream))
    writer.writerow(map(_as_text, header))
    writer.writerows(map(_as_text, row) for row in rows)


class _LineFeeds:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream

    def write(self, row: str) -> None:
        self._stream.write(f"{row[:-2]}\n".encode())


def _as_text(value: object) -> object:
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
