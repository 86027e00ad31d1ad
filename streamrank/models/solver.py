"""Splits problems into independent groups, and solves all the groups of one size together.

A group has its own prior width. It is a connected component, or a whole board if effects tie its
components together. Solving many boards at once costs little more than solving one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from streamrank.arrays import Floats, Ints, spans
from streamrank.models.components import components
from streamrank.models.dense import DenseCurvature
from streamrank.models.luce import Luce
from streamrank.models.newton import Stack, iterate, with_pairs
from streamrank.models.problem import START_WIDTH2, Problem, Solution
from streamrank.models.sparse import SparseCurvature
from streamrank.models.threads import one_thread

DENSE_LIMIT = 350
_CELLS_AT_ONCE = 1 << 18


def solve(problems: Sequence[Problem]) -> list[Solution]:
    solutions: dict[int, Solution] = {}
    by_shape: defaultdict[int | tuple[int, bool], list[int]] = defaultdict(list)
    for index, problem in enumerate(problems):
        # One with whole picks is large, and is solved alone.
        by_shape[index if problem.picks else (len(problem.slots), problem.is_capped)].append(index)
    with one_thread():
        for alike in by_shape.values():
            solutions.update(zip(alike, _solve_alike([problems[index] for index in alike]), strict=True))
    return [solutions[index] for index in range(len(problems))]


def _solve_alike(problems: list[Problem]) -> Iterator[Solution]:
    sizes = np.array([problem.entities + len(problem.effects) for problem in problems])
    starts = sizes.cumsum() - sizes
    whole, effects = _joined(problems, starts)
    component = components(whole)
    component_size = np.bincount(component, minlength=whole.entities)[component]
    board_start = starts.repeat(sizes)
    x, variance, width2 = np.zeros(whole.entities), *np.full((2, whole.entities), START_WIDTH2)
    for members, local, pairs in _stacks(component if whole.offset is None else board_start, whole.slots[0]):
        stack = Stack(
            tuple(local.take(slot[pairs]) for slot in whole.slots),
            whole.wins[pairs],
            whole.total[pairs],
            None if whole.offset is None else whole.offset[pairs],
            effects[members],
            local[component[members]],
            component_size[members],
            whole.is_capped,
            whole.picks and Luce(whole.picks, whole.entities),
        )
        is_small = members.shape[1] <= DENSE_LIMIT and not whole.picks
        curvature = DenseCurvature(stack) if is_small else SparseCurvature(stack)
        x[members], variance[members], width2[members] = iterate(stack, curvature)
    if not np.isfinite(x + variance).all():
        raise ArithmeticError("the fit did not converge")
    component -= board_start
    for start, end in zip(starts.tolist(), (starts + sizes).tolist(), strict=True):
        part = slice(start, end)
        yield Solution(x[part], variance[part], width2[part], component[part], component_size[part])


def _joined(problems: list[Problem], starts: Ints) -> tuple[Problem, Floats]:
    """One problem over all the parameters, and their prior precisions, with 0 for an entity."""
    effects = np.zeros(starts[-1] + problems[-1].entities + len(problems[-1].effects))
    for start, problem in zip(starts.tolist(), problems, strict=True):
        if len(problem.effects):
            effects[start + problem.entities :][: len(problem.effects)] = problem.effects
    _, slots, wins, total, offset, _, is_capped, picks = problems[0]
    if len(problems) > 1:
        shifts = starts.repeat([len(problem.wins) for problem in problems])
        slots = tuple(
            np.concatenate(slot) + shifts for slot in zip(*(p.slots for p in problems), strict=True)
        )
        wins, total = np.concatenate([p.wins for p in problems]), np.concatenate([p.total for p in problems])
        if offset is not None:
            offset = np.concatenate([p.offset for p in problems if p.offset is not None])
    whole = Problem(len(effects), slots, wins, total, offset, is_capped=is_capped, picks=picks)
    # A pair without weight must not join two components.
    if not (met := total > 0).all():
        whole = with_pairs(whole, met)
    return whole, effects


def _stacks(group: Ints, pair_members: Ints) -> Iterator[tuple[Ints, Ints, Ints | slice]]:
    """Groups of one size: their parameters as (groups, size), each parameter's place there, their pairs."""
    group_size = np.bincount(group, minlength=len(group))
    local = np.arange(len(group))
    if len(group) > 1 and group_size[0] == len(group):
        yield local[None], local, slice(None)
        return
    by_group, member_starts = group.argsort(kind="stable"), group_size.cumsum() - group_size
    pair_group = group[pair_members]
    pair_count = np.bincount(pair_group, minlength=len(group))
    pairs_by_group, pair_starts = pair_group.argsort(kind="stable"), pair_count.cumsum() - pair_count
    for size in np.unique(group_size[group_size > 1]).tolist():
        labels = np.flatnonzero(group_size == size)
        at_once = max(1, _CELLS_AT_ONCE // size**2) if size <= DENSE_LIMIT else 1
        for start in range(0, len(labels), at_once):
            taken = labels[start : start + at_once]
            members = by_group[member_starts[taken, None] + np.arange(size)]
            local[members.ravel()] = np.arange(members.size)
            yield members, local, pairs_by_group[spans(pair_starts[taken], pair_count[taken])]
