"""Small groups: the full covariance, for thousands of groups at a time."""

from itertools import combinations

import numpy as np

from streamrank.arrays import Floats, Mask
from streamrank.models.newton import Stack
from streamrank.models.problem import SIGNS


class DenseCurvature:
    def __init__(self, stack: Stack) -> None:
        groups, size = stack.effects.shape
        self._covariance = np.zeros((groups, size, size))
        self.follow(stack)

    def follow(self, stack: Stack) -> None:
        self._stack, size = stack, stack.effects.shape[1]
        group_start = stack.slots[0] // size * size
        self._cells = [
            (sign * other_sign, slot * size + other - group_start)
            for (sign, slot), (other_sign, other) in combinations(zip(SIGNS, stack.slots, strict=False), 2)
        ]

    def solve(self, pairs: Floats, diagonal: Floats, gradient: Floats, moving: Mask) -> tuple[Floats, Floats]:
        covariance = self._covariance
        flat, signed = np.zeros(covariance.size), {1: pairs, -1: -pairs}
        for sign, cells in self._cells:
            np.add.at(flat, cells, signed[int(sign)])
        half = flat.reshape(covariance.shape)[moving]
        hessian = half + half.transpose(0, 2, 1)
        hessian.reshape(len(hessian), -1)[:, :: covariance.shape[1] + 1] += diagonal[moving]
        covariance[moving] = np.linalg.inv(hessian)
        self._variance = covariance.diagonal(0, 1, 2).copy()
        return np.einsum("gij,gj->gi", covariance, gradient), self._variance

    def gap_variance(self, piece: slice) -> Floats:
        first, second = self._stack.slots[0][piece], self._stack.slots[1][piece]
        shared = self._covariance.take(self._cells[0][1][piece])
        variance: Floats = self._variance.take(first) + self._variance.take(second) - 2 * shared
        return abs(variance)

    def centred_variance(self) -> Floats:
        component, size = self._stack.component, self._stack.component_size
        together = component[:, :, None] == component[:, None, :]
        with_mean = (self._covariance * together).sum(2) / size
        of_mean = (together * with_mean[:, None, :]).sum(2) / size
        return np.where(size > 1, abs(self._variance - 2 * with_mean + of_mean), self._variance)
