"""Each judge of a board: how much they voted, how well they agree, and how they lean."""

import msgspec
import numpy as np

from streamrank.arrays import sums
from streamrank.engine.state import BoardState
from streamrank.models.bradley_terry import weighed_fit
from streamrank.models.problem import POINTS_PER_LOGIT

# A judge is flagged below this weight, or past this share for one side given enough votes.
_TRUSTED, _ONE_SIDED, _ENOUGH_VOTES = 0.5, 0.9, 10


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
    weighing = msgspec.structs.replace(evidence.settings, weigh_judges=True)
    pairs, fit = weighed_fit(evidence.votes, weighing)
    # Unweighted, or the judges who lean most would not be heard at all.
    _, sided = weighed_fit(
        evidence.votes, msgspec.structs.replace(weighing, weigh_judges=False, side_bias=True)
    )
    assert fit.judges is not None and sided.judge_side_biases is not None
    ledger, numbers = evidence.votes.ledger, fit.judges.numbers
    count = int(numbers.max(initial=0)) + 1
    votes = np.bincount(ledger.judge.take(np.unique(pairs.rows)), minlength=count)
    decided = pairs.has_sides() & (pairs.score != 0.5)
    judge = ledger.judge.take(pairs.rows[decided])
    picks, first_picks = np.bincount(judge, minlength=count), sums(judge, pairs.score[decided], count)
    columns = (numbers, fit.judges.agreement, sided.judge_side_biases * POINTS_PER_LOGIT, fit.judges.weight)
    reports = [
        JudgeReport(
            ledger.judges.texts[number] or None,
            int(votes[number]),
            round(agreement, 3),
            round(bias, 1),
            round(weight, 3),
            _flag(weight, first_picks[number], picks[number]),
        )
        for number, agreement, bias, weight in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return sorted(reports, key=lambda report: (-report.votes, report.judge or ""))


def _flag(weight: float, first_picks: float, picks: int) -> str | None:
    if picks >= _ENOUGH_VOTES and max(first_picks, picks - first_picks) >= _ONE_SIDED * picks:
        return f"picks the {'first' if 2 * first_picks > picks else 'second'} side"
    return "unreliable" if weight < _TRUSTED else None
