"""A cheap stand-in for a large Hessian. It guides the solver, and gives most of each variance."""

import numpy as np

from streamrank.arrays import Floats


class Shortcut:
    """The Hessian's diagonal, and any cells between the entities and the parameters that follow them.

    Those cells matter when entities keep to their positions, for then the two are hard to tell apart.
    """

    def __init__(self, diagonal: Floats, coupling: Floats | None) -> None:
        self.diagonal = diagonal
        # The inverse is 1 / diagonal for the entities, plus `spread` times its transpose.
        self.spread: Floats = np.zeros((len(diagonal), 0))
        self._inverse = 1 / diagonal
        if coupling is not None:
            entities, coupled = coupling.shape
            effects, pulls = slice(entities, entities + coupled), coupling / diagonal[:entities]
            root = np.linalg.inv(np.linalg.cholesky(np.diag(diagonal[effects, 0]) - coupling.T @ pulls)).T
            self.spread = np.zeros((len(diagonal), coupled))
            self.spread[:entities], self.spread[effects] = -pulls @ root, root
            self._inverse[effects] = 0

    def solve(self, columns: Floats) -> Floats:
        solved = self._inverse * columns
        if self.spread.size:
            solved += self.spread @ (self.spread.T @ columns)
        return solved
