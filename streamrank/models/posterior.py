"""The log posterior of any number of independent groups: its gradient and its Hessian."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from streamrank.arrays import Floats, Ints, Mask, grouped, ratios, sums
from streamrank.models.likelihood import Choices, Pairs, Signs, table

if TYPE_CHECKING:
    from streamrank.models.rungs import Rungs


class LinearMap:
    """A sparse matrix with its transpose and its squares at hand. Without a matrix, it is the identity."""

    def __init__(self, matrix: csr_array | None = None) -> None:
        self.matrix, self._back = matrix, None if matrix is None else matrix.T

    def __call__(self, columns: Floats) -> Floats:
        return columns if self.matrix is None else self.matrix @ columns

    def back(self, columns: Floats) -> Floats:
        return columns if self._back is None else self._back @ columns

    def diagonal(self, weights: Floats) -> Floats:
        """Of the transpose, times the weights, times the matrix."""
        return weights if self._back is None else self._squares @ weights

    def only(self, rows: Mask, columns: Mask) -> "LinearMap":
        return self if self.matrix is None else LinearMap(self.matrix[rows][:, columns])

    @cached_property
    def _squares(self) -> csr_array:
        assert self._back is not None
        return type(self._back)((self._back.data**2, self._back.indices, self._back.indptr), self._back.shape)


@dataclass
class Posterior:
    """The parameters are the entities' strengths, then the effects. Each group has its own prior width."""

    # One item a parameter. An effect has a normal prior of its own; an entity has precision 0 here.
    group: Ints
    mean: Floats
    precision: Floats
    # Effects of which only the differences within a group show in the votes. They are of one precision.
    is_relative: Mask
    # One item an entity, numbered from 0 like the groups.
    component: Ints
    # From the parameters to what is normal about 0, with the group's width, for each entity.
    innovation: LinearMap
    # From the parameters to each competitor's logit; and the entity of each competitor.
    design: LinearMap
    entity: Ints
    pairs: Pairs | None
    choices: Choices | None
    # One item a group: the prior's variance before any vote; and the sum of y (1 - y) over its
    # comparisons, where y is the share of the win.
    expected_variance: Floats
    tied: Floats
    rungs: "Rungs | None" = None

    def __post_init__(self) -> None:
        self.groups, self.entities = len(self.tied), len(self.component)
        self.entity_group, self.competitor_group = self.group[: self.entities], self.group[self.entity]
        self.parts = [part for part in (self.pairs, self.choices) if part]
        self.component_size = np.bincount(self.component)[self.component]

    def only(self, groups: Mask) -> "Posterior":
        kept, competing = groups[self.group], groups[self.competitor_group]
        entities, renumbered = kept[: self.entities], competing.cumsum() - 1
        return replace(
            self,
            group=(groups.cumsum() - 1)[self.group[kept]],
            mean=self.mean[kept],
            precision=self.precision[kept],
            is_relative=self.is_relative[kept],
            component=grouped(self.component[entities], self.entities)[1],
            innovation=self.innovation.only(entities, kept),
            design=self.design.only(competing, kept),
            entity=(kept.cumsum() - 1)[self.entity[competing]],
            pairs=self.pairs and self.pairs.only(competing, renumbered),
            choices=self.choices and self.choices.only(competing, renumbered),
            expected_variance=self.expected_variance[groups],
            tied=self.tied[groups],
            rungs=self.rungs and self.rungs.only(entities),
        )

    def move_to(self, x: Floats, variance: Floats, prior_variance: Floats, dispersion: Floats) -> Floats:
        """The gradient at `x`. The other methods then use the Hessian there.

        `variance` is each entity's, given the others. The last two have one item a group.
        """
        logit, precision = self.design(x), 1 / dispersion[self.competitor_group]
        gradient, information = np.zeros((2, len(logit)))
        for part in self.parts:
            pull, firmness = part.move_to(logit, variance[self.entity], precision)
            gradient += pull
            information += firmness
        # The likelihood's, for each competitor.
        self.logit, self.score, self.information = logit, gradient, information
        self._tightness = 1 / prior_variance[self.entity_group]
        self.prior_diagonal = self.innovation.diagonal(self._tightness) + self.precision
        self.diagonal = self.design.diagonal(information) + self.prior_diagonal
        prior = self.innovation.back(self._tightness * self.innovation(x)) + self.precision * (x - self.mean)
        return self.design.back(gradient) - prior

    def times(self, columns: Floats) -> Floats:
        """The negated Hessian times each column. The columns may be a sparse matrix."""
        product = self.innovation.back(self._tightness[:, None] * self.innovation(columns))
        if len(self.group) > self.entities:
            product += self.precision[:, None] * columns
        moves = self.design(columns)
        for part in self.parts:
            product += self.design.back(part.times(moves))
        return product

    def levelled(self, x: Floats) -> Floats:
        """With each component, and each group's relative effects, shifted to where the prior wants them.

        No vote feels such a shift, so conjugate gradients would be slow to find it.
        """
        levelled = x - self._relative_means(x - self.mean)
        if not self.rungs:
            levelled[: self.entities] -= self._component_means(self.innovation(x))
        return levelled

    def without_shifts(self, pull: Floats) -> Floats:
        """Less the part that the prior would answer with such shifts alone."""
        rest = pull - self._relative_means(pull)
        return (
            rest if self.rungs else rest - self.innovation.back(self._component_means(pull[: self.entities]))
        )

    def preconditioner(self) -> Callable[[Floats], Floats]:
        """Something cheap and near the inverse of `times`."""
        inverse, entities = 1 / self.diagonal[:, None], slice(self.entities)
        if not (self.rungs and self.pairs):
            return lambda columns: inverse * columns
        along = self.rungs.solver(self.pairs, self.entity, self.diagonal[entities])

        def nearly_inverse(columns: Floats) -> Floats:
            solved = inverse * columns
            solved[entities] += along(columns[entities])
            return solved

        return nearly_inverse

    def noise(self, signs: Signs) -> Floats:
        """Columns whose covariance is the negated Hessian."""
        noise = self.innovation.back(np.sqrt(self._tightness)[:, None] * signs(self.entities))
        noise += np.sqrt(self.precision)[:, None] * signs(len(self.group))
        for part in self.parts:
            noise += self.design.back(part.noise(signs))
        return noise

    def totals(self, columns: Floats) -> Floats:
        """Of each group's parameters."""
        if columns.shape[1] == 1:
            return sums(self.group, columns[:, 0], self.groups)[:, None]
        totals: Floats = self._membership.T @ columns
        return totals

    def centred(self, strengths: Floats) -> Floats:
        """Each column less its mean over the entity's component."""
        columns = strengths.reshape(len(strengths), -1).T
        means = list(map(self._component_means, columns))
        centred: Floats = strengths - np.column_stack(means).reshape(strengths.shape)
        return centred

    def group_means(self, of_entities: Floats) -> Floats:
        counts = np.bincount(self.entity_group, minlength=self.groups).astype(float)
        return ratios(sums(self.entity_group, of_entities, self.groups), counts)

    def _relative_means(self, values: Floats) -> Floats | float:
        if not len(relative := np.flatnonzero(self.is_relative)):
            return 0.0
        group, means = self.group[relative], np.zeros(len(values))
        means[relative] = sums(group, values[relative], 0)[group] / np.bincount(group)[group]
        return means

    def _component_means(self, of_entities: Floats) -> Floats:
        return sums(self.component, of_entities, 0)[self.component] / self.component_size

    @cached_property
    def pair_group(self) -> Ints:
        return self.competitor_group.take(self.pairs.first) if self.pairs else np.zeros(0, np.int64)

    @cached_property
    def work(self) -> Floats:
        """For each group, the steps that one product with its Hessian takes."""
        group, groups = self.competitor_group, self.groups
        work = np.bincount(group, minlength=groups) + 2.0 * np.bincount(self.pair_group, minlength=groups)
        if self.choices:
            work += 2 * sums(group[self.choices.picked], np.diff(self.choices.lists.indptr), groups)
        return work

    @cached_property
    def _membership(self) -> csr_array:
        return table(np.ones(len(self.group), int), self.group, self.groups)
