"""The best and worst rank that each entity could hold. Readers of the rating table derive them here too."""

import numpy as np

from streamrank.arrays import Floats, Ints, spans
from streamrank.messages.outputs import Ranking


def rank_ranges(low: Floats, high: Floats, component: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """For boards of these sizes, one after another, each with its entities best first.

    An entity is surely behind those of its component whose whole interval lies above its own. A bound that
    is NaN makes nothing sure.
    """
    board = np.arange(len(sizes)).repeat(sizes)
    label = (board << 32 | component).astype(float)
    # Complex numbers sort by their real part first.
    lows, highs, below, above = np.empty((4, len(low)), complex)
    for keys, values in ((lows, np.nan_to_num(low, nan=-1e300)), (highs, np.nan_to_num(high, nan=1e300))):
        keys.real, keys.imag = label, values
    below.real = above.real = label
    below.imag, above.imag = -np.inf, np.inf
    sorted_lows, sorted_highs = np.sort(lows), np.sort(highs)
    ahead = sorted_lows.searchsorted(above) - sorted_lows.searchsorted(highs, "right")
    behind = sorted_highs.searchsorted(lows) - sorted_highs.searchsorted(below)
    rank = spans(np.ones(len(sizes), np.int64), sizes)
    return np.minimum(1 + ahead, rank), np.maximum(sizes[board] - behind, rank)


def narrow_to_proof(ranking: Ranking, best: Ints, worst: Ints) -> None:
    """Changes one board's ranges to agree with what its strategy has proven."""
    settings, rank = ranking.settings, np.arange(1, len(best) + 1)
    if ranking.reason != "proven" or (settings.tolerance and settings.strategy == "certify"):
        return
    if settings.strategy == "certify" and (top := settings.top_k) and top < len(best):
        worst[:top], best[top:] = worst[:top].clip(max=top), best[top:].clip(top + 1)
    else:
        best[:] = worst[:] = rank
