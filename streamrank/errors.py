"""Failures that a user can act on. The command line prints them without a traceback."""

from collections.abc import Collection


class StreamrankError(Exception):
    """Its message names the cause and, where there is one, the remedy."""


class InvalidEvent(StreamrankError, ValueError):
    """An event that the fold does not count."""


class NotInSettings(StreamrankError):
    """A view or a pool that a board's settings do not name."""

    def __init__(self, board: str, kind: str, name: str, known: Collection[str]) -> None:
        has = f"its {kind}s are {', '.join(map(repr, known))}" if known else f"it has no `{kind}s` setting"
        super().__init__(f"board {board!r} has no {kind} {name!r}: {has}")
