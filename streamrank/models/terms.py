"""What counts in a vote beside the entities' strengths, and what is known of the strengths beforehand."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamrank.arrays import Floats, Ints, Mask, grouped, maxima, pieces, ratios, spans, starts_of, sums
from streamrank.messages.settings import Settings
from streamrank.models.likelihood import table
from streamrank.models.observations import COMPARISON, PICK, Observations

# Prior standard deviations, in logits. A feature's is for its typical difference.
_POSITION_SD, _BOARD_SIDE_SD, _JUDGE_SIDE_SD, _FEATURE_SD = 0.5, 1.0, 0.5, 2.5
_DISPLAY_SLOPE, _DISPLAY_SD, _HINT_SD = 0.8, 0.4, 1.0
# The power of an order's steadiness by which its expected slope is multiplied.
_DISPLAY_FADING = 6
# Of the variance between entities, the share that a hint is expected to leave.
_UNEXPLAINED_BY_HINT = 0.4
# A hint is hardly known once more than this share of its prior variance is left.
_HARDLY_KNOWN = 0.3


class Effects(NamedTuple):
    """Parameters that add to the logits of sides. Sides of one level get the same."""

    # One item a side. Level 0 adds nothing.
    level: Ints
    # (levels, parameters)
    columns: csr_array
    # One item a parameter: its board, and its normal prior.
    board: Ints
    mean: Floats
    deviation: Floats
    # Whether adding the same to all of a board's parameters changes no chance.
    is_relative: bool = False


# Gives None where it has nothing to add.
Term = Callable[[Observations, Settings], Effects | None]


class Controls(NamedTuple):
    """Parameters for what one unit of each controlled feature is worth, board after board."""

    # One item an observation: whether its sides differ in any feature.
    is_given: Mask
    # Those that have such observations.
    boards: Ints
    # As in `Effects`.
    board: Ints
    mean: Floats
    deviation: Floats
    is_relative: bool = False


class Covariate(NamedTuple):
    """Something known of each entity. Its prior mean is a multiple of that, fitted for each board."""

    values: Floats
    known: Mask
    # The multiple's normal prior. The mean is one for all boards, or has one item a board.
    mean: Floats | float
    deviation: float
    # The variance that is expected to be left of each strength.
    unexplained: Floats
    # What is added to that variance where the covariate is unknown, or hardly known.
    missing: Floats | None = None


def positions(observations: Observations, settings: Settings) -> Effects | None:
    """One parameter for each display position of a board. A request's order is random, and has none."""
    sizes = observations.sizes * (is_displayed(observations) & observations.decides)
    if not sizes.any():
        return None
    longest = maxima(observations.board, sizes, observations.boards)
    level = observations.per_side(starts_of(longest).astype(np.int32)[observations.board] + 1)
    level += observations.positions
    if not sizes.all():
        level *= observations.per_side(sizes > 0)
    position = spans(0 * longest, longest)
    count, expected = len(position), position_curve(settings, int(longest.max()))[position]
    columns = table(np.append(0, np.ones(count, int)), np.arange(count), count)
    board = np.arange(len(longest)).repeat(longest)
    return Effects(level, columns, board, expected, np.full(count, _POSITION_SD), is_relative=True)


def sides(observations: Observations, settings: Settings) -> Effects | None:
    """What being `a` is worth: one parameter for each board, then one for each of its judges."""
    if not settings.side_bias:
        return None
    sided = np.flatnonzero(has_sides(observations))
    judge, judge_board = numbered(observations.board[sided], judges_of(observations)[sided])
    boards, board = grouped(judge_board, observations.boards)
    level = np.zeros(len(observations.entity), np.int64)
    level[observations.starts[sided]] = judge + 1
    counts = len(boards), len(board)
    both = np.column_stack([board, len(boards) + np.arange(len(board))]).ravel()
    columns = table(np.append(0, np.full(len(board), 2)), both, sum(counts))
    deviation = np.repeat([_BOARD_SIDE_SD, _JUDGE_SIDE_SD], counts)
    return Effects(level, columns, np.append(boards, judge_board), np.zeros(sum(counts)), deviation)


TERMS: Sequence[Term] = (positions, sides)


