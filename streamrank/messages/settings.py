"""A board's settings, and how `settings` events change them."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamrank.errors import InvalidEvent
from streamrank.messages import limits

StrategyName = Literal["adaptive", "certify", "iir", "ailon", "merge", "ucb1", "similar", "random", "none"]
_Count = Annotated[int, Meta(ge=1, le=limits.ENTITIES_PER_BOARD)]
_Magnitude = Annotated[float, Meta(ge=0, le=1e9)]
_Curve = Annotated[
    tuple[Annotated[float, Meta(ge=1e-6, le=1e6)], ...], Meta(min_length=1, max_length=limits.LIST_LENGTH)
]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each applies from its point in the log, over all votes so far."""

    model: Literal["bradley-terry", "elo"] = "bradley-terry"
    strategy: StrategyName = "adaptive"
    top_k: _Count | None = None
    confidence: Annotated[float, Meta(gt=0.5, lt=1)] = 0.95
    tolerance: Annotated[float, Meta(ge=0, lt=0.5)] | None = None
    epsilon: Annotated[float, Meta(gt=0, le=1)] | None = None
    independent_repeats: bool = False
    budget: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    list_size: Annotated[int, Meta(ge=2, le=50)] = 2
    open_requests: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    published_entries: _Count = 100
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    elo_k: Annotated[float, Meta(gt=0, le=1e4)] = 32.0
    initial_rating: Annotated[float, Meta(ge=-1e6, le=1e6)] = 1500.0
    ucb_c: _Magnitude = 1.414
    ucb_unexplored: _Magnitude = 1000.0
    side_bias: bool = False
    weigh_judges: bool = False
    half_life_days: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None
    position_curve: _Curve | None = None


def checked(changes: Mapping[str, Any]) -> dict[str, Any]:
    """The changes with whole numbers as integers, so that 4 and 4.0 give one digest."""
    known = Settings.__struct_fields__
    for key in changes:
        if key not in known:
            close = difflib.get_close_matches(str(key)[:50], known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the settings are {', '.join(known)}"
            raise InvalidEvent(f"unknown setting {str(key)[:50]!r}: {hint}")
    try:
        typed = resolve(changes)
    except msgspec.ValidationError as error:
        raise InvalidEvent(f"bad setting: {error}") from None
    return {key: None if value is None else _plain(getattr(typed, key)) for key, value in changes.items()}


def _plain(value: Any) -> Any:
    if type(value) is tuple:
        return [_plain(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value


def resolve(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. A null leaves its key to the earlier layers and the default."""
    given = {key: value for layer in layers for key, value in layer.items() if value is not None}
    return msgspec.convert(given, Settings)
