"""What every reader gives back, and the few things that they all need."""

import tempfile
import weakref
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice, pairwise
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar

from streamrank.arrays import Ints
from streamrank.errors import StreamrankError
from streamrank.messages.events import milliseconds

if TYPE_CHECKING:
    from streamrank.store.batch import EventBatch

CHUNK = 20_000
WHOLE_ROW = 2**20 - 1
SKIP_HINT = ". To leave out such rows, give --skip-bad-rows"
_KEPT_IN_MEMORY = 256 * 2**20
_T = TypeVar("_T")


class BadFile(StreamrankError):
    """The source cannot be read as it is."""


class Chunk(NamedTuple):
    """JSON records, in order."""

    # One a line, without a last line end.
    text: bytes
    # For each record that needs an id, its `position` in the source; 0 for the others.
    positions: Ints
    # Given only if the records are known to be valid, and have no identities of their own.
    boards: list[str] | None = None

    @property
    def records(self) -> list[bytes]:
        return self.text.split(b"\n")


class Source(ABC):
    """A source that has been read to its end. It gives the same events whatever becomes of the file."""

    count: int
    # What was used, what was taken, and what was left out.
    summary: str
    # An export's events have been judged by their log, so none that repeats an id is a mistake.
    is_export = False
    # False if it is known that no vote has a time.
    has_times = True
    # Whether some event's weight stands for several votes.
    has_counts_as_weights = False
    # Whether the summary tells of rows or records that were left out.
    left_out_votes = False
    # The boards of a table's votes. Other sources do not say.
    boards: Set[str] = frozenset()

    @abstractmethod
    def chunks(self) -> Iterator[Chunk]: ...

    @abstractmethod
    def batches(self) -> Iterator["list[bytes] | EventBatch"]:
        """The events, in the form that a fold takes most quickly."""

    @abstractmethod
    def where(self, index: int) -> str:
        """The place of an event, such as "line 17", by its index among all the events."""

    @abstractmethod
    def contents(self, by_row: bool) -> Iterator[Iterable[bytes]]:
        """What a fingerprint covers, in pieces. Changing it would make old imports count again.

        The first is this source as it is. Any others are forms that it may have had before it grew.
        With `by_row`, a piece ends wherever a row does.
        """

    def check_resumes(self, reached: int) -> None:  # noqa: B027
        """Raises BadFile if an event straddles the end of an earlier import."""


def position(row: Any, part: Any = WHOLE_ROW) -> Any:
    """Orders the events of a source, by rows from 1. A row's last event is its `WHOLE_ROW` part."""
    return row * (WHOLE_ROW + 1) + part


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
