"""Bradley-Terry with a fitted Gaussian prior; for picks out of lists, Luce with position effects."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

from streamrank.arrays import Floats, Ints
from streamrank.messages.settings import Settings
from streamrank.models.design import Design
from streamrank.models.judges import Judges, assess
from streamrank.models.pairs import Pairs
from streamrank.models.problem import Problem, Solution
from streamrank.models.solver import solve
from streamrank.store.tally import Tally
from streamrank.store.view import Votes

# Fixed, so that the answer is unique.
_REFITS_WITH_JUDGES = 3


@dataclass(slots=True)
class Fit:
    """In logits. The arrays of the first group have one item an entity, as in `Solution`."""

    strength: Floats
    variance: Floats
    width2: Floats
    component: Ints
    component_size: Ints
    comparisons: Ints

    # Relative to the first position.
    position_effects: Floats | None = None
    # Averaged over the votes, and for each judge in the order of `judges`.
    side_bias: float | None = None
    judge_side_biases: Floats | None = None
    judges: Judges | None = None
    unjoined_clicks: int = 0
    # Only on request: each pair's final weight, and what effects added to its logit.
    weighed: tuple[Floats, Floats] | None = None


# Yields each problem that it needs solved, so that many boards can share a call of the solver.
Fitting = Generator[Problem, Solution, Fit]


def fit_all(fittings: Sequence[Fitting]) -> list[Fit]:
    fits: dict[int, Fit] = {}
    waiting = {index: next(fitting) for index, fitting in enumerate(fittings)}
    while waiting:
        for index, solution in zip(list(waiting), solve(list(waiting.values())), strict=True):
            try:
                waiting[index] = fittings[index].send(solution)
            except StopIteration as finished:
                fits[index] = finished.value
                del waiting[index]
    return [fits[index] for index in range(len(fittings))]


def weighed_fit(votes: Votes, settings: Settings) -> tuple[Pairs, Fit]:
    """A fit that keeps what each pair contributed."""
    pairs = Pairs(votes, has_lists=True)
    pairs.decay(settings, votes.track.as_of)
    return pairs, fit_all([from_pairs(pairs, settings, keep_weights=True)])[0]


def from_counts(tally: Tally) -> Fitting:
    """For a board of plain comparisons, where the pair counts say everything."""
    counts, appearances = tally.counts(merge_few=False)
    solution = yield Problem(len(appearances), counts[:2], counts.low_wins, counts.total)
    return Fit(*solution, appearances)


def from_pairs(pairs: Pairs, settings: Settings, *, keep_weights: bool = False) -> Fitting:
    design, entities = Design(pairs, settings), pairs.entities
    weight, judges = pairs.weight, None
    solution = yield design.problem(weight)
    for _ in range(_REFITS_WITH_JUDGES if settings.weigh_judges else 0):
        judges = assess(design, solution, weight)
        weight = pairs.weight * judges.weight[design.judge]
        solution = yield design.problem(weight)
    x, variance, width2, component, size = solution
    fit = Fit(
        x[:entities],
        variance[:entities],
        width2[:entities],
        component[:entities],
        size[:entities],
        pairs.appearances,
    )
    fit.judges, fit.unjoined_clicks = judges, pairs.unjoined_clicks
    if keep_weights:
        fit.weighed = weight, design.leans(x)
    if design.positions > 1:
        effects = design.effects(x)
        fit.position_effects = effects[: design.positions] - effects[0]
    if design.sided is not None:
        fit.judge_side_biases = design.side_biases(x)
        judge = design.judge[design.sided]
        counted = weight[design.sided]
        fit.side_bias = float(counted @ fit.judge_side_biases[judge] / (counted.sum() or 1))
    return fit
