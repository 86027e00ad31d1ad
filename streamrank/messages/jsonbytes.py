"""JSON encoding."""

from collections.abc import Callable
from typing import Any

import orjson


def dumps(value: Any, default: Callable[[Any], Any] | None = None) -> bytes:
    # orjson's result holds on to its whole 4 KB buffer. Cutting the newline off makes a tight copy.
    return orjson.dumps(value, default, orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)[:-1]
