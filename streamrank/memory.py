"""Hands freed memory back to the system."""

import ctypes

# Only glibc has it, and only glibc keeps the holes that growing columns leave in its heap.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def release_freed_memory() -> None:
    if _trim:
        _trim(0)
