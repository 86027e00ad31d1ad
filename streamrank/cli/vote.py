"""`streamrank vote`: from a folder or a list to a voting page."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode

import click

from streamrank.cli import options
from streamrank.cli.serve import Site, host_option, hosting, port_option, serving_command

if TYPE_CHECKING:
    from streamrank.web.access import Role
    from streamrank.web.gallery import Gallery

_LOG_HELP = "[default: FOLDER/.streamrank.db, or FILE.streamrank.db]"
_NAMED_AT_MOST = 3


@click.command()
@click.argument("source", metavar="FOLDER|FILE", type=click.Path(exists=True, path_type=Path))
@click.option("--board", help="[default: the folder's or the file's name]")
@click.option("--log", envvar="STREAMRANK_LOG", show_envvar=True, help=_LOG_HELP)
@host_option
@port_option
@options.assignments(help="A setting of the board.")
@click.option("--encoding", help="Of a file that is not Unicode, such as cp1252.")
@click.option("--browser/--no-browser", default=True, help="Open the voting page.")
@serving_command
async def vote(
    source: Path,
    board: str | None,
    log: str | None,
    host: str,
    port: int,
    settings: Sequence[str],
    encoding: str | None,
    browser: bool,
) -> None:
    """Rank a folder of images or a list of lines by voting. Running it again continues.

    With --host 0.0.0.0, it prints a link and a QR code for the room.
    """
    import threading
    import webbrowser

    from streamrank.cli.lifetime import log_to_stderr, unless_stopped
    from streamrank.cli.printing import ranking_text
    from streamrank.log import opened
    from streamrank.processor.hosting import processing
    from streamrank.web import contest

    log_to_stderr("WARNING")
    changes = options.what_if(settings).settings
    gallery = _gallery(source)
    cards = contest.of_folder(source, gallery) if gallery else contest.of_lines(source, encoding)
    name = contest.board_name(source)
    if not log:
        path, name = await contest.earlier_run(source, cards)
        log = str(path)
    if not board and name != contest.board_name(source):
        print(f"Continuing board {name!r}, which ranks the same things. To start again, name a new --board.")
    board, tokens = board or name, contest.tokens_path(source, log)
    async with (
        opened(log, create=True) as kept,
        processing(kept) as processor,
        hosting(
            kept, log, host, port, ready=lambda: processor.ready, gallery=gallery, tokens_file=tokens
        ) as site,
    ):
        await contest.enter(kept, board, cards, changes)
        _announce(site, board, len(cards), log, gallery.left_out if gallery else [])
        if browser:
            # Not the admin's link, since `ps` shows it. A browser in the terminal holds its caller.
            link = _link(site, "vote", board, "voter")
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        await unless_stopped(site.mirror.watch())
        if ranking := site.mirror.ranking(board):
            print(f"\n{ranking_text(ranking)}")


def _gallery(source: Path) -> "Gallery | None":
    from streamrank.web.gallery import Gallery

    return Gallery(source) if source.is_dir() else None


def _link(site: Site, page: str, board: str, role: "Role") -> str:
    """The token follows the #, so that it reaches no server's log."""
    token = site.tokens and site.tokens.shared(role)
    return f"{site.url}/{page}?{urlencode({'board': board})}" + (
        f"#{urlencode({'token': token})}" if token else ""
    )


def _announce(site: Site, board: str, entities: int, log: str, left_out: list[str]) -> None:
    import segno

    from streamrank.cli.tables import printable

    print(printable(f"Board {board!r} has {entities:,} entities. Its votes are kept in {log}"))
    if left_out:
        named = ", ".join(left_out[:_NAMED_AT_MOST]) + (", ..." if len(left_out) > _NAMED_AT_MOST else "")
        print(
            printable(f"Left out {len(left_out):,} that a browser cannot show or that lie elsewhere: {named}")
        )
    room = _link(site, "vote", board, "voter")
    if site.tokens and site.tokens.shared("voter") and sys.stdout.encoding.lower().startswith("utf"):
        segno.make_qr(room).terminal(compact=True)
    print(f"Vote:        {room}")
    print(f"Leaderboard: {_link(site, 'board', board, 'reader')}")
    if site.tokens:
        print(f"Yours alone: {_link(site, 'vote', board, 'admin')}")
    print("Ctrl-C stops, and prints the ranking.", flush=True)
