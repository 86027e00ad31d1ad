"""One large group: conjugate gradients for the steps, and sampling for the variances. No n-by-n table."""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import numpy as np
from scipy.sparse import csc_array, csr_array

from streamrank.arrays import Floats, Ints, Mask, grouped, sums
from streamrank.models.newton import Stack
from streamrank.models.problem import SIGNS
from streamrank.models.shortcut import Shortcut
from streamrank.models.threads import both

# The second lot is drawn unless the first finds that sampling adds only a slight share to the variances.
_SAMPLES, _SLIGHT_MEAN, _SLIGHT_MOST = (4, 12), 0.03, 0.25
_MAX_ITERATIONS = 500
# From the result, in standard deviations.
_FAR = 0.02
_PIECE = 1 << 14
_SIGNS_OF_OCTET = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.float32) * 2 - 1


class _Block:
    """The Hessian's cells between two slots."""

    def __init__(self, sign: float, first: Ints, second: Ints, size: int) -> None:
        self.sign = sign
        cells: Ints = first * size + second
        self._places: Ints | None = None
        if not (cells[1:] > cells[:-1]).all():
            cells, self._places = grouped(cells, size * size)
            second = cells % size
        starts = cells.searchsorted(np.arange(size + 1) * size)
        layout = (np.empty(len(cells)), second.astype(np.int32), starts.astype(np.int32))
        self.matrix = csr_array(layout, shape=(size, size))

    def fill(self, pairs: Floats) -> None:
        self.matrix.data = pairs if self._places is None else sums(self._places, pairs, len(self.matrix.data))

    def times(self, columns: Floats) -> Floats:
        sides = self.matrix, self.matrix.T
        product: Floats = self.sign * np.add(*both(lambda side: sides[side] @ columns, self.matrix.nnz))
        return product


class SparseCurvature:
    def __init__(self, stack: Stack) -> None:
        self._size, self._free_shifts = stack.effects.size, _free_shifts(stack)
        self.follow(stack)

    def follow(self, stack: Stack) -> None:
        self._stack = stack
        self._blocks = [
            _Block(sign * other_sign, slot, other, self._size)
            for (sign, slot), (other_sign, other) in combinations(zip(SIGNS, stack.slots, strict=False), 2)
        ]

    def solve(self, pairs: Floats, diagonal: Floats, gradient: Floats, moving: Mask) -> tuple[Floats, Floats]:
        luce, own = self._stack.luce, diagonal.T.copy()
        # The products with whole picks include their share of the diagonal.
        self._pairs, self._diagonal = pairs, diagonal.T - (luce.diagonal if luce else 0)
        for block in self._blocks:
            block.fill(pairs)
        if len(self._blocks) > 1:
            # A pair with one effect on both sides says nothing about that effect.
            own -= 2 * self._blocks[-1].matrix.diagonal()[:, None]
        self._shortcut = Shortcut(own, luce.coupling() if luce else None)
        self._variance = 1 / own.T
        # A product with whole picks is dear, and the shortcut alone gives nearly all of an early step.
        is_rough = luce is not None and (gradient.T**2 / own).max() > _FAR**2
        return self._conjugate_gradients(gradient.T, 0.2 if is_rough else 0.01).T, self._variance

    def gap_variance(self, piece: slice) -> Floats:
        first, second = self._stack.slots[:2]
        return self._variance.take(first[piece]) + self._variance.take(second[piece])

    def centred_variance(self) -> Floats:
        """The variance given the neighbours is exact; only the neighbours' share is sampled.

        Siden, Lindgren, Bolin and Villani 2018, "Efficient covariance approximations for large sparse
        precision matrices", call this Rao-Blackwellised Monte Carlo.
        """
        shortcut, size, bits = self._shortcut, self._stack.component_size[0], np.random.PCG64(0)
        known = np.where(size > 1, 1 - 1 / size, 1) / shortcut.diagonal[:, 0]
        known += (self._centred(shortcut.spread) ** 2).sum(1)
        sampled = np.zeros((self._size, 0))
        for count in _SAMPLES:
            noise = self._centred(self._noise(partial(_random_signs, bits, count)))
            missed = self._conjugate_gradients(noise, 1e-4) - self._centred(shortcut.solve(noise))
            sampled = np.hstack([sampled, missed**2])
            share = (sampled.mean(1) / known)[self._stack.effects[0] == 0]
            if share.mean() < _SLIGHT_MEAN and share.max() < _SLIGHT_MOST:
                break
        variance: Floats = known + sampled.mean(1)
        return variance[None]

    def _noise(self, signs: Callable[[int], Floats]) -> Floats:
        """Columns whose covariance is the Hessian."""
        slots = self._stack.slots
        prior = self._diagonal[:, 0] - sum(sums(slot, self._pairs, self._size) for slot in slots)
        noise: Floats = np.sqrt(prior.clip(0))[:, None] * signs(self._size)
        at_once = max(_PIECE, 4 * self._size)
        for start in range(0, len(self._pairs), at_once):
            roots = np.sqrt(self._pairs[start : start + at_once], dtype=np.float32)
            cells = np.multiply.outer(roots, np.array(SIGNS[: len(slots)], np.float32))
            rows = np.column_stack([slot[start : start + at_once] for slot in slots])
            layout = (cells.ravel(), rows.ravel(), np.arange(0, cells.size + 1, len(slots)))
            noise += csc_array(layout, shape=(self._size, len(roots))) @ signs(len(roots))
        if self._stack.luce:
            noise += self._stack.luce.noise(signs)
        return noise

    def _centred(self, columns: Floats) -> Floats:
        centred: Floats = columns - self._free_shifts.T @ (self._free_shifts @ columns)
        return centred

    def _times(self, columns: Floats) -> Floats:
        product = self._diagonal * columns
        if self._stack.luce:
            product += self._stack.luce.times(columns)
        for block in self._blocks:
            product += block.times(columns)
        return product

    def _conjugate_gradients(self, targets: Floats, tolerance: float) -> Floats:
        """Solves for every column in one pass over the matrix, which SciPy's `cg` cannot."""
        solution, residual = np.zeros_like(targets), self._centred(targets)
        direction = self._shortcut.solve(residual)
        error = (residual * direction).sum(0)
        enough = tolerance**2 * error
        for _ in range(_MAX_ITERATIONS):
            if (error <= enough).all():
                break
            product = self._centred(self._times(self._centred(direction)))
            length = error / (direction * product).sum(0)
            solution += length * direction
            residual -= length * product
            scaled = self._shortcut.solve(residual)
            error, previous = (residual * scaled).sum(0), error
            direction = scaled + error / previous * direction
        return self._centred(solution)


def _free_shifts(stack: Stack) -> csr_array:
    """Unit rows along which no vote says anything: all of a component moving together, or all positions.

    The prior alone holds those at zero. Iterating would find that slowly, so they are left out.
    """
    label = stack.component[0].copy()
    if stack.luce:
        label[stack.luce.positions] = stack.luce.positions.start
    size = np.bincount(label)[label]
    free = np.flatnonzero(size > 1)
    labels, rows = np.unique(label[free], return_inverse=True)
    return csr_array((size[free] ** -0.5, (rows, free)), shape=(len(labels), len(label)))


def _random_signs(bits: np.random.PCG64, columns: int, rows: int) -> Floats:
    """-1 or 1 each. The raw bits of a seeded PCG64 never change."""
    octets = bits.random_raw(rows * columns // 64 + 1).astype("<u8").view(np.uint8)
    return _SIGNS_OF_OCTET.take(octets, axis=0).ravel()[: rows * columns].reshape(rows, columns)
