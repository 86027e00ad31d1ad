"""Event-sourced rankings from noisy comparisons."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrank.board import Board as Board
    from streamrank.board import rank as rank
    from streamrank.client import TIE as TIE
    from streamrank.client import AsyncClient as AsyncClient
    from streamrank.client import Client as Client
    from streamrank.errors import InvalidEvent as InvalidEvent
    from streamrank.errors import StreamrankError as StreamrankError

# Imported on first use, so that `streamrank --help` does not wait for numpy.
_HOMES = {"Board": "board", "rank": "board", "InvalidEvent": "errors", "StreamrankError": "errors"}
_HOMES |= dict.fromkeys(["AsyncClient", "Client", "TIE"], "client")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
