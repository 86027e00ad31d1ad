"""An explanation in words."""

from collections.abc import Iterator

from streamrank.cli.tables import printable, table
from streamrank.files.records import counted
from streamrank.insight.explain import Explanation, Results, Subject


def explanation_text(explanation: Explanation) -> str:
    return "\n".join(_lines(explanation))


def _lines(explanation: Explanation) -> Iterator[str]:
    a, b = explanation.a, explanation.b
    yield from _subject(a, explanation.confidence)
    if b is None or explanation.head_to_head is None:
        rows = [
            [each.opponent or "", str(each.wins), str(each.losses), str(each.ties)] for each in a.opponents
        ]
        if rows:
            yield "\n" + table(["opponent", "wins", "losses", "ties"], rows, left=["opponent"])
    else:
        yield from _subject(b, explanation.confidence)
        first, second = printable(a.entry.entity), printable(b.entry.entity)
        yield f"\nHead to head, {first} has {_record(explanation.head_to_head)}."
        yield f"The chance that {first} is better than {second} is {explanation.chance_a_is_better:.1%}."
        if not explanation.comparable:
            yield "No votes link the two, so that chance rests on the prior."
    if hold := explanation.hold:
        few = f"{hold.judges:,} of the {counted(hold.of_judges, 'judge')} ({counted(hold.votes, 'vote')})"
        yield f"\nWithout {few}, {printable(hold.rival)} would pass {printable(hold.leader)}."
    if explanation.judges:
        yield f"\nThe judges who move {'the gap' if b else 'the rating'} most:"
        rows = [[each.judge or "-", f"{each.votes:,}", f"{each.points:+.1f}"] for each in explanation.judges]
        yield table(["judge", "votes", "points"], rows, left=["judge"])


def _subject(subject: Subject, confidence: float) -> Iterator[str]:
    entry = subject.entry
    interval = "" if entry.low is None else f" ({entry.low:.0f} to {entry.high:.0f})"
    yield f"{printable(entry.entity)}: rank {entry.rank}, rating {entry.rating:.1f}{interval}"
    yield f"  Record: {_record(subject.record)}."
    yield f"  Ranks possible at {confidence * 100:.10g}%: {subject.best_rank} to {subject.worst_rank}."
    for verb, others in (("beat", subject.proven_over), ("lose to", subject.proven_under)):
        if others:
            yield f"  Proven to {verb} {printable(', '.join(others))}."


def _record(results: Results) -> str:
    return f"{results.wins:,} won, {results.losses:,} lost, {results.ties:,} tied"
