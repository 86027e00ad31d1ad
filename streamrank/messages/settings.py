"""A board's settings, and how `settings` events change them."""

import difflib
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from streamrank.errors import InvalidEvent
from streamrank.messages import limits

# Each is a module that fits `models.base.Model`.
MODELS = {
    "bradley-terry": "streamrank.models.bradley_terry",
    "elo": "streamrank.models.elo",
}
StrategyName = Literal["adaptive", "certify", "iir", "ailon", "merge", "ucb1", "similar", "random", "none"]
_Count = Annotated[int, Meta(ge=1, le=limits.ENTITIES_PER_BOARD)]
_Magnitude = Annotated[float, Meta(ge=0, le=1e9)]
_Curve = Annotated[
    tuple[Annotated[float, Meta(ge=1e-6, le=1e6)], ...], Meta(min_length=1, max_length=limits.LIST_LENGTH)
]
_Budget = Annotated[int, Meta(ge=0, le=2**53)]
_Rating = Annotated[float, Meta(ge=-1e6, le=1e6)]
_Name = Annotated[str, Meta(min_length=1, max_length=limits.NAME_LENGTH)]
_Short = Annotated[str, Meta(min_length=1, max_length=limits.LABEL_LENGTH)]
_Labels = Annotated[tuple[_Short, ...], Meta(max_length=limits.LABELS)]
# A vote passes if it has each of these tags, with that value or one of those values.
TagFilter = Annotated[dict[_Short, str | tuple[str, ...]], Meta(min_length=1, max_length=limits.LABELS)]
ACTION_WEIGHTS = {"click": 1.0, "add_to_cart": 3.0, "purchase": 10.0}


class Pool(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A kind of judge. Without a budget of its own, it may spend as much as the board's."""

    budget: _Budget | None = None
    # Its votes inform the ranking as far as they agree with the others, which define it.
    advisory: bool = False


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each applies from its point in the log, over all votes so far."""

    model: Annotated[str, Meta(extra_json_schema={"enum": list(MODELS)})] = "bradley-terry"
    strategy: StrategyName = "adaptive"
    top_k: _Count | None = None
    confidence: Annotated[float, Meta(gt=0.5, lt=1)] = 0.95
    tolerance: Annotated[float, Meta(ge=0, lt=0.5)] | None = None
    epsilon: Annotated[float, Meta(gt=0, le=1)] | None = None
    independent_repeats: bool = False
    budget: _Budget | None = None
    list_size: Annotated[int, Meta(ge=2, le=50)] = 2
    open_requests: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    published_entries: _Count = 100
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    elo_k: Annotated[float, Meta(gt=0, le=1e4)] = 32.0
    initial_rating: _Rating = 1500.0
    ucb_c: _Magnitude = 1.414
    ucb_unexplored: _Magnitude = 1000.0
    side_bias: bool = False
    weigh_judges: bool = False
    half_life_days: Annotated[float, Meta(ge=1e-6, le=1e9)] | None = None
    position_curve: _Curve | None = None
    task_tags: _Labels = ("task", "prompt", "prompt_id", "question_id", "instruction")
    pools: Annotated[dict[_Short, Pool], Meta(max_length=limits.LABELS)] = {}
    control: _Labels = ()
    anchor: Annotated[dict[_Name, _Rating], Meta(max_length=limits.LABELS)] = {}
    focus: Annotated[tuple[_Name, ...], Meta(max_length=limits.LIST_LENGTH)] = ()
    views: Annotated[dict[_Short, TagFilter], Meta(max_length=limits.VIEWS)] = {}
    action_weights: Annotated[
        dict[_Short, Annotated[float, Meta(ge=0, le=1e6)]], Meta(max_length=limits.LABELS)
    ] = msgspec.field(default_factory=ACTION_WEIGHTS.copy)

    @property
    def default_pool(self) -> str:
        """That of a judge who names none: the first that is not advisory, or else the unnamed one."""
        return next((name for name, pool in self.pools.items() if not pool.advisory), "")

    @property
    def asked_pools(self) -> tuple[str, ...]:
        """Those that get requests, the default one first."""
        return tuple(dict.fromkeys([self.default_pool, *self.pools])) if self.pools else ("",)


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
    if typed.model not in MODELS:
        raise InvalidEvent(f"unknown model {typed.model[:50]!r}: the models are {', '.join(MODELS)}")
    if len(set(typed.control)) < len(typed.control):
        raise InvalidEvent("bad setting: `control` names a feature twice")
    return {
        key: None if value is None else _plain(msgspec.to_builtins(getattr(typed, key)))
        for key, value in changes.items()
    }


def _plain(value: Any) -> Any:
    if type(value) is dict:
        return {key: _plain(value[key]) for key in sorted(value)}
    if type(value) in (tuple, list):
        return [_plain(item) for item in value]
    return int(value) if type(value) is float and value.is_integer() else value


def resolve(*layers: Mapping[str, Any]) -> Settings:
    """Later layers win. A null leaves its key to the earlier layers and the default."""
    given = {key: value for layer in layers for key, value in layer.items() if value is not None}
    return msgspec.convert(given, Settings)
