"""How many comparisons do I need, and which strategy?"""

import dataclasses
import math
import sys
from collections.abc import Sequence
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamrank.cli import options
from streamrank.cli.options import Format
from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions

if TYPE_CHECKING:
    from streamrank.simulation.study import Study, World

_COMPARISONS_PER_ENTITY = 80
_MOST_ENTITIES, _MOST_FLIPPED = 100_000, 5_000


class Instance(StrEnum):
    NORMAL = "normal"
    HOMO = "homo"
    MNL = "mnl"
    RANDOM = "random"
    FLIPPED = "flipped"


@click.command()
@click.argument("votes", required=False)
@click.option(
    "--strategy",
    multiple=True,
    metavar="NAME[:KEY=VALUE...]",
    help="Repeat it, or use commas. [default: adaptive,random]",
)
@click.option(
    "--instance",
    type=click.Choice(Instance, case_sensitive=False),
    help="The judges. [default: normal, or homo with --noise]",
)
@click.option("--entities", type=click.IntRange(2, _MOST_ENTITIES), help="[default: 100]")
@click.option(
    "--spread", type=click.FloatRange(0, 100), help="Of the strengths in normal, in logits. [default: 2]"
)
@click.option(
    "--noise", type=click.FloatRange(0, 0.5), help="Share of wrong answers. [default: homo 0.4, flipped 0.1]"
)
@click.option(
    "--comparisons",
    type=click.IntRange(1),
    help=f"Most per run. [default: {_COMPARISONS_PER_ENTITY} per entity]",
)
@click.option(
    "--advisory",
    type=click.IntRange(1),
    help="Also run each strategy after this many votes of a cheap judge.",
)
@click.option(
    "--agreement",
    type=click.FloatRange(-1, 1),
    help="An advisory pool's correlation with the truth. [default: 0.8]",
)
@click.option("--batch", type=click.IntRange(1), default=25, help="Questions open at once.")
@click.option("--seeds", type=click.IntRange(1, 10**6), help="Runs of each. [default: 4]")
@options.assignments(help="A setting for every strategy.")
@click.option(
    "--tables", help="Instead, the documented tables: all, or of order,top,lists,intervals,proof,fixed."
)
@click.option("--plot", type=options.PATH, help="Draw error against comparisons to this file.")
@options.output
@options.reading
def simulate(
    reading: ReadOptions,
    votes: str | None,
    strategy: Sequence[str],
    instance: Instance | None,
    entities: int | None,
    spread: float | None,
    noise: float | None,
    comparisons: int | None,
    advisory: int | None,
    agreement: float | None,
    batch: int,
    seeds: int | None,
    settings: Sequence[str],
    tables: str | None,
    plot: Path | None,
    output: Format,
) -> None:
    """Run strategies side by side on simulated judges.

    VOTES is a vote file to resample the judges from.
    """
    from streamrank.cli.simulate_show import run_and_show
    from streamrank.simulation.study import Study, doubling_to
    from streamrank.simulation.trial import AGREEMENT

    shaping = {"--instance": instance, "--entities": entities, "--spread": spread, "--noise": noise}
    if tables is not None:
        chosen = {"a file": votes, "--strategy": strategy, "--comparisons": comparisons, "--set": settings}
        _refuse("--tables", shaping | chosen | {"--advisory": advisory, "--agreement": agreement})
        run_and_show(_published(tables, seeds), plot, output)
        return
    shared = options.what_if(settings).settings
    contenders = _contenders(strategy or [shared.get("strategy") or "adaptive,random"])
    if advisory:
        _refuse("--advisory", {"--set pools": shared.get("pools")})
        cheap = {"pools": {"cheap": {"advisory": True, "budget": advisory}}}
        contenders |= {f"{label} + advisory": own | cheap for label, own in contenders.items()}
    if agreement is not None and (math.isnan(agreement) or not (advisory or shared.get("pools"))):
        raise StreamrankError("--agreement takes a number, and needs --advisory or --set pools=...")
    if votes is None:
        title, world = _instance(instance, entities or 100, spread, noise)
    else:
        _refuse("a vote file", shaping)
        title, world = _resampled(votes, reading)
    marks = doubling_to(comparisons or _COMPARISONS_PER_ENTITY * len(world(0).truth))
    agreement = AGREEMENT if agreement is None else agreement
    run_and_show(
        [Study(title, world, contenders, marks, range(seeds or 4), batch, shared, agreement)], plot, output
    )


def _contenders(texts: Sequence[str]) -> dict[str, dict[str, Any]]:
    labels = [label.strip() for text in texts for label in text.split(",")]
    return {label: dict(options.what_if(f"strategy={label}".split(":")).settings) for label in labels}


def _instance(
    instance: Instance | None, entities: int, spread: float | None, noise: float | None
) -> tuple[str, "World"]:
    from streamrank.simulation import instances

    instance = instance or (Instance.NORMAL if noise is None else Instance.HOMO)
    make, takes = instances.BY_NAME[instance]
    given = {name: value for name, value in (("spread", spread), ("noise", noise)) if value is not None}
    _refuse(f"--instance {instance}", {f"--{name}": value for name, value in given.items() if name != takes})
    if any(map(math.isnan, given.values())):
        raise StreamrankError(f"--{takes} takes a number")
    if instance is Instance.FLIPPED and entities > _MOST_FLIPPED:
        raise StreamrankError(
            f"flipped is scored on every pair, so it takes at most {_MOST_FLIPPED:,} entities"
        )
    title = ", ".join([f"{instance} {entities}", *(f"{name} {value:g}" for name, value in given.items())])
    return title, partial(make, entities, **given)


def _resampled(path: str, reading: ReadOptions) -> tuple[str, "World"]:
    from streamrank.cli.sources import folded_file
    from streamrank.files.records import listed
    from streamrank.simulation.resampled import Recording, Resampled
    from streamrank.store.controls import AS_LOGGED

    fold = folded_file(path, reading, AS_LOGGED)
    if len(boards := fold.names()) != 1:
        remedy = f" ({listed(boards)}): give --board NAME to pool them, or a file of one" if boards else ""
        raise StreamrankError(f"{path} holds {len(boards):,} boards{remedy}")
    evidence = fold.board(boards[0]).evidence
    recording = Recording(evidence)
    if unlinked := len(evidence.active) - len(recording.strengths):
        print(f"Left out: {unlinked:,} entities that no votes link to the largest group.", file=sys.stderr)
    return f"{boards[0]} {len(recording.strengths)}", partial(Resampled, recording)


def _published(names: str, seeds: int | None) -> list["Study"]:
    from streamrank.simulation.published import TABLES

    wanted = list(TABLES) if names == "all" else [name.strip() for name in names.split(",")]
    if unknown := set(wanted) - TABLES.keys():
        raise StreamrankError(f"no table {min(unknown)!r}: give all, or some of {','.join(TABLES)}")
    studies = [study for name in wanted for study in TABLES[name]()]
    if seeds:
        return [dataclasses.replace(s, seeds=range(s.seeds.start, s.seeds.start + seeds)) for s in studies]
    return studies


def _refuse(mode: str, others: dict[str, Any]) -> None:
    if given := [name for name, value in others.items() if value not in (None, ())]:
        raise StreamrankError(f"{given[0]} does not go with {mode}")
