"""Lets a caller break off long work. The work then has no result, so no result depends on this."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_due: ContextVar[Callable[[], bool]] = ContextVar("is_due", default=bool)


class Interrupted(BaseException):
    """Like a cancellation, it is no failure of the work, and passes whatever catches those."""


@contextmanager
def interrupting(is_due: Callable[[], bool]) -> Iterator[None]:
    token = _is_due.set(is_due)
    try:
        yield
    finally:
        _is_due.reset(token)


def allow_interruption() -> None:
    """For loops that valid events can make long. Whoever catches `Interrupted` drops the board's cache."""
    if _is_due.get()():
        raise Interrupted
