"""Commands that say why a ranking is as it is."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamrank.cli import options
from streamrank.cli.options import Format
from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from streamrank.engine.state import BoardState


@click.command()
@click.argument("board")
@click.argument("a")
@click.argument("b", required=False)
@options.log
@options.until
@options.settings
@options.output
@options.asynchronous
async def explain(
    board: str, a: str, b: str | None, log: str, until: str | None, settings: Sequence[str], output: Format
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


@click.command()
@options.any_board
@options.log
@options.until
@options.settings
@options.output
@options.asynchronous
async def judges(
    board: str | None, log: str, until: str | None, settings: Sequence[str], output: Format
) -> None:
    """List each judge's votes, agreement, side bias and weight, and flag the suspect ones.

    BOARD is needed if the log has several.
    """
    from streamrank.cli.printing import print_rows
    from streamrank.insight.judges import JudgeReport, judge_reports

    print_rows(judge_reports(await _replayed(log, board, until, settings)), JudgeReport, output)


@click.command()
@click.argument("board")
@click.argument("start", metavar="FROM")
@click.argument("end", required=False, metavar="[TO]")
@options.log
@options.settings
@options.output
@options.asynchronous
async def diff(
    board: str, start: str, end: str | None, log: str, settings: Sequence[str], output: Format
) -> None:
    """Show how ranks and ratings changed between two points of the log.

    FROM and TO are offsets or append times. Without TO, it goes to the end of the log.
    """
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


@click.command()
@click.argument("board")
@options.log
@click.option("--plot", type=options.PATH, help="Draw to this .png, .svg or .pdf file.")
@click.option("--points", type=click.IntRange(1, 10_000), default=20)
@click.option("--top", type=click.IntRange(1), default=8, help="How many of today's leaders to follow.")
@options.settings
@options.where
@options.output
@options.asynchronous
async def history(
    board: str,
    log: str,
    plot: Path | None,
    points: int,
    top: int,
    settings: Sequence[str],
    where: Sequence[str],
    output: Format,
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
    url: str, board: str | None, until: str | None, settings: Sequence[str], flag: str = "--until"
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
