"""One large group: conjugate gradients for the steps, and sampling for the variances. No n-by-n table."""

from itertools import combinations

import numpy as np
from scipy.sparse import csc_array, csr_array

from streamrank.models.newton import Stack
from streamrank.models.problem import SIGNS
from streamrank.votes.arrays import Floats, Ints, Mask, grouped, sums

_SAMPLES = 16
_MAX_ITERATIONS = 500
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


class SparseCurvature:
    def __init__(self, stack: Stack) -> None:
        self._stack, self._size = stack, stack.effects.size
        self._blocks = [
            _Block(sign * other_sign, slot, other, self._size)
            for (sign, slot), (other_sign, other) in combinations(zip(SIGNS, stack.slots, strict=False), 2)
        ]

    def solve(self, pairs: Floats, diagonal: Floats, gradient: Floats, moving: Mask) -> tuple[Floats, Floats]:
        self._pairs, self._diagonal = pairs, diagonal.T
        self._own = self._diagonal.copy()
        for block in self._blocks:
            block.fill(pairs)
        if len(self._blocks) > 1:
            # A pair with one effect on both sides says nothing about that effect.
            self._own -= 2 * self._blocks[-1].matrix.diagonal()[:, None]
        self._variance = 1 / self._own.T
        return self._conjugate_gradients(gradient.T, 1e-2).T, self._variance

    def gap_variance(self, piece: slice) -> Floats:
        first, second = self._stack.slots[:2]
        return self._variance.take(first[piece]) + self._variance.take(second[piece])

    def centred_variance(self) -> Floats:
        """The variance given the neighbours is exact; only the neighbours' share is sampled.

        Siden, Lindgren, Bolin and Villani 2018, "Efficient covariance approximations for large sparse
        precision matrices", call this Rao-Blackwellised Monte Carlo.
        """
        noise = self._noise()
        samples = self._conjugate_gradients(noise, 1e-3)
        component, size = self._stack.component[0], self._stack.component_size.T
        means = np.column_stack([sums(component, column, self._size) for column in samples.T])[component]
        own_share = np.where(size > 1, 1 - 1 / size, 1)
        rest = samples - (size > 1) * means / size - own_share * noise / self._own
        variance: Floats = own_share**2 / self._own + (rest**2).mean(1, keepdims=True)
        return variance.T

    def _noise(self) -> Floats:
        """Columns whose covariance is the Hessian. The raw bits of a seeded PCG64 never change."""
        slots, bits = self._stack.slots, np.random.PCG64(0)
        prior = self._diagonal[:, 0] - sum(sums(slot, self._pairs, self._size) for slot in slots)
        noise: Floats = np.sqrt(prior.clip(0))[:, None] * _random_signs(bits, self._size)
        at_once = max(_PIECE, 4 * self._size)
        for start in range(0, len(self._pairs), at_once):
            roots = np.sqrt(self._pairs[start : start + at_once], dtype=np.float32)
            cells = np.multiply.outer(roots, np.array(SIGNS[: len(slots)], np.float32))
            rows = np.column_stack([slot[start : start + at_once] for slot in slots])
            layout = (cells.ravel(), rows.ravel(), np.arange(0, cells.size + 1, len(slots)))
            noise += csc_array(layout, shape=(self._size, len(roots))) @ _random_signs(bits, len(roots))
        return noise

    def _times(self, columns: Floats) -> Floats:
        product = self._diagonal * columns
        for block in self._blocks:
            product += block.sign * (block.matrix @ columns + block.matrix.T @ columns)
        return product

    def _conjugate_gradients(self, targets: Floats, tolerance: float) -> Floats:
        """Solves for every column in one pass over the matrix, which SciPy's `cg` cannot."""
        solution, residual = np.zeros_like(targets), targets.copy()
        direction = residual / self._own
        error = (residual * direction).sum(0)
        enough = tolerance**2 * error
        for _ in range(_MAX_ITERATIONS):
            if (error <= enough).all():
                break
            product = self._times(direction)
            length = error / (direction * product).sum(0)
            solution += length * direction
            residual -= length * product
            scaled = residual / self._own
            error, previous = (residual * scaled).sum(0), error
            direction = scaled + error / previous * direction
        return solution


def _random_signs(bits: np.random.PCG64, count: int) -> Floats:
    """`count` rows of -1 or 1, one column for each sample."""
    octets = bits.random_raw(count * _SAMPLES // 64 + 1).astype("<u8").view(np.uint8)[: count * _SAMPLES // 8]
    return _SIGNS_OF_OCTET.take(octets, axis=0).reshape(count, _SAMPLES)
