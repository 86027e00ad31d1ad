"""Bradley-Terry for pairs and Luce for picks, under a normal prior whose centre and width are fitted.

docs/models.md has the equations.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, ratios, sums
from streamrank.messages.settings import Settings
from streamrank.models import cascade, clusters, judges, terms
from streamrank.models.base import Estimates
from streamrank.models.design import Design, Sides
from streamrank.models.ladders import allowing_for_ladders
from streamrank.models.laplace import Laplace
from streamrank.models.newton import Mode, climb
from streamrank.models.observations import Observations
from streamrank.models.threads import one_thread
from streamrank.models.weights import pick_noise, weights

# Fixed, so that the answer is unique.
_REFITS_WITH_JUDGES = 3


@dataclass(slots=True)
class Fit(Estimates):
    """With what strategies and rankings need of a board, whichever model rates it."""

    variance: Floats = field()
    prior_variance: Floats
    # The lowest-numbered member, so that a label outlasts changes to other components.
    component: Ints
    component_size: Ints
    comparisons: Ints


def fit(observations: Observations, settings: Settings) -> list[Fit]:
    if not observations.entities:
        none, nobody = np.zeros(0), np.zeros(0, np.int64)
        return [Fit(none, none, none, nobody, nobody, nobody)] * observations.boards
    return solved(observations, settings).fits()


def solved(observations: Observations, settings: Settings) -> "Solution":
    with one_thread():
        weight = weights(observations, settings)
        covariates = [each] if (each := terms.display_order(observations, weight, settings)) else []
        hints, linked = _hints(observations, weight, settings)
        if hints:
            covariates, weight = covariates + hints, weight * ~observations.advisory(settings)
        solution = Solution(Design(observations, weight, settings, covariates, linked), settings)
        for _ in range(
            _REFITS_WITH_JUDGES if settings.weigh_judges and observations.judge is not None else 0
        ):
            trust = judges.assess(observations, weight, solution.impartial_sides())
            solution = Solution(
                Design(observations, weight * trust.weight, settings, covariates, linked), settings
            )
            solution.trust = trust
        return solution


def _hints(
    observations: Observations, weight: Floats, settings: Settings
) -> tuple[list[terms.Covariate], Ints]:
    """Each advisory pool's ratings, fitted alone; and labels for the entities that those pools link."""
    linked: Ints = np.arange(observations.entities)

    def alone(kept: Mask) -> Solution:
        return Solution(Design(observations.only(kept), weight[kept], settings, [], linked), settings)

    pools = []
    for number, pool in enumerate(settings.pools.values(), 1):
        if pool.advisory and observations.pool is not None and (theirs := observations.pool == number).any():
            pools.append(alone(theirs))
            linked = pools[-1].design.component
    if not pools:
        return [], linked
    unaided = alone(~observations.advisory(settings)).prior_variance
    found = (
        (each.strength, each.appearances > 0, each.mode.variance / each.prior_variance) for each in pools
    )
    return [terms.hint(*each, unaided) for each in found], linked


