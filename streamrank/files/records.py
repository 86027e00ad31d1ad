"""What every reader gives back, and the few things that they all need."""

import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, pairwise
from typing import IO, TypeVar

from streamrank.errors import StreamrankError
from streamrank.messages.events import milliseconds

CHUNK = 20_000
_KEPT_IN_MEMORY = 256 * 2**20
_T = TypeVar("_T")


class BadFile(StreamrankError):
    """The source cannot be read as it is."""


@dataclass(frozen=True)
class Source:
    """A source that has been read to its end. Its records have not been validated as events."""

    count: int
    # What was used, what was taken, and what was left out.
    summary: str
    # JSON records, in order. Every call gives the same ones, whatever has become of the file.
    chunks: Callable[[], Iterator[list[bytes]]]
    # The place of a record, such as "line 17", by its index among all the records.
    where: Callable[[int], str]
    # False if no two records can have one identity, because the reader made all the ids.
    has_own_ids: bool = True


class Spool:
    """Blocks of bytes: the first in memory, and the rest in a temporary file."""

    def __init__(self) -> None:
        self._kept: list[bytes] = []
        self._size = 0
        self._ends = [0]

    def add(self, block: bytes) -> None:
        self._size += len(block)
        if self._size <= _KEPT_IN_MEMORY:
            self._kept.append(block)
        else:
            self._file.seek(self._ends[-1])
            self._ends.append(self._ends[-1] + self._file.write(block))

    def __iter__(self) -> Iterator[bytes]:
        yield from self._kept
        for start, end in pairwise(self._ends):
            self._file.seek(start)
            yield self._file.read(end - start)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def batched(items: Iterable[_T], size: int = CHUNK) -> Iterator[list[_T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def utc_milliseconds(iso_time: str) -> int:
    """A time without a zone is in UTC."""
    moment = datetime.fromisoformat(iso_time)
    return milliseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """A user's text for a message: short, with control characters escaped."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + more


def left_out(causes: Counter[str]) -> str:
    """A sentence to end a summary with, or nothing."""
    parts = [f"{cause} ({count:,})" for cause, count in causes.items() if count]
    return f" Left out: {'; '.join(parts)}." if parts else ""


def row_id_prefix(fingerprint: str) -> str:
    """With a row's number after it, the id of that row. Changing it would make old imports count again."""
    return f"{fingerprint[:20]}-"
