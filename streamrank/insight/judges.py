"""Each judge of a board: how much they voted, how well they agree, and how they lean."""

import msgspec
import numpy as np

from streamrank.arrays import sums
from streamrank.engine.state import BoardState
from streamrank.insight.rings import Favour, favours
from streamrank.models import bradley_terry, judges, terms
from streamrank.models.base import POINTS_PER_LOGIT
from streamrank.models.weights import weights
from streamrank.store.selection import select

# A judge is flagged below this weight, or past this share for one side given enough votes.
_TRUSTED, _ONE_SIDED, _ENOUGH_VOTES = 0.5, 0.9, 10
# Past this share of a judge's votes on one entity, favouring it is the likelier cause of any other fault.
_DEVOTED = 0.5


class JudgeReport(msgspec.Struct):
    judge: str | None
    votes: int
    # The share of their decided votes that went the way of the ratings fitted without them.
    agreement: float
    # What being shown first is worth with this judge, in points.
    side_bias: float
    # What `weigh_judges` gives them, whether or not it is on.
    weight: float
    flag: str | None


def judge_reports(state: BoardState) -> list[JudgeReport]:
    """Most votes first. The votes without a judge make one row, whose weight is always 1."""
    evidence = state.evidence
    sided = msgspec.structs.replace(evidence.settings, side_bias=True, weigh_judges=False)
    observations = evidence.with_lengths(select([evidence.votes], sided).observations)
    if not len(observations):
        return []
    weighed = bradley_terry.solved(
        observations, msgspec.structs.replace(evidence.settings, weigh_judges=True)
    )
    trust = weighed.trust or judges.assess(observations, weighed.design.weight, weighed.impartial_sides())
    if (advisory := observations.advisory(sided)).any():
        # The fit gives these no weight, but how well they agree with it is worth knowing.
        heard = judges.assess(observations, weights(observations, sided), weighed.impartial_sides())
        trust = judges.Trust._make(np.where(advisory, heard, trust))
    # Unweighted, or the judges who lean most would not be heard at all.
    leaning = bradley_terry.solved(observations, sided)
    lean = leaning.design.added_by(terms.sides, leaning.mode.x)[observations.starts] * POINTS_PER_LOGIT
    labels, first, judge = np.unique(terms.judges_of(observations), return_index=True, return_inverse=True)
    share, has_sides = observations.outcome[observations.starts], terms.has_sides(observations)
    votes, with_sides, leans, picks, first_picks = (
        sums(judge, each * 1.0, len(labels)).tolist()
        for each in (
            observations.decides,
            has_sides,
            lean,
            has_sides & (share != 0.5),
            has_sides & (share > 0.5),
        )
    )
    names = evidence.votes.judge_names()
    # The votes without a judge, and those of an advisory pool, move nothing that a ring could.
    counted = leaning.design.weight * (labels[judge] != 0)
    favoured = favours(observations, judge, counted, leaning.impartial_sides().logit)
    reports = [
        JudgeReport(
            names.get(label),
            int(votes[number]),
            round(float(trust.agreement[first[number]]), 3),
            round(leans[number] / (with_sides[number] or 1), 1),
            round(weight := float(trust.weight[first[number]]), 3),
            _flag(weight, first_picks[number], picks[number], favoured.get(number), evidence.names),
        )
        for number, label in enumerate(labels.tolist())
        if votes[number]
    ]
    return sorted(reports, key=lambda report: (-report.votes, report.judge or ""))


def _flag(
    weight: float, first_picks: float, picks: float, favour: Favour | None, names: list[str]
) -> str | None:
    faults = []
    if picks >= _ENOUGH_VOTES and max(first_picks, picks - first_picks) >= _ONE_SIDED * picks:
        faults.append(f"picks the {'first' if 2 * first_picks > picks else 'second'} side")
    # A judge who is careless throughout favours some weak entities too, and that is not the point.
    if favour and (favour.share > _DEVOTED or (weight >= _TRUSTED and not faults)):
        faults.append(f"favours {names[favour.entity]}")
    return "; ".join(faults) or ("unreliable" if weight < _TRUSTED else None)