class Solution:
    """A design fitted. Arrays have one item an entity, across all the boards."""

    def __init__(self, design: Design, settings: Settings) -> None:
        self.design, self.observations, self._settings = design, design.observations, settings
        self.trust: judges.Trust | None = None
        self._posterior = design.posterior
        climb(design.posterior, mode := Mode.start(design.posterior))
        self._fitted = allowing_for_ladders(Laplace(design.posterior, mode), design)
        self.strength, self.mode = self._fitted.strength, self._fitted.mode

    @cached_property
    def prior_variance(self) -> Floats:
        variance: Floats = self.mode.prior_variance[self._posterior.entity_group] + self.design.missing
        return variance

    @cached_property
    def appearances(self) -> Ints:
        observations = self.observations
        counts = observations.count * observations.decides
        of_sides = None if (counts == 1).all() else observations.per_side(counts)
        return np.bincount(observations.entity, of_sides, observations.entities).astype(np.int64)

    @cached_property
    def variance(self) -> Floats:
        variance: Floats = self._fitted.variance * self._widening
        return variance + self._misfit if terms.positions in self.design.effects else variance

    @cached_property
    def sides(self) -> Sides:
        return self.design.sides(self.mode)

    def impartial_sides(self) -> Sides:
        """Without each judge's own lean, which is no excuse; only the board's is."""
        own = self.mode.x.copy()
        if terms.sides in self.design.effects:
            effects, parameters = self.design.effects[terms.sides]
            own[parameters][: len(np.unique(effects.board))] = 0
        return self.sides._replace(logit=self.sides.logit - self.design.added_by(terms.sides, own))

    def response(self, contrast: Floats) -> Floats:
        """How far each strength would move, were `contrast` added to the gradient."""
        return self._fitted.response(contrast)

    def covariance_with(self, contrast: Floats) -> Floats:
        """Of each strength with a weighted sum of them, widened as the variances are."""
        widening = np.sqrt(ratios(self.variance, self._fitted.variance, otherwise=1))
        covariance: Floats = widening * self.response(widening * contrast)
        return covariance

    def fits(self) -> list[Fit]:
        posterior, observations, mode = self._posterior, self.observations, self.mode
        with one_thread():
            variance, anchored = self.variance, self._anchored_variance()
        if not np.isfinite(self.strength + variance).all():
            raise ArithmeticError("the fit gave a number that is not finite")
        board = observations.entity_board
        unsettled = sums(board, 1.0 - mode.converged[posterior.entity_group], observations.boards)
        component = self.design.component - observations.entity_starts[board]
        columns = self.strength, variance, self.prior_variance, component, posterior.component_size
        boards = observations.by_board()
        fits = list(map(Fit, *(map(each.__getitem__, boards) for each in (*columns, self.appearances))))
        for number in np.flatnonzero(unsettled).tolist():
            fits[number].converged = False
        if anchored is not None:
            for each, own in zip(fits, boards, strict=True):
                each.anchored_variance = anchored[own]
        self._add_effects(fits)
        return fits

    @property
    def _widening(self) -> Floats:
        observations, widening = self.observations, np.ones(self.observations.entities)
        for labels in (observations.judge, observations.task):
            if labels is not None:
                widening += clusters.design_effect(self._posterior, observations, labels, self.sides)
        return widening

    @property
    def _misfit(self) -> Floats:
        """Errors of the likelihood do not average out: they move each entity, and stretch the scale."""
        posterior, observations, design = self._posterior, self.observations, self.design
        self.mode.gradient(posterior)
        displayed = np.zeros(len(posterior.entity), bool)
        displayed[design.competitor] = design.effects[terms.positions][0].level > 0
        unit = pick_noise(observations, design.weight)[observations.entity_board]
        weight = design.weight * (terms.is_displayed(observations) & observations.decides)
        return np.maximum(
            clusters.misfit(posterior, displayed, unit, self.strength),
            cascade.stopping_variance(design, weight, self.strength, unit),
        )

    def _anchored_variance(self) -> Floats | None:
        if self.observations.anchors is None:
            return None
        component, anchors = self._posterior.component, self.observations.anchors.astype(float)
        count = sums(component, anchors, 0)[component]
        contrast = ratios(anchors, count)
        covariance = self.covariance_with(contrast)
        relative = self.variance - 2 * covariance + sums(component, contrast * covariance, 0)[component]
        # Sampled variances are too rough for the subtraction to be trusted below this.
        relative = np.maximum(relative, self.mode.variance / 2) * (contrast < 1)
        return np.where(count > 0, relative, self.variance)

    def _add_effects(self, fits: list[Fit]) -> None:
        observations, x, effects = self.observations, self.mode.x, self.design.effects
        if terms.positions in effects:
            board, values = effects[terms.positions][0].board, x[effects[terms.positions][1]]
            boards, starts, sizes = np.unique(board, return_index=True, return_counts=True)
            values = values - values[starts].repeat(sizes)
            for number, start, end in zip(
                boards.tolist(), starts.tolist(), sizes.cumsum().tolist(), strict=True
            ):
                fits[number].position_effects = values[start:end]
        if controls := self.design.controls:
            worths = self.design.worths(x).tolist()
            for number in controls.boards.tolist():
                fits[number].controls = dict(zip(self._settings.control, worths[number], strict=True))
        if self._settings.side_bias:
            weight = self.design.weight * terms.has_sides(observations)
            leans = weight * self.design.added_by(terms.sides, x)[observations.starts]
            means = ratios(*(sums(observations.board, each, len(fits)) for each in (leans, weight)))
            for each, mean in zip(fits, means.tolist(), strict=True):
                each.side_bias = mean
