"""Observations, terms and covariates made into one posterior."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components

from streamrank.arrays import Floats, Ints, grouped, ratios, starts_of, sums
from streamrank.messages.settings import Settings
from streamrank.models import contests
from streamrank.models.likelihood import Choices, Pairs, table
from streamrank.models.newton import Mode
from streamrank.models.observations import COMPARISON, PICK, Observations
from streamrank.models.posterior import LinearMap, Posterior
from streamrank.models.terms import TERMS, Covariate, Effects, Term

# Of a strength before any vote.
START_VARIANCE = 2.0
_LINKS_AT_ONCE = 1 << 18


class Sides(NamedTuple):
    """A fit as each side of each observation sees it."""

    logit: Floats
    # What the side adds to the gradient of its entity's strength, and to the information on it.
    score: Floats
    information: Floats
    # One item an entity: the information on it, the prior's included.
    precision: Floats


class Design:
    """`weight` has one item an observation. `linked` labels entities that are known to be comparable."""

    def __init__(
        self,
        observations: Observations,
        weight: Floats,
        settings: Settings,
        covariates: Sequence[Covariate],
        linked: Ints,
    ) -> None:
        self.observations, self.weight, size = observations, weight, observations.entities
        effects = {
            term: found for term in TERMS if (found := term(observations, settings)) and len(found.board)
        }
        self.competitor, entity, columns = _competitors(observations, list(effects.values()))
        self._duels = contests.duels(observations, with_picks=False)
        self._picks = contests.picks(observations, 3)
        pairs, choices = self._likelihood(self.competitor, len(entity))
        # For each entity, the lowest-numbered one that it is linked to.
        self.component = _components(linked, _links(observations, weight, pairs, entity))
        component = grouped(self.component, size)[1]
        slopes = [_slopes(observations, covariate, component) for covariate in covariates]
        # What no hint says of an entity is a parameter of its own, in its prior mean.
        self.missing = _missing(covariates, component)
        if len(unknown := np.flatnonzero(self.missing)):
            own = table((self.missing > 0).astype(int), np.arange(len(unknown)), len(unknown))
            deviation = np.sqrt(self.missing[unknown])
            slopes.append(Effects(unknown, own, observations.entity_board[unknown], 0 * deviation, deviation))

        # Where each term's parameters lie.
        self.effects: dict[Term, tuple[Effects, slice]] = {}
        for term, found in effects.items():
            self.effects[term], size = (found, slice(size, size + len(found.board))), size + len(found.board)
        others = [*effects.values(), *slopes]
        design = innovation = None
        if others:
            own = table(np.ones(len(entity), int), entity, observations.entities)
            design = hstack([own, *columns], format="csr")
            innovation = eye_array(observations.entities, size, format="csr")
            innovation = hstack([innovation, *(-each.columns for each in slopes)], format="csr")
            design.resize(len(entity), innovation.shape[1])
        group = _groups(observations, component, entity, design, innovation, others)
        expected = np.full(group.max() + 1, START_VARIANCE)
        for covariate in covariates:
            expected[group[: observations.entities][covariate.known]] = covariate.unexplained[covariate.known]
        nothing = np.zeros(observations.entities)
        self.posterior = Posterior(
            group,
            np.concatenate([nothing, *(each.mean for each in others)]),
            np.concatenate([nothing, *(each.deviation**-2.0 for each in others)]),
            component,
            LinearMap(innovation),
            LinearMap(design),
            entity,
            pairs,
            choices,
            expected,
            self._ties(group),
        )
        # The weight of each group's pairs that answer a request.
        asked = np.flatnonzero(observations.answers_request.take(self._duels.observation))
        self.asked = self._of_groups(group, asked, self._duels.weight[asked])

    def sides(self, mode: Mode) -> Sides:
        posterior, entity = self.posterior, self.observations.entity
        logit, dispersion = (
            posterior.design(mode.x).take(self.competitor),
            mode.dispersion[posterior.entity_group],
        )
        score, information = np.zeros((2, len(entity)))
        for part in [part for part in self._likelihood(np.arange(len(entity)), len(entity)) if part]:
            pull, firmness = part.move_to(logit, mode.variance.take(entity), 1 / dispersion.take(entity))
            score += pull
            information += firmness
        precision = (
            sums(entity, information, posterior.entities) + 1 / mode.prior_variance[posterior.entity_group]
        )
        return Sides(logit, score, information, precision)

    def added_by(self, term: Term, x: Floats) -> Floats:
        """What the term adds to each side's logit, at those parameters."""
        if term not in self.effects:
            return np.zeros(len(self.competitor))
        effects, parameters = self.effects[term]
        added: Floats = (effects.columns @ x[parameters])[effects.level]
        return added

    def _likelihood(self, competitor: Ints, count: int) -> tuple[Pairs | None, Choices | None]:
        duels, picks, pairs, choices = self._duels, self._picks, None, None
        if len(duels.first):
            weight = duels.weight * self.weight.take(duels.observation)
            pairs = Pairs.merged(
                competitor.take(duels.first), competitor.take(duels.second), duels.score, weight, count
            )
        if len(picks.picked):
            members = np.insert(picks.rivals, starts_of(picks.rival_counts), picks.picked)
            lists = table(picks.rival_counts + 1, competitor.take(members), count)
            choices = Choices(competitor[picks.picked], picks.weight * self.weight[picks.observation], lists)
        return pairs, choices

    def _ties(self, group: Ints) -> Floats:
        score = self._duels.score[: np.count_nonzero(self.observations.kind == COMPARISON)]
        shared = np.flatnonzero((score > 0) & (score < 1))
        return self._of_groups(group, shared, score[shared] * (1 - score[shared]))

    def _of_groups(self, group: Ints, duels: Ints, values: Floats) -> Floats:
        """Weighted sums over some of the duels."""
        entity = self.observations.entity.take(self._duels.first.take(duels))
        weighted = values * self.weight.take(self._duels.observation.take(duels))
        return sums(group.take(entity), weighted, int(group.max()) + 1)


