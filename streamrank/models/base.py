"""What a model is. Strengths are in logits, and 0 is a board's `initial_rating`."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from importlib import import_module
from typing import Protocol, runtime_checkable

from streamrank.arrays import Floats
from streamrank.messages.settings import MODELS, Settings
from streamrank.models.observations import Observations

POINTS_PER_LOGIT = 400 / math.log(10)


@dataclass(slots=True)
class Estimates:
    """Of one board. Each array has one item an entity."""

    strength: Floats
    # Relative to the mean of the entity's component. Without it, the ranking has no intervals.
    variance: Floats | None = None
    _: KW_ONLY
    converged: bool = True
    # Relative to the board's anchor, where the entity's component has one.
    anchored_variance: Floats | None = None
    # Relative to the first position.
    position_effects: Floats | None = None
    side_bias: float | None = None
    # What one unit of each feature adds.
    controls: dict[str, float] = field(default_factory=dict)


class Model(Protocol):
    def fit(self, observations: Observations, settings: Settings) -> Sequence[Estimates]:
        """One for each board. It must depend on that board's observations alone."""


@runtime_checkable
class OnlineModel(Model, Protocol):
    def update(self, earlier: Estimates, observations: Observations, settings: Settings) -> Estimates:
        """What `fit` would give on one board's earlier comparisons followed by these."""


def model_of(settings: Settings) -> Model:
    return import_module(MODELS[settings.model])
