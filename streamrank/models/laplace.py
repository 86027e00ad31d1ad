"""A posterior approximated by a normal distribution."""

from functools import cached_property
from typing import Protocol

import numpy as np

from streamrank.arrays import Floats, Mask
from streamrank.models import newton
from streamrank.models.newton import Mode
from streamrank.models.posterior import Posterior
from streamrank.models.variances import variances


class Approximation(Protocol):
    """Strengths are relative to the mean of their component."""

    mode: Mode
    strength: Floats

    @property
    def variance(self) -> Floats: ...

    def response(self, contrast: Floats) -> Floats:
        """The covariance of each strength with a weighted sum of them."""


class Laplace:
    def __init__(self, posterior: Posterior, mode: Mode) -> None:
        self.posterior, self.mode = posterior, mode
        self.strength = posterior.centred(mode.x[: posterior.entities])

    @cached_property
    def variance(self) -> Floats:
        return variances(self.posterior, self.mode)

    def variance_of(self, groups: Mask) -> Floats:
        """As `variance`, with 0 outside those groups."""
        if groups.all():
            return self.variance
        posterior, variance = self.posterior, np.zeros(self.posterior.entities)
        if groups.any():
            part = posterior.only(groups), self.mode.only(posterior, groups)
            variance[groups[posterior.entity_group]] = variances(*part)
        return variance

    def response(self, contrast: Floats) -> Floats:
        posterior, target = self.posterior, np.zeros((len(self.mode.x), 1))
        self.mode.gradient(posterior)
        target[: posterior.entities, 0] = posterior.centred(contrast)
        return posterior.centred(newton.solve(posterior, target, 1e-6)[0][: posterior.entities, 0])
