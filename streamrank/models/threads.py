"""Turns off the linear algebra library's threads, which slow small matrices down and change rounding."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    limiter: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limiter