def _competitors(observations: Observations, effects: list[Effects]) -> tuple[Ints, Ints, list[csr_array]]:
    """Each side's competitor; each competitor's entity; and its row of each term's columns."""
    competitor = observations.entity
    entity: Ints = np.arange(observations.entities)
    levels: list[Ints] = []
    for each in effects:
        # Levels are numbered within each board, which keeps the keys of many boards few.
        board = observations.entity_board.take(entity)
        counts = np.bincount(
            each.board[each.columns.indices[each.columns.indptr[1:-1]]], minlength=observations.boards
        )
        most, before = int(counts.max()) + 1, starts_of(counts)
        local = (each.level - observations.per_side(before[observations.board])).clip(0)
        keys, competitor = grouped(competitor * most + local, len(entity) * most)
        earlier, local = np.divmod(keys, most)
        entity = entity[earlier]
        levels = [*(level[earlier] for level in levels), (local + before[board[earlier]]) * (local > 0)]
    return competitor, entity, [each.columns[level] for each, level in zip(effects, levels, strict=True)]


def _slopes(observations: Observations, covariate: Covariate, component: Ints) -> Effects:
    """One parameter for each board that has the covariate, with a column over the entities."""
    known = np.flatnonzero(covariate.known)
    values, component = covariate.values[known], component[known]
    values = values - ratios(sums(component, values, 0), np.bincount(component).astype(float))[component]
    boards, board = grouped(observations.entity_board[known], observations.boards)
    columns = table(covariate.known.astype(int), board, len(boards), values)
    return Effects(
        known, columns, boards, *np.outer([covariate.mean, covariate.deviation], np.ones(len(boards)))
    )


def _missing(covariates: Sequence[Covariate], component: Ints) -> Floats:
    """A component that no hint touches has a prior of its own, which lacks nothing."""
    missing = np.zeros(len(component))
    if hints := [(each.known, each.missing) for each in covariates if each.missing is not None]:
        known, lacks = zip(*hints, strict=True)
        missing += np.isin(component, component[np.any(known, axis=0)]) * np.min(lacks, axis=0)
    return missing


def _groups(
    observations: Observations,
    component: Ints,
    entity: Ints,
    design: csr_array | None,
    innovation: csr_array | None,
    others: list[Effects],
) -> Ints:
    """The components of a board that share its effects are one group. Each other one is its own."""
    if design is None or innovation is None:
        return component
    shares = np.zeros(len(component), bool)
    shares[component[entity[np.diff(design.indptr) > 1]]] = True
    shares[component[np.diff(innovation.indptr) > 1]] = True
    labels = np.where(shares[component], observations.entity_board, observations.boards + component)
    return grouped(
        np.concatenate([labels, *(each.board for each in others)]), observations.boards + len(labels)
    )[1]


def _links(
    observations: Observations, weight: Floats, pairs: Pairs | None, entity: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Entities that met, or were displayed together. The first links join most, and spare the rest."""
    at_once = max(_LINKS_AT_ONCE, 4 * observations.entities)
    if pairs:
        for part in range(parts := len(pairs) // at_once + 1):
            yield entity.take(pairs.first[part::parts]), entity.take(pairs.second[part::parts])
    listed = (
        (observations.kind == PICK) & (weight > 0) & (observations.decides | ~observations.answers_request)
    )
    if listed.any():
        follows = observations.per_side(listed)
        follows[observations.starts] = False
        for start in range(1, len(follows), at_once):
            sides = np.flatnonzero(follows[start : start + at_once]) + start
            yield observations.entity.take(sides - 1), observations.entity.take(sides)


def _components(labels: Ints, links: Iterator[tuple[Ints, Ints]]) -> Ints:
    size = len(labels)
    for first, second in links:
        first, second = labels.take(first), labels.take(second)
        if len(apart := np.flatnonzero(first != second)):
            graph = coo_array((np.ones(len(apart), bool), (first[apart], second[apart])), shape=(size, size))
            labels = connected_components(graph, directed=False)[1].take(labels)
    _, lowest, places = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(lowest[places])