def controls(observations: Observations) -> Controls | None:
    if observations.features is None or not observations.features.any():
        return None
    is_given = np.asarray(observations.features.any(1))
    board, count = observations.board, observations.count * is_given
    boards = np.flatnonzero(counts := sums(board, count, observations.boards))
    squares = [sums(board, count * each**2, len(counts)) for each in observations.features.T]
    typical = np.sqrt(np.column_stack(squares)[boards] / counts[boards, None]).ravel()
    deviation = _FEATURE_SD / np.where(typical > 1e-100, typical, 1)
    return Controls(is_given, boards, boards.repeat(len(squares)), np.zeros(len(typical)), deviation)


def display_order(observations: Observations, weight: Floats, settings: Settings) -> Covariate | None:
    """The log of each entity's mean expected attention: whoever chose the order knew something.

    Less is expected of an order that keeps changing. It is unsure, or follows the very clicks counted here.
    """
    weight = weight * is_displayed(observations)
    if not weight.any():
        return None
    curve, boards = position_curve(settings, int(observations.sizes.max())), observations.boards
    attention, depth = np.exp(curve), np.log1p(np.arange(len(curve)))
    times, seen, depths = np.zeros((3, observations.entities))
    for piece in pieces(len(observations), len(observations.entity)):
        each, sides = weight[piece].repeat(observations.sizes[piece]), observations.sides_of(piece)
        entity, position = observations.entity[sides], observations.positions[sides].astype(np.intp)
        np.add.at(times, entity, each)
        np.add.at(seen, entity, each * attention.take(position))
        np.add.at(depths, entity, each * depth.take(position))
    board = observations.entity_board
    of_mean = ratios(sums(board, depths, boards) ** 2, sums(board, times, boards))
    whole = sums(observations.board, weight * (depth**2).cumsum()[observations.sizes - 1], boards)
    # The share of the variance of log(position) that lies between entities.
    steadiness = ratios(sums(board, ratios(depths**2, times), boards) - of_mean, whole - of_mean).clip(0, 1)
    values, slope = np.log(ratios(seen, times, otherwise=1)), _DISPLAY_SLOPE * steadiness**_DISPLAY_FADING
    return Covariate(values, times > 0, slope, _DISPLAY_SD, np.ones(len(values)))


def hint(strength: Floats, known: Mask, unresolved: Floats, variance: Floats) -> Covariate:
    """An advisory pool's ratings. They count for nothing until the other votes agree with them.

    `unresolved` is the share of each rating's prior variance that the pool's votes leave. `variance` is
    that between the entities, by the other votes alone.
    """
    missing = np.interp(unresolved, (_HARDLY_KNOWN, 1), (0, 1 - _UNEXPLAINED_BY_HINT)) * variance
    return Covariate(strength, known, 0.0, _HINT_SD, _UNEXPLAINED_BY_HINT * variance, missing)


def position_curve(settings: Settings, positions: int) -> Floats:
    """What each position is expected to add, in logits. Past a given curve, attention is 1 / position."""
    given = np.array(settings.position_curve or (1.0,))
    rest = given[-1] * len(given) / np.arange(len(given) + 1, positions + 1)
    attention: Floats = np.append(given, rest)[:positions] / given[0]
    return np.log(attention)


def has_sides(observations: Observations) -> Mask:
    """Comparisons, except those on neutral ground."""
    compared: Mask = observations.kind == COMPARISON
    return compared if observations.neutral is None else compared & ~observations.neutral


def judges_of(observations: Observations) -> Ints:
    return np.zeros(len(observations), np.int64) if observations.judge is None else observations.judge


def numbered(board: Ints, labels: Ints) -> tuple[Ints, Ints]:
    """A number for each item's label on its board, and the board of each number."""
    distinct, label = np.unique(labels, return_inverse=True)
    keys, number = grouped(board * len(distinct) + label, (int(board.max(initial=0)) + 1) * len(distinct))
    return number, keys // max(len(distinct), 1)


def is_displayed(observations: Observations) -> Mask:
    shown: Mask = (observations.kind == PICK) & ~observations.answers_request & (observations.sizes > 1)
    return shown
