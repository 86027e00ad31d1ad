"""The command that says whether the ratings predict."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamrank.cli import options
from streamrank.cli.options import Format
from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions

if TYPE_CHECKING:
    from streamrank.engine.state import BoardState
    from streamrank.insight.evaluation import Score
    from streamrank.store.controls import Query


@click.command()
@click.argument("source")
@click.option("--holdout", default=0.25, help="The share of each board's latest votes to predict.")
@click.option(
    "--labels", type=options.PATH, help="A table of board, entity and label, for NDCG. Higher is better."
)
@click.option("--depth", type=click.IntRange(1), default=5, help="The places that NDCG looks at.")
@options.settings
@options.where
@options.output
@options.reading
def evaluate(
    source: str,
    reading: ReadOptions,
    holdout: float,
    labels: Path | None,
    depth: int,
    settings: Sequence[str],
    where: Sequence[str],
    output: Format,
) -> None:
    """Predict the latest votes or clicks from the earlier ones, beside simpler methods.

    SOURCE is a file of votes or events, a log, or - for standard input.
    """
    from streamrank.cli.printing import print_rows
    from streamrank.files.labels import read_labels
    from streamrank.insight import evaluation

    if not 0 < holdout < 1:
        raise StreamrankError(f"--holdout is a share between 0 and 1, such as 0.25; not {holdout:g}")
    boards = _boards(source, reading, options.what_if(settings, where))
    grades = None if labels is None else read_labels(labels, [board.name for board in boards], reading)
    if grades is not None:
        used = sum((board.name, name) in grades for board in boards for name in board.evidence.names)
        print(f"Labels that name an entity of their board: {used:,} of {len(grades):,}.", file=sys.stderr)
    scores = evaluation.evaluate(boards, holdout, grades, depth)
    if output is Format.TABLE:
        print(_text(scores, depth))
    else:
        print_rows(scores, evaluation.Score, output)


def _boards(source: str, reading: ReadOptions, what_if: "Query") -> list["BoardState"]:
    import asyncio

    from streamrank.cli.progress import reading_bar
    from streamrank.cli.sources import folded_file
    from streamrank.engine.replay import END, replay_boards
    from streamrank.log import is_log

    async def replayed() -> list["BoardState"]:
        async with options.readable(source) as log, reading_bar("Replaying", log, reading.board) as advance:
            return await replay_boards(log, reading.board, END, what_if, advance)

    if is_log(source):
        if reading != ReadOptions(board=reading.board, encoding=reading.encoding):
            raise StreamrankError("a log needs no options for reading a file, except --board to choose one")
        return asyncio.run(replayed())
    fold = folded_file(source, reading, what_if)
    return [fold.board(name) for name in fold.names()]


def _text(scores: list["Score"], depth: int) -> str:
    from itertools import groupby

    from streamrank.cli.tables import table
    from streamrank.files.records import counted

    parts = []
    for evidence, found in groupby(scores, lambda score: score.evidence):
        ours, *_ = own = list(found)
        columns = {
            "method": [score.method for score in own],
            "log loss": [f"{score.log_loss:.4f}" for score in own],
            "streamrank is": [_verdict(s.log_loss - ours.log_loss, s.log_loss_margin) for s in own],
        }
        if ours.ndcg is not None:
            columns[f"NDCG@{depth}"] = [f"{score.ndcg:.4f}" for score in own]
            columns["streamrank is "] = [_verdict(ours.ndcg - (s.ndcg or 0), s.ndcg_margin) for s in own]
        held = counted(ours.held_out, "vote" if evidence == "votes" else "clicked list")
        left = ["method", "streamrank is", "streamrank is "]
        parts.append(f"{held} held out\n{table(list(columns), zip(*columns.values(), strict=True), left)}")
    return "\n\n".join(parts)


def _verdict(lead: float, margin: float | None) -> str:
    if margin is None:
        return ""
    word = "level" if abs(lead) <= margin else "better" if lead > 0 else "worse"
    return f"{word} ({lead:+.4f} ± {margin:.4f})"
