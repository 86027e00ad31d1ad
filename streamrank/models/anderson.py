"""Anderson (1965) acceleration of many independent fixed-point iterations at once."""

from collections import deque

import numpy as np

from streamrank.arrays import Floats, Ints, Mask, maxima, sums

_DEPTH = 2
# The longest jump, in the units of `scale`.
_LONGEST_JUMP = 0.5


class Anderson:
    """`group` says to which iteration each coordinate belongs."""

    def __init__(self, group: Ints, groups: int) -> None:
        self._group, self._groups = group, groups
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_DEPTH)

    def resume(self, other: "Anderson", coordinates: Mask) -> None:
        """From where `other` has taken those of its coordinates."""
        self._history.extend((after[coordinates], step[coordinates]) for after, step in other._history)

    def jump(self, before: Floats, after: Floats, scale: Floats) -> Floats:
        """What to add to `after`, which one step made of `before`. `scale` makes coordinates comparable."""
        group, groups, step = self._group, self._groups, after - before
        earlier = list(self._history)
        self._history.append((after, step))
        if not earlier:
            return np.zeros(len(step))
        columns = [(step - each) * scale for _, each in earlier] + [step * scale]
        products = np.zeros((groups, len(earlier), len(columns)))
        for row in range(len(earlier)):
            for column in range(row, len(columns)):
                products[:, row, column] = sums(group, columns[row] * columns[column], groups)
        upper = products[:, :, :-1]
        normal = upper + upper.transpose(0, 2, 1)
        diagonal = np.einsum("gii->gi", normal)
        # Counted twice above. The excess steadies steps that are nearly parallel.
        diagonal *= 0.51
        diagonal += 1e-30
        mixture = np.linalg.solve(normal, products[:, :, -1:])[:, :, 0].T
        jump = np.zeros(len(step))
        for share, (each, _) in zip(mixture, earlier, strict=True):
            jump += share.take(group) * (each - after)
        longest = maxima(group, abs(jump) * scale, groups)
        # A jump against the step would lead to a fixed point that repels.
        is_onward = sums(group, (jump + step) * step * scale**2, groups) > 0
        jump *= (is_onward * _LONGEST_JUMP / longest.clip(_LONGEST_JUMP)).take(group)
        return jump
