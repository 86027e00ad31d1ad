"""Commands that print rankings."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from streamrank.cli import options
from streamrank.cli.options import Format
from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions

if TYPE_CHECKING:
    from streamrank.engine.state import BoardState


@click.command()
@click.argument("file")
@options.settings
@options.where
@options.output
@options.top
@options.reading
def rank(
    file: str,
    reading: ReadOptions,
    settings: Sequence[str],
    where: Sequence[str],
    output: Format,
    top: int | None,
) -> None:
    """Rank a file, without a log.

    FILE holds votes or events, and - is standard input.
    """
    from streamrank.cli.sources import folded_file

    fold = folded_file(file, reading, options.what_if(settings, where))
    _print([fold.board(name) for name in fold.names()], output, top, where)


@click.command()
@options.any_board
@options.log
@options.view
@options.output
@options.top
@options.asynchronous
async def show(board: str | None, log: str, view: str | None, output: Format, top: int | None) -> None:
    """Print what is published now.

    Without BOARD, it takes every board.
    """
    from streamrank.cli.auditing import print_rejects
    from streamrank.cli.printing import entry_limit, print_rankings
    from streamrank.log import opened
    from streamrank.log.port import LogError
    from streamrank.tables.pagination import whole_rankings
    from streamrank.tables.rejects import recent_rejects

    async with opened(log) as source:
        rankings = await whole_rankings(source, board, entry_limit(output, top), view)
        # A reader of rankings need have no rights on the rejects.
        with suppress(LogError):
            print_rejects(await recent_rejects(source), "lately, on all boards", sys.stderr)
    if not rankings:
        nothing = "nothing is published" + ("" if board is None else f" for board {board!r}")
        nothing += "" if view is None else f" under view {view!r}"
        raise StreamrankError(f"{nothing}: start `streamrank run`, or use `streamrank replay`")
    print_rankings(rankings, output)


@click.command()
@options.any_board
@options.log
@options.until
@options.settings
@options.where
@options.view
@options.output
@options.top
@options.asynchronous
async def replay(
    board: str | None,
    log: str,
    until: str | None,
    settings: Sequence[str],
    where: Sequence[str],
    view: str | None,
    output: Format,
    top: int | None,
) -> None:
    """Rebuild rankings from the log, or an export of it, alone.

    Without BOARD, it takes every board.
    """
    from streamrank.cli.progress import reading_bar
    from streamrank.engine.replay import replay_boards

    if view is not None and where:
        raise StreamrankError("--view does not go with --where: a view is a filter already")
    point, what_if = options.point(until), options.what_if(settings, where)
    async with options.readable(log) as source, reading_bar("Replaying", source, board) as advance:
        boards = await replay_boards(source, board, point, what_if, advance)
    if not boards:
        print("The log has no boards" + (" at that point." if until else "."), file=sys.stderr)
    elif view is not None:
        # If no board has the view, the first says which it does have.
        boards = [each.view(view) for each in [b for b in boards if view in b.settings.views] or boards[:1]]
    _print(boards, output, top, where)


def _print(boards: list["BoardState"], output: Format, top: int | None, where: Sequence[str]) -> None:
    from streamrank.cli.printing import entry_limit, print_rankings
    from streamrank.engine.state import standings_of

    if where and not any(board.has_votes for board in boards):
        raise StreamrankError(f"no vote has the tags {', '.join(where)}")
    boards.sort(key=lambda board: board.name)
    limit = entry_limit(output, top)
    ranked = standings_of(boards, hashed=output is Format.JSON)
    print_rankings((standings.ranking(limit) for standings in ranked), output)
