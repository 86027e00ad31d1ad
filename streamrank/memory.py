"""Settings of glibc's allocator, which keeps the holes that growing columns leave in its heap."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_libc = ctypes.CDLL(None)
_is_glibc = hasattr(_libc, "malloc_trim")


def tune_allocator() -> None:
    """Buffers the size of a fetch reuse their pages, and anything larger grows in a mapping of its own."""
    if _is_glibc:
        _libc.mallopt(_M_ARENA_MAX, 1)
        _libc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        _libc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)


def release_freed_memory() -> None:
    if _is_glibc:
        _libc.malloc_trim(0)
