"""Array types and the few index manipulations that the core repeats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

_PIECE = 1 << 16


def pieces(items: int, work: int | None = None) -> list[slice]:
    """Runs of items that fit the processor's cache. `work` is the size of all that the items stand for."""
    step = max(_PIECE * items // (work or items or 1), 1)
    return [slice(start, start + step) for start in range(0, items, step)]


def spans(starts: Ints, sizes: Ints) -> Ints:
    """The indexes start, start + 1, ... of each span, one span after another."""
    shifts: Ints = (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    return shifts + np.arange(len(shifts))


def grouped(keys: Ints, key_count: int) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them. Keys lie below `key_count`."""
    if key_count <= 4 * len(keys):
        present = np.zeros(key_count, bool)
        present[keys] = True
        return np.flatnonzero(present), (present.cumsum() - 1).take(keys)
    ordered, order, is_first = _sorted(keys, key_count)
    places = np.empty(len(keys), np.int64)
    places[order] = is_first.cumsum() - 1
    return ordered[is_first], places


def sums_by_key(keys: Ints, key_count: int, one: Floats, other: Floats) -> tuple[Ints, Floats, Floats]:
    """Keys in order, with the sums of both columns. A key that does not occur may come with zeros."""
    if key_count <= 2 * len(keys):
        return np.arange(key_count), sums(keys, one, key_count), sums(keys, other, key_count)
    if (keys[1:] > keys[:-1]).all():
        return keys, one, other
    ordered, order, is_first = _sorted(keys, key_count)
    later, firsts = np.flatnonzero(~is_first), order[is_first]
    places, repeats = later - np.arange(1, len(later) + 1), order.take(later)
    totals = one.take(firsts), other.take(firsts)
    for total, column in zip(totals, (one, other), strict=True):
        np.add.at(total, places, column.take(repeats))
    return ordered[is_first], *totals


def runs(keys: Ints, key_count: int) -> tuple[Ints, Ints, Ints]:
    """The distinct keys in order, how often each occurs, and the stable order that sorts the keys."""
    ordered, order, is_first = _sorted(keys, key_count)
    starts = np.flatnonzero(is_first)
    return ordered.take(starts), np.diff(starts, append=len(keys)), order


def _sorted(keys: Ints, key_count: int) -> tuple[Ints, Ints, Mask]:
    """The keys in a stable order, where each came from, and whether it differs from the one before."""
    bits = len(keys).bit_length()
    if key_count.bit_length() + bits > 63:
        order = keys.argsort(kind="stable")
        ordered = keys[order]
    else:
        # Sorting keys with their indexes packed in is several times faster than an argsort.
        ordered, order = np.left_shift(keys, bits, dtype=np.int64), np.arange(len(keys))
        ordered |= order
        ordered.sort()
        np.bitwise_and(ordered, (1 << bits) - 1, out=order)
        ordered >>= bits
    is_first = np.ones(len(keys), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return ordered, order, is_first


def by_first_appearance(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order of appearance, and each value's place among them."""
    distinct, places = grouped(values, int(values.max(initial=0)) + 1)
    first = np.full(len(distinct), len(values))
    np.minimum.at(first, places, np.arange(len(values)))
    order = first.argsort()
    return distinct[order], order.argsort()[places]


def sums(groups: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, count).astype(float, copy=False)


def maxima(groups: Ints, values: NDArray[Any], count: int, least: float = 0) -> NDArray[Any]:
    found = np.full(count, least, values.dtype)
    np.maximum.at(found, groups, values)
    return found


def ratios(above: Floats, below: Floats, *, otherwise: float = 0) -> Floats:
    """`otherwise` where `below` is not positive."""
    quotients: Floats = np.divide(
        above, below, out=np.full(np.shape(above), float(otherwise)), where=below > 0
    )
    return quotients


def ramp(values: Floats, between: tuple[float, float]) -> Floats:
    """Rises evenly from 0 to 1 over that range."""
    return np.interp(values, between, (0.0, 1.0))


def constant(value: float, count: int) -> NDArray[Any]:
    """A column that takes no memory."""
    return np.broadcast_to(value, count)


def starts_of(sizes: Ints) -> Ints:
    """Where each run starts, when runs of these sizes follow one another."""
    starts: Ints = sizes.cumsum() - sizes
    return starts


def places_in(groups: Ints, count: int) -> Ints:
    """How many earlier items each has in its group."""
    places = np.empty(len(groups), np.int64)
    sizes = np.bincount(groups, minlength=count)
    places[groups.argsort(kind="stable")] = spans(0 * sizes, sizes)
    return places


def scrambled(values: NDArray[Any]) -> NDArray[np.uint64]:
    """A fixed hash of 64-bit values: the finaliser of SplitMix64."""
    bits: NDArray[np.uint64] = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
