"""How much each observation counts: by its own weight, its age, its worth and its user."""

import numpy as np

from streamrank.arrays import Floats, maxima, ratios, sums
from streamrank.messages.settings import Settings
from streamrank.models.observations import PICK, Observations
from streamrank.models.terms import numbered

_DAY = 86_400_000
# Too little to move a rating, and enough to divide by.
_LEAST_WEIGHT = 1e-12
# One user's clicks count for at most this many times those of the board's median user.
_MOST_VOICE = 2
# The picks from one list share their rivals, which makes their scores up to this much noisier.
_SHARED_NOISE = 0.4


def weights(observations: Observations, settings: Settings) -> Floats:
    """Of each observation. A board's "now" is the latest time among its votes."""
    weight: Floats = observations.count * observations.weight * _voices(observations)
    if settings.half_life_days and observations.time is not None:
        time = np.nan_to_num(observations.time, nan=-np.inf)
        now = maxima(observations.board, time, observations.boards, -1e18)[observations.board]
        weight *= 0.5 ** np.nan_to_num((now - observations.time) / (settings.half_life_days * _DAY))
    if (picks := observations.kind == PICK).any():
        # A purchase is worth ten clicks, but is still one observation.
        weight /= np.where(picks, _typical(observations, weight, _worth(observations))[observations.board], 1)
    return np.where(observations.weight > 0, weight.clip(_LEAST_WEIGHT), 0)


def pick_noise(observations: Observations, weight: Floats) -> Floats:
    """For each board, the variance of its picks' scores as a multiple of their information."""
    count = observations.count
    lists = count * (observations.kind == PICK) * observations.decides
    picks = lists * np.add.reduceat(observations.outcome > 0, observations.starts, dtype=np.int64)
    alone = ratios(*(sums(observations.board, each, observations.boards) for each in (lists, picks)))
    return _typical(observations, count, weight / count * _worth(observations)) * (
        1 + _SHARED_NOISE * (1 - alone)
    )


def _voices(observations: Observations) -> Floats | float:
    """What is left of each observation's weight, once no user of a board can outvote many by clicking on."""
    clicked = np.flatnonzero(
        (observations.kind == PICK) & ~observations.answers_request & observations.decides
    )
    if observations.judge is None or not len(clicked):
        return 1.0
    labels, count = observations.judge[clicked], observations.count[clicked]
    user, board = numbered(observations.board[clicked], labels)
    lists = sums(user, count, len(board))
    # Each list without a user is taken to come from a user of its own.
    users = np.ones(len(board))
    strangers = user[labels == 0]
    users[strangers], lists[strangers] = lists[strangers], 1
    order, of_board = np.lexsort((lists, board)), sums(board, users, observations.boards)
    middle = users[order].cumsum().searchsorted(of_board.cumsum() - of_board / 2)
    share = np.ones(len(observations))
    share[clicked] = (_MOST_VOICE * lists[order].take(middle, mode="clip")[board] / lists).clip(max=1)[user]
    return share


def _worth(observations: Observations) -> Floats:
    """Of each list's best pick, and 0 for any other vote."""
    worth: Floats = np.maximum.reduceat(observations.outcome, observations.starts) * (
        observations.kind == PICK
    )
    return worth


def _typical(observations: Observations, count: Floats, weight: Floats) -> Floats:
    """For each board, the mean weight as the weights themselves see it (Kish)."""
    total, squares = (
        sums(observations.board, count * weight**power, observations.boards) for power in (1, 2)
    )
    return ratios(squares, total, otherwise=1)
