"""Threads that cannot change a result: the library's are turned off, and ours split work in a fixed way."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_controller = cache(ThreadpoolController)
# Starting a thread costs as much as a pass over this many numbers.
_WORTH_A_THREAD = 200_000


def one_thread() -> AbstractContextManager[object]:
    """For linear algebra, whose threads slow small matrices down and change rounding."""
    limiter: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limiter


def both(work: Callable[[int], T], size: int) -> tuple[T, T]:
    """`work(0)` and `work(1)`, side by side if their `size` is large. NumPy and SciPy release the GIL."""
    if size < _WORTH_A_THREAD:
        return work(0), work(1)
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(work, 1)
        return work(0), second.result()
