"""The `audit` command."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from streamrank.cli import options
from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from streamrank.audit.check import Finding
    from streamrank.messages.outputs import Ranking
    from streamrank.tables.rejects import RejectCounts

_MOST_DIFFERENCES, _MOST_BOARDS = 10, 50
# Any other failure is 1, and 2 is a mistake in the command line.
OTHER_ALGORITHM, BEFORE_A_PRUNE = 3, 4


@click.command()
@options.any_board
@options.log
@click.option(
    "--ranking",
    type=options.PATH,
    help="Rankings saved as JSON, to check instead. --log may then be an export.",
)
@options.view
@options.asynchronous
async def audit(board: str | None, log: str, ranking: Path | None, view: str | None) -> None:
    """Check published or saved rankings against a replay. Exits 0 only if they agree.

    It exits 3 if only the numbers of another algorithm differ, and 4 for a ranking from before a prune.

    Without BOARD, it takes every board.
    """
    from streamrank.audit.check import Intake, audit_published, audit_saved
    from streamrank.cli.progress import reading_bar
    from streamrank.files.records import counted
    from streamrank.log import opened

    if ranking is None:
        async with opened(log) as live, reading_bar("Auditing", live, board) as advance:
            findings = await audit_published(live, board, advance, intake := Intake(live), view)
        if view is not None and not findings:
            raise StreamrankError(f"no view {view!r} is published: set `views`, and start `streamrank run`")
    else:
        saved = _saved(ranking, board, view)
        async with options.readable(log) as source, reading_bar("Auditing", source, board) as advance:
            findings = await audit_saved(source, saved, advance, intake := Intake(source))
    is_whole = board is None and ranking is None
    print_rejects(
        intake.rejects, "in the log" if is_whole else "in the partitions that were read", sys.stdout
    )
    if is_whole and (uncopied := intake.uncopied):
        print(f"Not counted yet: {counted(uncopied, 'record')} that a worker has still to forward.")
    report(findings)


def print_rejects(rejects: "RejectCounts", where: str, out: TextIO) -> None:
    from streamrank.cli.tables import printable
    from streamrank.files.records import counted

    if rejects.total:
        lines = [f"Rejected {where}: {counted(rejects.total, 'record')}.", *map(printable, rejects.reasons())]
        print("\n  ".join(lines), file=out)


def report(findings: list["Finding"]) -> None:
    """Raises unless something was proven and nothing differs."""
    from streamrank.cli.tables import printable
    from streamrank.files.records import counted

    wrong = [finding for finding in findings if finding.differences and not finding.is_before_prune]
    pruned = [finding for finding in findings if finding.is_before_prune]
    older = [finding for finding in findings if finding.made_by and not finding.differences]
    proven = [finding for finding in findings if finding.offset is not None and not finding.differences]
    for finding in findings if len(findings) <= _MOST_BOARDS else (wrong + pruned + older)[:_MOST_BOARDS]:
        print(printable(f"{_subject(finding)}: {_verdict(finding)}"))
        details = [] if finding.is_before_prune else finding.differences or finding.movement
        for difference in details[:_MOST_DIFFERENCES]:
            print(f"  {printable(difference)}")
        if (more := len(details) - _MOST_DIFFERENCES) > 0:
            print(f"  ... and {more:,} more")
    sys.stdout.flush()
    if wrong:
        first = f"{_subject(wrong[0])}: {wrong[0].differences[0]}"
        raise StreamrankError(
            f"the audit failed on {counted(len({each.board for each in wrong}), 'board')}; first, {first}"
        )
    if pruned:
        print(
            f"Not checked: {counted(len(pruned), 'ranking')} from before a prune. Audit against the file "
            "that `prune --export` saved, with --ranking and --log FILE.",
            file=sys.stderr,
        )
        sys.exit(BEFORE_A_PRUNE)
    if older:
        releases = " and ".join(sorted({finding.made_by or "" for finding in older}))
        print(
            printable(
                f"The events, digest and settings of {counted(len(older), 'ranking')} match the log, but "
                f"another algorithm made the numbers. To reproduce those, audit with streamrank {releases}."
            )
        )
        sys.exit(OTHER_ALGORITHM)
    if not proven:
        raise StreamrankError("nothing is published to audit: start `streamrank run`, or give --ranking")
    lag = sum(finding.lag for finding in findings)
    later = f" The log has {counted(lag, 'later event')}." if lag else ""
    print(f"Audit passed: {counted(len(proven), 'ranking')} checked against the replay.{later}")


def _subject(finding: "Finding") -> str:
    return f"{finding.board} ({finding.restriction})" if finding.restriction else finding.board


def _verdict(finding: "Finding") -> str:
    if finding.is_before_prune:
        return "from before a prune, so the log no longer has all of its votes"
    if finding.differences:
        return "DIFFERS from the replay"
    if finding.made_by:
        numbers = "differ" if finding.movement else "are the same"
        return f"its evidence equals the log to offset {finding.offset}; today's numbers {numbers}"
    if finding.offset is None:
        return f"not published yet; lag {finding.lag:,}"
    rows = f" and its {finding.rows:,} rating rows equal" if finding.rows else " equals"
    return f"ok, the ranking{rows} the replay to offset {finding.offset}; lag {finding.lag:,}"


def _saved(path: Path, board: str | None, view: str | None) -> list["Ranking"]:
    """One ranking, one a line, or a list of them."""
    import msgspec

    from streamrank.messages.outputs import Ranking

    data = path.read_bytes()
    try:
        values = msgspec.json.Decoder().decode_lines(data.decode(json.detect_encoding(data)))
        rankings = msgspec.convert(
            [each for v in values for each in (v if type(v) is list else [v])], list[Ranking]
        )
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise StreamrankError(
            f"{path} does not hold rankings as `--format json` prints them: {error}"
        ) from None
    if not (rankings := [ranking for ranking in rankings if board in (None, ranking.board)]):
        raise StreamrankError(f"{path} holds no ranking" + (f" of board {board!r}" if board else ""))
    if not (rankings := [ranking for ranking in rankings if view in (None, ranking.view)]):
        raise StreamrankError(f"{path} holds no ranking of view {view!r}")
    return rankings
