"""Failures that a user can act on. The command line prints them without a traceback."""


class StreamrankError(Exception):
    """Its message names the cause and, where there is one, the remedy."""


class InvalidEvent(StreamrankError, ValueError):
    """An event that the fold does not count."""
