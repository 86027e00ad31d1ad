"""The log likelihood's gradient and information, as functions of the logits of competitors.

A competitor is an entity under one combination of effects, such as at one position. Chances are averaged
over the uncertainty of the strengths, so that a fit finds the posterior's mean and not its mode.
"""

import math
from collections.abc import Callable
from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamrank.arrays import Floats, Ints, Mask, constant, pieces, ratios, spans, sums, sums_by_key

# Gives that many rows of random signs.
Signs = Callable[[int], Floats]

# A logit is held within this, so that no sum overflows or vanishes.
_WIDEST = 300.0
# In variances.
_LONGEST_MOVE = 0.8


def attenuation(variance: Floats) -> Floats:
    """How far the variance of a gap flattens the chance of winning (MacKay 1992)."""
    return 1 / np.sqrt(1 + math.pi / 8 * variance)


class Blur(NamedTuple):
    """What its variance takes from a gap. Attenuation alone would overstate that for a wide one."""

    # As a share of a narrow gap; and in logits, of any.
    loss: Floats
    most: Floats

    @classmethod
    def of(cls, variance: Floats) -> "Blur":
        return cls(1 - attenuation(variance), _LONGEST_MOVE * variance + 1e-12)


def attenuated_logit(gap: Floats, blur: Blur) -> tuple[Floats, Floats]:
    """The logit of the chance of winning, averaged over the gap's uncertainty; and its slope in the gap."""
    loss, most = blur
    reached = np.tanh(loss * gap / most)
    return gap - most * reached, 1 - loss * (1 - reached**2)


def expectation(gap: Floats, blur: Blur, games: Floats) -> tuple[Floats, Floats, Floats]:
    """Of the first's wins: their mean, their variance were there no ties, and the mean's slope."""
    gap, slope = attenuated_logit(gap, blur)
    chance = 1 / (1 + np.exp(np.minimum(-gap, _WIDEST)))
    expected = games * chance
    spread = expected * (1 - chance)
    return expected, spread, spread * slope


def may_overshoot(gap: Floats, move: Floats) -> Mask:
    """Of long moves. Curvature is greatest between equals, so only one that narrows a wide gap can."""
    narrows: Mask = gap * np.sign(move) < -1
    return narrows


def pieces_of_pairs(count: int) -> list[slice]:
    """About eight arrays are in use at once while a pair is worked on."""
    return pieces(count, 8 * count)


def table(row_sizes: Ints, columns: Ints, width: int, values: Floats | None = None) -> csr_array:
    index = np.int32 if max(len(columns), width) < 2**31 else np.int64
    ends = np.zeros(len(row_sizes) + 1, index)
    row_sizes.cumsum(out=ends[1:])
    values = np.ones(len(columns)) if values is None else values
    return csr_array((values, columns.astype(index, copy=False), ends), shape=(len(row_sizes), width))


class Meetings(NamedTuple):
    """One item a duel."""

    first: Ints
    second: Ints
    # The first's share of the win.
    score: Floats
    weight: Floats


def keys_and_wins(meetings: Meetings, competitors: int) -> tuple[Ints, Floats]:
    """Of each: a number for its pair, and the wins of the lower-numbered competitor."""
    first, second, score, weight = meetings
    keys: Ints = np.empty(len(first), np.int64)
    wins: Floats = np.empty(len(first))
    for piece in pieces(len(keys)):
        one, other = first[piece], second[piece]
        keys[piece] = np.minimum(one, other) * competitors + np.maximum(one, other)
        wins[piece] = abs((one > other) - score[piece]) * weight[piece]
    return keys, wins


