"""The `prune` command."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamrank.cli import options
from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from streamrank.pruning import Survey
    from streamrank.pruning.criteria import Criteria

_DAY_MS = 86_400_000
_KAFKA_KEEPS_BYTES = (
    "No client can read them now, but Kafka drops only whole segments from its disks. To be sure of the "
    "bytes, run this again after `segment.ms`: a day on topics that this release created, and a week by "
    "Kafka's default."
)


@click.command()
@options.log
@click.option(
    "--keep-days",
    type=click.FloatRange(0, 100_000),
    help="Remove the votes appended more than this many days ago.",
)
@click.option(
    "--before", metavar="TIME", help="Remove the votes appended before this. A date means its start."
)
@click.option(
    "--forget", multiple=True, metavar="JUDGE", help="Remove this judge's votes and name. Repeatable."
)
@click.option(
    "--export", type=options.PATH, metavar="FILE", help="First save the log here. It is gzipped if named .gz."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@options.asynchronous
async def prune(
    log: str,
    keep_days: float | None,
    before: str | None,
    forget: Sequence[str],
    export: Path | None,
    yes: bool,
) -> None:
    """Remove old votes, or one person's, for good. Workers may go on running."""
    from streamrank import pruning
    from streamrank.cli.progress import progress_bar
    from streamrank.files.records import counted
    from streamrank.log import is_kafka, opened

    criteria = _criteria(keep_days, before, forget)
    if export:
        pruning.archive.check_writable(export)
    async with opened(log) as source:
        with progress_bar("Reading", None) as advance:
            found = await pruning.survey(source, criteria, advance)
        print(_summary(found), flush=True)
        if not (yes or found.finds_nothing or _agrees(export)):
            raise StreamrankError("nothing was removed. Answer yes, or give --yes, to go on")
        with progress_bar("Pruning", None) as advance:
            outcome = await pruning.prune(source, found, export, advance)
    if outcome.export:
        print(
            f"Saved and verified {outcome.export}."
            + (" It still holds their votes and name." if forget else "")
        )
    if outcome.removed:
        print(f"Removed {counted(outcome.removed, 'record')}.")
        if forget and is_kafka(log):
            print(_KAFKA_KEEPS_BYTES)
    if outcome.mentions_left:
        left = counted(outcome.mentions_left, "record")
        print(
            f"Left: {left} with that name in a field other than `judge`, such as a tag, an id or an entity."
        )


def _criteria(keep_days: float | None, before: str | None, judges: Sequence[str]) -> "Criteria":
    from streamrank.messages import limits
    from streamrank.pruning.criteria import Criteria

    if [keep_days is not None, before is not None, bool(judges)].count(True) != 1:
        raise StreamrankError("say what to remove, with one of --keep-days, --before and --forget")
    if judges:
        if not all(judges) or len(judges) > limits.LIST_LENGTH:
            raise StreamrankError(f"--forget takes a judge's name, up to {limits.LIST_LENGTH:,} times")
        return Criteria(judges=frozenset(judges))
    now = time.time_ns() // 1_000_000
    if keep_days is not None:
        if math.isnan(keep_days):
            raise StreamrankError("--keep-days takes a number")
        return Criteria(now - round(keep_days * _DAY_MS))
    moment = options.point(before, "--before", day_ends=False).time
    if moment is None:
        raise StreamrankError(
            f"--before takes a time, such as 2024-01-31 or epoch milliseconds; not {before!r}"
        )
    return Criteria(min(moment, now))


def _summary(found: "Survey") -> str:
    from datetime import UTC, datetime, timedelta

    from streamrank.files.records import counted
    from streamrank.pruning.criteria import Fate

    if found.finds_nothing:
        return "Nothing to remove." + (" No record has that judge." if found.criteria.judges else "")
    since = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=found.criteria.before or 0)
    moment, boards = since.isoformat(timespec="seconds"), counted(len(found.boards), "board")
    lines = {
        Fate.OLD_VOTE: ("vote", f"appended before {moment}, on {boards}, with any repeats of them"),
        Fate.OLD_INVALID: ("invalid record", f"from before {moment}"),
        Fate.THEIR_VOTE: ("vote", f"of theirs, on {boards}, with any clicks on their impressions"),
        Fate.NAMES_THEM: (
            "retraction or invalid record",
            "with their name. Votes that they send later will count",
        ),
        Fate.LOSES_JUDGE: ("`judge` field", "of their settings and descriptions, which themselves stay"),
    }
    listed = [
        f"  {counted(found.fates[fate], noun)} {rest}"
        for fate, (noun, rest) in lines.items()
        if found.fates[fate]
    ]
    return "\n".join([f"Of {counted(found.fates.total(), 'record')} in the log, this will remove:", *listed])


def _agrees(export: Path | None) -> bool:
    try:
        return click.confirm(f"It cannot be undone{'' if export else ', and no copy is saved'}. Go on?")
    except click.Abort:
        return False
