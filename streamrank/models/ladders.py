"""Boards on which opponents are of like strength: ladders, leagues, matchmaking, a chain of versions.

A prior centred on zero assumes that opponents were drawn without regard to strength, and otherwise flattens
the whole scale. Where the meetings show bands or clusters, a second fit centres each entity's prior on the
mean of its opponents. It counts as far as it differs from the first by more than its own uncertainty.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

from streamrank.arrays import Floats, Ints, Mask, ramp, ratios, sums
from streamrank.models.design import Design
from streamrank.models.laplace import Approximation, Laplace
from streamrank.models.opponents import meetings, opponents_in, relative_to_opponents, selectivity
from streamrank.models.posterior import Posterior

_SMOOTHING_STEPS = 12
# Each is the range over which the second fit goes from not counting at all to counting in full.
_LIKENESS, _VOTES, _UNASKED_SHARE, _EXCESS = (0.05, 0.35), (15.0, 30.0), (0.1, 0.3), (0.5, 1.5)
# The same for the share of entities with two opponents, and for the votes on each pair.
_IN_FILE, _REPEATS = (0.6, 0.85), (2.0, 6.0)
# In logits: over this range of the position effects' deviation, picks cease to count as meetings.
_POSITION_SPREAD = (0.2, 0.35)
# The range of the log odds that a chain wanders. Scatter says little against a trend beneath it.
_WANDERING = (-1.0, 3.0)
# No prior holds a ladder's scale, and a slight bias in each gap adds up along it. That is about this share
# of the scale for each unit of an entity's variance, and this share of what feedback could add.
_SCALE_ERROR, _FEEDBACK_ERROR = 0.4, 0.25
# Of the most that feedback could add, the share that it typically does.
_FEEDBACK = 0.87
# Records that are this even, at these games a player, are as likely with feedback as without. The line is
# known to within the last figure.
_GAMES, _EVENNESS, _EVENNESS_ERROR = (15.0, 60.0), (-0.15, 0.12), 0.06
# Ranges again, for feedback to be believed: of the standard errors by which records are more even than that;
# of the gaps' spread, over what feedback alone would give; of distinct pairs for each player; and of noise.
_BELIEVED, _GAPS, _OPPONENTS, _NOISY = (-0.8, 1.4), (0.65, 1.05), (1.0, 3.0), (0.3, 0.5)


def allowing_for_ladders(first: Laplace, design: Design) -> Approximation:
    suspicion = _suspicion(first, design.asked)
    return _Blend(first, design, suspicion) if suspicion.any() else first


class _Blend:
    def __init__(self, first: Laplace, design: Design, suspicion: Floats) -> None:
        whole, groups = first.posterior, suspicion > 0
        self._first, self._entities = first, groups[whole.entity_group]
        met = meetings(paired := design.in_pairs(groups))
        self._second = second = relative_to_opponents(paired, met, first.mode.only(whole, groups))
        posterior, links = second.posterior, _links(paired, met)
        # Both tests below read the residuals at the second mode.
        second.mode.gradient(posterior)
        stretch, stretch_error = (each[posterior.entity_group] for each in _feedback(second, links))
        strength = second.strength * (1 - stretch)
        difference = strength - first.strength[self._entities]
        # A few entities of which next to nothing is known must not drown the rest.
        typical = 1 / posterior.group_means(1 / second.variance)[posterior.entity_group]
        heed = 1 / (1 + second.variance / (10 * typical))
        excess = posterior.group_means(heed * difference**2) / posterior.group_means(heed * second.variance)
        excess += _wandering(second, met)
        # Along a single chain, chance alone drifts far, so more is asked of it than of a league.
        self._share = suspicion.copy()
        self._share[groups] *= ramp(excess / (0.5 + 1.3 / links.clip(1) ** 2), _EXCESS)
        self._weight = weight = self._share[whole.entity_group[self._entities]]
        self.strength = first.strength.copy()
        self.strength[self._entities] += weight * difference
        self.mode = first.mode.only(whole, np.ones(len(groups), bool))
        self.mode.move(whole, groups, second.mode, self._share)
        self.mode.prior_variance = first.mode.prior_variance
        bias = _SCALE_ERROR * posterior.group_means(second.mode.variance)[posterior.entity_group]
        scale = (bias * strength) ** 2 + (stretch_error * second.strength) ** 2
        self._unsure = weight * ((1 - weight) * difference**2 + scale)

    @cached_property
    def variance(self) -> Floats:
        variance = self._mixed(self._first.variance_of(self._share < 1), self._second.variance)
        variance[self._entities] += self._unsure
        return variance

    def response(self, contrast: Floats) -> Floats:
        response = self._mixed(
            self._first.response(contrast), self._second.response(contrast[self._entities])
        )
        # Doubt about the scale moves all of a component's entities together.
        posterior = self._second.posterior
        along = np.copysign(np.sqrt(self._unsure), self._second.strength)
        response[self._entities] += (
            along * sums(posterior.component, along * contrast[self._entities], 0)[posterior.component]
        )
        return response

    def _mixed(self, first: Floats, second: Floats) -> Floats:
        mixed = first.copy()
        mixed[self._entities] += self._weight * (second - first[self._entities])
        return mixed


def _suspicion(first: Laplace, asked: Floats) -> Floats:
    """For each group, from 0 to 1: whether its meetings could hide a spread that the first fit flattened.

    `asked` is the weight of those that answer a request, and so are no evidence.
    """
    posterior = first.posterior
    group, groups, component = posterior.entity_group, posterior.groups, posterior.component
    total = sums(posterior.pair_group, posterior.pairs.total, groups) if posterior.pairs else np.zeros(groups)
    if picks := _one_rival_each(first):
        total += sums(group.take(picks[1][0]), picks[0], groups)
    suspicion = ramp(total, _VOTES) * ramp(1 - ratios(asked, total), _UNASKED_SHARE)
    if not suspicion.any():
        return suspicion
    met = meetings(posterior) if posterior.pairs else csr_array((posterior.entities,) * 2)
    if picks:
        met = met + csr_array(picks, met.shape)
    if (selective := selectivity(posterior, met)).min() < 1:
        met = csr_array(diags_array(selective) @ met @ diags_array(selective)).sorted_indices()
    back, ones = met.T, np.ones(posterior.entities)
    games = met @ ones + back @ ones
    # Power iteration, toward the pattern of strengths in which opponents are most alike.
    pattern = (
        first.strength
        - ratios(sums(component, games * first.strength, 0), sums(component, games, 0))[component]
    )
    for _ in range(_SMOOTHING_STEPS):
        before, opposed = pattern, met @ pattern + back @ pattern
        pattern = pattern / 3 + 2 / 3 * ratios(opposed, games)
    likeness = ratios(
        sums(group, before * opposed, groups), sums(group, games * before**2, groups) + 1e-20 * total
    )
    chance = _chance_likeness(posterior, met, sums(group, games, groups) / 2)
    return suspicion * ramp((likeness - chance) / (1 - chance), _LIKENESS)


def _one_rival_each(fit: Laplace) -> tuple[Floats, tuple[Ints, Ints]] | None:
    """Picks as meetings, which is enough to show bands. A list of half its component leaves room for none.

    Where position matters, as in search results, a slight error in its effect would add up along a band.
    """
    posterior, x = fit.posterior, fit.mode.x
    if not (choices := posterior.choices):
        return None
    picked, bounds = posterior.entity.take(choices.picked), choices.lists.indptr
    if not (has_room := 2 * np.diff(bounds) < posterior.component_size.take(picked)).any():
        return None
    effect, shown = posterior.design(x) - x.take(posterior.entity), choices.shown[:, 0]
    count, total, squares = (
        sums(posterior.competitor_group, shown * effect**power, posterior.groups) for power in range(3)
    )
    heed = 1 - ramp(np.sqrt(abs(ratios(squares, count) - ratios(total, count) ** 2)), _POSITION_SPREAD)
    weight = choices.weight * heed.take(posterior.entity_group.take(picked))
    if not len(some := np.flatnonzero(has_room & (weight > 0))):
        return None
    picked = picked.take(some)
    rival = posterior.entity.take(choices.lists.indices.take(bounds.take(some) + 1))
    return weight.take(some), (np.minimum(picked, rival), np.maximum(picked, rival))


def _chance_likeness(posterior: Posterior, met: csr_array, total: Floats) -> Floats:
    """How alike opponents drawn at random would be in some pattern (Alon and Boppana).

    A chain is at that bound however it arose, but chance gives no single file, and repeats no sparse pair.
    """
    links = _links(posterior, met)
    degree = (2 * links).clip(2)
    in_file = _single_file(posterior, met)[1]
    repeated = ramp(ratios(total, links * np.bincount(posterior.entity_group)), _REPEATS)
    most = np.interp(np.maximum(in_file, repeated), (0, 1), (0.99, 0.7))
    chance: Floats = (2 * np.sqrt(degree - 1) / degree).clip(0.35, most)
    return chance


def _feedback(fit: Laplace, links: Floats) -> tuple[Floats, Floats]:
    """For each group, the share of the scale that a matchmaker's answering each result adds; and its error.

    A lucky player is given stronger opponents, which stretches the scale by one unit of score a player
    (Nickell 1981). It shows in records that lie nearer to even than chance allows. In a short log that sign
    is weak, so these are the mean and the deviation of a mixture of both cases.
    """
    posterior, pairs, groups = fit.posterior, fit.posterior.pairs, fit.posterior.groups
    assert pairs is not None
    score, information = (
        sums(posterior.entity, each * ~pairs.is_worth, posterior.entities)
        for each in (posterior.score, posterior.information)
    )
    noise = ratios(*(sums(posterior.pair_group, each, groups) for each in (pairs.residual**2, pairs.spread)))
    surprise = ratios(
        (posterior.innovation(fit.mode.x) * information + score) ** 2, information, otherwise=np.inf
    )
    # The ends of a ladder surprise greatly, so each is cut off at 4. Chance alone then gives a mean of 0.92.
    evenness = 1 - posterior.group_means(surprise.clip(max=4)) / 0.92
    players = np.bincount(posterior.entity_group)
    games = 2 * sums(posterior.pair_group, pairs.total, groups) / players
    errors = (evenness - np.interp(games, _GAMES, _EVENNESS)) / np.sqrt(1 / players + _EVENNESS_ERROR**2)
    gaps = fit.strength[posterior.entity[pairs.first]] - fit.strength[posterior.entity[pairs.second]]
    spread = sums(posterior.pair_group, pairs.links.data * gaps**2, groups) / players
    chance = ramp(errors, _BELIEVED) * ramp(spread, _GAPS) * ramp(links, _OPPONENTS)
    # Figures without any noise, such as rounded win rates, are even for another reason.
    chance *= ramp(noise / fit.mode.dispersion, _NOISY)
    stretch = _FEEDBACK / spread.clip(1)
    return chance * stretch, stretch * np.sqrt(chance * (1 - chance + _FEEDBACK_ERROR**2))


def _wandering(fit: Laplace, met: csr_array) -> Floats:
    """For each group, the log odds that strengths wander along a chain, and do not scatter about one mean.

    An entity that stands out from a common mean leads both of its opponents, or trails both. If each
    version builds on the last, its two gaps are unrelated.
    """
    posterior, pairs = fit.posterior, fit.posterior.pairs
    assert pairs is not None
    in_file, is_chain = _single_file(posterior, met)
    if not is_chain.any():
        return is_chain
    residual, spread = (meetings(posterior, each).tocoo() for each in (pairs.residual, pairs.spread))
    (first, second), size = spread.coords, posterior.entities
    # Each gap as its own games show it, in units of their noise.
    gap = ratios(
        (fit.strength[first] - fit.strength[second]) * spread.data + residual.data, np.sqrt(spread.data)
    )
    ends, leads = np.append(first, second), np.append(gap, -gap)
    both, squares = sums(ends, leads, size) ** 2, sums(ends, leads**2, size)
    count, both, squares = (
        sums(posterior.entity_group, in_file * each, posterior.groups) for each in (1.0, both, squares)
    )
    # The correlation that an entity's two leads would have about a common mean.
    expected = (1 - ratios(2 * count * fit.mode.dispersion, squares, otherwise=1)).clip(0) / 2
    odds: Floats = count * expected * (expected / 2 - ratios(both - squares, squares))
    return np.clip(odds, *_WANDERING) * is_chain


def _single_file(posterior: Posterior, met: csr_array) -> tuple[Mask, Floats]:
    """Whether each entity has just two opponents; and for each group, from 0 to 1, whether most have."""
    in_file = opponents_in(met) == 2
    return in_file, ramp(posterior.group_means(1.0 * in_file), _IN_FILE)


def _links(posterior: Posterior, met: csr_array) -> Floats:
    """For each group, the distinct pairs for each entity."""
    return posterior.group_means(np.diff(met.indptr).astype(float))
