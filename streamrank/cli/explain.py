"""Commands that say why a ranking is as it is."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamrank.cli import options
from streamrank.cli.options import (
    DEFAULT_LOG,
    Format,
    FormatOption,
    LogUrl,
    OneBoard,
    Set,
    Until,
    Where,
    command,
)
from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from streamrank.engine.state import BoardState


@command
async def explain(
    board: OneBoard,
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str | None, typer.Argument(metavar="[B]")] = None,
    log: LogUrl = DEFAULT_LOG,
    until: Until = None,
    settings: Set = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show the record behind a rating, the ranks it could hold, and the chance that A is better than B."""
    from streamrank.cli.explanations import explanation_text
    from streamrank.cli.printing import print_json
    from streamrank.insight.explain import explain as explained

    if output is Format.CSV:
        raise StreamrankError("an explanation is not one table: use --format table or json")
    explanation = explained(await _replayed(log, board, until, settings), a, b)
    if output is Format.JSON:
        print_json([explanation])
    else:
        print(explanation_text(explanation))


@command
async def judges(
    board: Annotated[
        str | None, typer.Argument(metavar="[BOARD]", help="Needed if the log has several.")
    ] = None,
    log: LogUrl = DEFAULT_LOG,
    until: Until = None,
    settings: Set = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """List each judge's votes, agreement, side bias and weight, and flag the suspect ones."""
    from streamrank.cli.printing import print_rows
    from streamrank.insight.judges import JudgeReport, judge_reports

    print_rows(judge_reports(await _replayed(log, board, until, settings)), JudgeReport, output)


@command
async def diff(
    board: OneBoard,
    start: Annotated[str, typer.Argument(metavar="FROM", help="An offset or an append time.")],
    end: Annotated[str | None, typer.Argument(metavar="[TO]", help="The end of the log if left out.")] = None,
    log: LogUrl = DEFAULT_LOG,
    settings: Set = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show how ranks and ratings changed between two points of the log."""
    from streamrank.cli.printing import print_rows
    from streamrank.insight.changes import Change, changes

    before = (await _replayed(log, board, start, settings, "FROM")).standings().ranking()
    after = (await _replayed(log, board, end, settings, "TO")).standings().ranking()
    print(
        f"From offset {before.offset} to {after.offset}: {after.events - before.events:+,} events.",
        file=sys.stderr,
    )
    for name in after.settings.__struct_fields__:
        if (was := getattr(before.settings, name)) != (now := getattr(after.settings, name)):
            print(f"Setting {name} went from {was} to {now}.", file=sys.stderr)
    print_rows(changes(before, after), Change, output)


@command
async def history(
    board: OneBoard,
    log: LogUrl = DEFAULT_LOG,
    plot: Annotated[Path | None, typer.Option(help="Draw to this .png, .svg or .pdf file.")] = None,
    points: Annotated[int, typer.Option(min=1, max=10_000)] = 20,
    top: Annotated[int, typer.Option(min=1, help="How many of today's leaders to follow.")] = 8,
    settings: Set = None,
    where: Where = None,
    output: FormatOption = Format.TABLE,
) -> None:
    """Show or plot the leaders' ratings over time."""
    from streamrank.cli.printing import print_rows
    from streamrank.cli.progress import reading_bar
    from streamrank.insight.history import Sample, draw, samples
    from streamrank.insight.history import history as rankings_over_time

    async with options.readable(log) as source, reading_bar("Replaying", source, board) as advance:
        rankings = await rankings_over_time(source, board, points, options.what_if(settings, where), advance)
    found = samples(rankings, top)
    if plot:
        draw(board, found, plot)
        print(f"Drew {plot}.", file=sys.stderr)
    else:
        print_rows(found, Sample, output)


async def _replayed(
    url: str, board: str | None, until: str | None, settings: list[str] | None, flag: str = "--until"
) -> "BoardState":
    from streamrank.cli.progress import reading_bar
    from streamrank.engine.replay import replay_boards
    from streamrank.files.records import listed

    point, what_if = options.point(until, flag), options.what_if(settings)
    async with options.readable(url) as log, reading_bar("Replaying", log, board) as advance:
        boards = await replay_boards(log, board, point, what_if, advance)
    if len(boards) != 1:
        raise StreamrankError(f"name a board; the log has {listed([each.name for each in boards]) or 'none'}")
    return boards[0]
