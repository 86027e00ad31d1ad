"""Observations, terms and covariates made into one posterior."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from streamrank.arrays import Floats, Ints, Mask, grouped, maxima, ratios, starts_of, sums
from streamrank.messages.settings import Settings
from streamrank.models import contests
from streamrank.models.components import components, links
from streamrank.models.controls import ControlledPairs
from streamrank.models.likelihood import Blur, Choices, Meetings, Pairs, expectation, pieces_of_pairs, table
from streamrank.models.newton import Mode
from streamrank.models.observations import COMPARISON, Observations
from streamrank.models.posterior import LinearMap, Posterior
from streamrank.models.terms import TERMS, Controls, Covariate, Effects, Term, controls

# Of a strength before any vote.
START_VARIANCE = 2.0


class Sides(NamedTuple):
    """A fit as each side of each observation sees it."""

    logit: Floats
    # What the side adds to the gradient of its entity's strength, and to the information on it.
    score: Floats
    information: Floats
    # One item an entity: the information on it, the prior's included.
    precision: Floats


class Design:
    """`weight` has one item an observation. `linked` is as `component`, by what else is known."""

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
        self._picks = contests.picks(observations, 3)
        self.controls = controls(observations)
        self._entity = entity
        pairs, entity, is_shared = self._pairs(self._meetings())
        choices = self._choices(self.competitor, len(entity))
        # For each entity, the lowest-numbered one that it is linked to.
        self.component = components(linked, links(observations, weight, pairs, entity))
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
        others: list[Effects | Controls] = [*effects.values(), *filter(None, [self.controls]), *slopes]
        self._worths = slice(size, size := size + (len(self.controls.board) if self.controls else 0))
        design = innovation = None
        if others:
            competitors = len(entity) - (worths := size - self._worths.start)
            own = table(np.ones(competitors, int), entity[:competitors], observations.entities)
            design = hstack([own, *columns], format="csr")
            is_shared[:competitors] |= np.diff(design.indptr) > 1
            if worths:
                design = block_diag([design, eye_array(worths)], format="csr")
            innovation = eye_array(observations.entities, size, format="csr")
            innovation = hstack([innovation, *(-each.columns for each in slopes)], format="csr")
            design.resize(len(entity), innovation.shape[1])
        group = _groups(observations, component, entity[is_shared], innovation, others)
        expected = np.full(group.max() + 1, START_VARIANCE)
        for covariate in covariates:
            expected[group[: observations.entities][covariate.known]] = covariate.unexplained[covariate.known]
        nothing = np.zeros(observations.entities)
        self.posterior = Posterior(
            group,
            np.concatenate([nothing, *(each.mean for each in others)]),
            np.concatenate([nothing, *(each.deviation**-2.0 for each in others)]),
            np.concatenate([nothing > 0, *(np.full(len(each.board), each.is_relative) for each in others)]),
            component,
            LinearMap(innovation),
            LinearMap(design),
            entity,
            pairs,
            choices,
            expected,
            self._ties(group),
        )
        # The weight of each group's pairs and picks that answer a request.
        self.asked: Floats = np.zeros(len(expected))
        if observations.answers_request.any():
            for each in (self._duels, self._picks):
                asked = np.flatnonzero(observations.answers_request.take(each.observation))
                self.asked += self._of_groups(group, each.observation[asked], each.weight[asked])

    def in_pairs(self, groups: Mask) -> Posterior:
        """Of those groups, with each pick broken into a win over each of its rivals."""
        posterior, picks = self.posterior, self._picks
        wanted = groups[posterior.entity_group.take(self.observations.entity.take(picks.picked))]
        if wanted.any():
            broken = self._meetings_of(contests.broken(picks, wanted))
            both = Meetings._make(map(np.append, self._meetings(), broken))
            posterior = replace(posterior, pairs=self._pairs(both)[0])
        return replace(posterior, choices=None).only(groups)

    def sides(self, mode: Mode) -> Sides:
        posterior, entity = self.posterior, self.observations.entity
        of_competitor, variance = posterior.design(mode.x), mode.variance.take(posterior.entity)
        logit, tightness = (
            of_competitor.take(self.competitor),
            1 / mode.dispersion[posterior.competitor_group],
        )
        score, information = np.zeros((2, len(entity)))
        if choices := self._choices(np.arange(len(entity)), len(entity)):
            score[:], information[:] = choices.move_to(
                logit, mode.variance.take(entity), np.ones(len(entity))
            )
        first, second, share, weight = self._meetings()
        gap = of_competitor.take(first) - of_competitor.take(second)
        if (features := self.observations.features) is not None:
            added = (features * self.worths(mode.x).take(self.observations.board, axis=0)).sum(1)
            logit[self.observations.starts] += added
            gap += self._of_duels(added)
        pull, firmness = np.empty((2, len(first)))
        for piece in pieces_of_pairs(len(first)):
            blur = Blur.of(variance.take(first[piece]) + variance.take(second[piece]))
            expected, _, curvature = expectation(gap[piece], blur, weight[piece])
            scale = tightness.take(first[piece])
            pull[piece], firmness[piece] = (
                scale * (share[piece] * weight[piece] - expected),
                scale * curvature,
            )
        if self.observations.only_comparisons:
            score[::2], score[1::2], information[::2], information[1::2] = pull, -pull, firmness, firmness
        else:
            for side, own in ((self._duels.first, pull), (self._duels.second, -pull)):
                np.add.at(score, side, own)
                np.add.at(information, side, firmness)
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

    def worths(self, x: Floats) -> Floats:
        """For each board, what one unit of each controlled feature is worth at those parameters."""
        features = self.observations.features
        worths = np.zeros((self.observations.boards, 0 if features is None else features.shape[1]))
        if self.controls:
            worths[self.controls.boards] = x[self._worths].reshape(-1, worths.shape[1])
        return worths

    @cached_property
    def _duels(self) -> contests.Duels:
        return contests.duels(self.observations, with_picks=False)

    def _of_duels(self, of_observations: NDArray[Any]) -> NDArray[Any]:
        whole = self.observations.only_comparisons
        return of_observations if whole else of_observations.take(self._duels.observation, axis=0)

    def _meetings(self) -> Meetings:
        competitor = self.competitor
        if self.observations.only_comparisons:
            return Meetings(competitor[::2], competitor[1::2], self.observations.outcome[::2], self.weight)
        return self._meetings_of(self._duels)

    def _meetings_of(self, duels: contests.Duels) -> Meetings:
        competitor, (observation, first, second, share, part) = self.competitor, duels
        return Meetings(
            competitor.take(first), competitor.take(second), share, part * self.weight[observation]
        )

    def _pairs(self, meetings: Meetings) -> tuple[Pairs | None, Ints, Mask]:
        """With an entity for each logit, and whether the logit shares a feature with others of its board.

        `meetings` begin with those of `_meetings`, and any others have no features.
        """
        observations, entity, is_shared = self.observations, self._entity, np.zeros(len(self._entity), bool)
        if not self.controls or observations.features is None:
            return Pairs.merged(meetings, len(entity)) if len(meetings.first) else None, entity, is_shared
        given, differences = (
            np.flatnonzero(self._of_duels(self.controls.is_given)),
            self._of_duels(observations.features),
        )
        if others := len(meetings.first) - len(differences):
            differences = np.pad(differences, ((0, others), (0, 0)))
        is_shared[meetings.first[given]] = is_shared[meetings.second[given]] = True
        place = np.where(is_shared, self.controls.boards.searchsorted(observations.entity_board[entity]), -1)
        pairs = ControlledPairs.of(meetings, differences, place)
        # A worth is of the same group as any entity that shares it.
        some = maxima(place[is_shared], entity[is_shared], len(self.controls.boards))
        entity = np.append(entity, some.repeat(observations.features.shape[1]))
        return pairs, entity, np.append(is_shared, pairs.is_worth[len(is_shared) :])

    def _choices(self, competitor: Ints, count: int) -> Choices | None:
        if not len((picks := self._picks).picked):
            return None
        picked, rivals = competitor[picks.picked], competitor.astype(np.int32).take(picks.rivals)
        lists = table(picks.rival_counts + 1, np.insert(rivals, starts_of(picks.rival_counts), picked), count)
        return Choices(picked, picks.weight * self.weight[picks.observation], lists)

    def _ties(self, group: Ints) -> Floats:
        observations = self.observations
        share = observations.outcome.take(observations.starts)
        shared = np.flatnonzero((share > 0) & (share < 1) & (observations.kind == COMPARISON))
        return self._of_groups(group, shared, share[shared] * (1 - share[shared]))

    def _of_groups(self, group: Ints, some: Ints, values: Floats) -> Floats:
        """Weighted sums over some of the observations."""
        entity = self.observations.entity.take(self.observations.starts.take(some))
        return sums(group.take(entity), values * self.weight.take(some), int(group.max()) + 1)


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
        keys = competitor * most
        keys += (
            (each.level - observations.per_side(before[observations.board])).clip(0)
            if before.any()
            else each.level
        )
        keys, competitor = grouped(keys, len(entity) * most)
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
    mean = np.broadcast_to(covariate.mean, observations.boards)[boards]
    return Effects(known, columns, boards, mean, np.full(len(boards), covariate.deviation))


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
    sharing: Ints,
    innovation: csr_array | None,
    others: list[Effects | Controls],
) -> Ints:
    """The components of a board that share its effects are one group. Each other one is its own."""
    if innovation is None:
        return component
    shares = np.zeros(len(component), bool)
    shares[component[sharing]] = True
    shares[component[np.diff(innovation.indptr) > 1]] = True
    labels = np.where(shares[component], observations.entity_board, observations.boards + component)
    return grouped(
        np.concatenate([labels, *(each.board for each in others)]), observations.boards + len(labels)
    )[1]
