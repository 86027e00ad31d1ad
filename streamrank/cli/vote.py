"""`streamrank vote`: from a folder or a list to a voting page."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlencode

import typer

from streamrank.cli.options import what_if
from streamrank.cli.serve import (
    LOOPBACK,
    PORT,
    Host,
    Port,
    Site,
    hosting,
    serving_command,
)

if TYPE_CHECKING:
    from streamrank.web.access import Role

_LOG_HELP = "[default: FOLDER/.streamrank.db, or FILE.streamrank.db]"
_NAMED_AT_MOST = 3


@serving_command
async def vote(
    source: Annotated[
        Path, typer.Argument(metavar="FOLDER|FILE", exists=True, help="Images, or an entity a line.")
    ],
    board: Annotated[str | None, typer.Option(help="[default: the folder's or the file's name]")] = None,
    log: Annotated[str | None, typer.Option(envvar="STREAMRANK_LOG", help=_LOG_HELP)] = None,
    host: Host = LOOPBACK,
    port: Port = PORT,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting of the board.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(help="Of a file that is not Unicode, such as cp1252.")
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the voting page.")] = True,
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
    from streamrank.web.gallery import Gallery

    log_to_stderr("WARNING")
    changes = what_if(settings).settings
    gallery = Gallery(source) if source.is_dir() else None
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
