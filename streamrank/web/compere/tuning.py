"""compere's tuning variables, as settings."""

from collections.abc import Mapping
from typing import Any

from streamrank.errors import StreamrankError
from streamrank.messages import settings

_SETTING_OF = {
    "ELO_K_FACTOR": "elo_k",
    "ELO_INITIAL_RATING": "initial_rating",
    "UCB_EXPLORATION_CONSTANT": "ucb_c",
    "UCB_UNEXPLORED_WEIGHT": "ucb_unexplored",
}


def tuning(environ: Mapping[str, str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for variable, key in _SETTING_OF.items():
        if text := environ.get(variable):
            try:
                found |= settings.checked({key: float(text)})
            except ValueError as error:
                raise StreamrankError(f"{variable}: {error}") from None
    return found