class Pairs:
    """Bradley and Terry (1952): the first wins with chance 1 / (1 + exp(second - first))."""

    def __init__(self, first: Ints, second: Ints, wins: Floats, total: Floats, competitors: int) -> None:
        """`first` is sorted."""
        # The precision of a normal prior on each pair's gap.
        self.spring: Floats | None = None
        # See `ControlledPairs`.
        self.is_worth: Mask = constant(False, competitors)
        self.first, self.second, self.wins, self.total, self._size = first, second, wins, total, competitors
        # The variance of each pair's wins, were there no ties.
        self.spread, self.residual = np.zeros((2, len(first)))
        self.links = table(np.bincount(first, minlength=competitors), second, competitors)
        self._forth, self._back = copy(self.links), self.links.T

    @staticmethod
    def merged(meetings: Meetings, competitors: int) -> "Pairs":
        keys, wins = keys_and_wins(meetings, competitors)
        keys, wins, weight = sums_by_key(keys, competitors**2, wins, meetings.weight)
        if not (met := weight > 0).all():
            keys, wins, weight = keys[met], wins[met], weight[met]
        low = keys // competitors
        return Pairs(low, keys - low * competitors, wins, weight, competitors)

    def __len__(self) -> int:
        return len(self.first)

    def only(self, kept: Mask, renumbered: Ints) -> "Pairs":
        pairs = np.flatnonzero(kept[self.first])
        sides = renumbered[self.first[pairs]], renumbered[self.second[pairs]]
        part = Pairs(*sides, self.wins[pairs], self.total[pairs], int(kept.sum()))
        part.spring = None if self.spring is None else self.spring[pairs]
        return part

    def move_to(self, logit: Floats, variance: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """The gradient, and the information's diagonal. `precision` is 1 / dispersion, by competitor."""
        self._expect(logit, variance, precision)
        pull, information = self.residual, self.links.data
        if self.spring is not None:
            pull = pull - self.spring * (logit.take(self.first) - logit.take(self.second))
            information += self.spring * precision.take(self.first)
        gradient = np.subtract(*self._both_ways(pull, ones := np.ones(self._size)))
        self._diagonal: Floats = np.add(*self._both_ways(information, ones))
        return gradient * precision, self._diagonal

    def _expect(self, logit: Floats, variance: Floats, precision: Floats) -> None:
        """Sets each pair's residual and spread, and its information in `links`."""
        for piece in pieces_of_pairs(len(self)):
            first, second = self.first[piece], self.second[piece]
            expected, self.spread[piece], curvature = expectation(
                logit.take(first) - logit.take(second),
                Blur.of(variance.take(first) + variance.take(second)),
                self.total[piece],
            )
            np.subtract(self.wins[piece], expected, out=self.residual[piece])
            np.multiply(curvature, precision.take(first), out=self.links.data[piece])

    def times(self, columns: Floats) -> Floats:
        product: Floats = self._diagonal[:, None] * columns
        for each in self._both_ways(self.links.data, columns):
            product -= each
        return product

    def _both_ways(self, values: Floats, columns: Floats) -> tuple[Floats, Floats]:
        """The matrix with those values for the pairs, times the columns; and its transpose likewise."""
        self._forth.data = self._back.data = values
        return self._forth @ columns, self._back @ columns

    def noise(self, signs: Signs) -> Floats:
        """Columns whose covariance is the information."""
        return self._noise_of(self.links.data, signs)

    def _noise_of(self, information: Floats, signs: Signs) -> Floats:
        """A pair's sign is the product of one for each of its sides. Such products are uncorrelated."""
        roots = csr_array((np.sqrt(information), self.links.indices, self.links.indptr), self.links.shape)
        one, other = signs(self._size), signs(self._size)
        noise: Floats = one * (roots @ other) - other * (roots.T @ one)
        return noise

    def record(self, logit: Floats) -> tuple[Floats, Floats]:
        """Two counts for each competitor, whose ratio suggests its strength: its wins and its losses."""
        ones = np.ones(self._size)
        won, conceded = self._both_ways(self.wins, ones)
        lost, taken = self._both_ways(self.total - self.wins, ones)
        return won + taken, lost + conceded

    def moves(self, logit: Floats, step: Floats) -> tuple[Ints, Floats]:
        """A competitor of each contest in which a step may overshoot, and how far it changes the gap."""
        found = [(self.first[:0], step[:0])]
        for piece in pieces(len(self)) if min(np.ptp(logit), np.ptp(step)) > 1 else ():
            first, second = self.first[piece], self.second[piece]
            move = step.take(first) - step.take(second)
            long = np.flatnonzero(abs(move) > 1)
            first, second, move = first.take(long), second.take(long), move.take(long)
            narrows = may_overshoot(logit.take(first) - logit.take(second), move)
            found.append((first[narrows], abs(move[narrows])))
        competitors, moves = map(np.concatenate, zip(*found, strict=True))
        return competitors, moves


def appeal_of(logit: Floats) -> Floats:
    appeal: Floats = np.exp(logit.clip(-_WIDEST, _WIDEST))
    return appeal


class Choices:
    """Luce (1959): a competitor is picked with a chance in proportion to exp(logit)."""

    def __init__(self, picked: Ints, weight: Floats, lists: csr_array) -> None:
        """`lists` has a row for each pick, with 1 for the competitor picked and for each that it beat."""
        self.picked, self.weight, self.lists, self._back = picked, weight, lists, lists.T
        self._size = lists.shape[1]
        self._found = sums(picked, weight, self._size)[:, None]
        self.shown = self._back @ weight[:, None]

    def __len__(self) -> int:
        return len(self.picked)

    def only(self, kept: Mask, renumbered: Ints) -> "Choices":
        picks, ends = np.flatnonzero(kept[self.picked]), self.lists.indptr
        sizes = np.diff(ends)[picks]
        lists = table(sizes, renumbered[self.lists.indices[spans(ends[picks], sizes)]], int(kept.sum()))
        return Choices(renumbered[self.picked[picks]], self.weight[picks], lists)

    def move_to(self, logit: Floats, variance: Floats, precision: Floats) -> tuple[Floats, Floats]:
        """As in `Pairs`. Uncertainty raises an outsider's expected chance, and lowers a favourite's."""
        appeal, weight = appeal_of(logit)[:, None], self.weight[:, None]
        variance, total = variance[:, None], self.lists @ appeal
        # Over a competitor's lists: its mean chance, and the mean variance of the others.
        chance = ratios(appeal * (self._back @ (weight / total)), self.shown).clip(1e-12, 1 - 1e-6)
        mean_variance = self.lists @ (appeal * variance) / total
        field = ratios(self._back @ (weight * mean_variance), self.shown)
        both = variance + ((field - chance * variance) / (1 - chance)).clip(0) + 1e-12
        odds = np.log(chance / (1 - chance))
        # As in a pair, of which each side makes its own share of the move.
        appeal *= np.exp((attenuated_logit(odds, Blur.of(both))[0] - odds) * variance / both)
        self._appeal, self._total = appeal, self.lists @ appeal
        scale = weight / self._total
        gradient = self._found - appeal * (self._back @ scale)
        # Uncertainty flattens the curvature too: in a pair it would be by twice the mean variance.
        scale *= attenuation(1.5 * mean_variance)
        self._expected = appeal * (self._back @ scale)
        self._scale = scale / self._total
        own = self._expected - appeal * (appeal * (self._back @ self._scale))
        return gradient[:, 0], own[:, 0].clip(0)

    def times(self, columns: Floats) -> Floats:
        shared = self.lists @ (self._appeal * columns)
        shared *= self._scale
        product: Floats = self._back @ shared
        product *= -self._appeal
        product += self._expected * columns
        return product

    def noise(self, signs: Signs) -> Floats:
        """As in `Pairs`, with a sign for each pick and one for each competitor."""
        of_competitor = signs(self._size) * np.sqrt(self._appeal)
        of_pick = signs(len(self)) * np.sqrt(self._scale * self._total)
        drawn = of_competitor * (self._back @ of_pick)
        of_pick *= (self.lists @ of_competitor) / self._total
        noise: Floats = drawn - self._appeal * (self._back @ of_pick)
        return noise

    def record(self, logit: Floats) -> tuple[Floats, Floats]:
        """As in `Pairs`: how often each was picked, and how often those logits would have it picked."""
        appeal = appeal_of(logit)[:, None]
        expected = appeal * (self._back @ (self.weight[:, None] / (self.lists @ appeal)))
        return self._found[:, 0], expected[:, 0]

    def moves(self, logit: Floats, step: Floats) -> tuple[Ints, Floats]:
        return np.arange(self._size), abs(step) * (self.shown[:, 0] > 0)
