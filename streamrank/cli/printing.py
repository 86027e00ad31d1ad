"""Rankings as a table, JSON or CSV."""

import sys
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from streamrank.cli.options import Format
from streamrank.cli.tables import printable, table
from streamrank.files.csv_out import write_csv
from streamrank.files.records import counted
from streamrank.messages import codec
from streamrank.messages.outputs import Entry, Ranking

_TABLE_ENTRIES = 100
_CSV_FIELDS = ("entity", "rank", "rating", "low", "high", "comparisons", "component")
_SHOWN_POSITIONS = 10


def entry_limit(output: Format, top: int | None) -> int | None:
    return top or (_TABLE_ENTRIES if output is Format.TABLE else None)


def print_rankings(rankings: Iterable[Ranking], output: Format) -> None:
    if output is Format.JSON:
        print_json(rankings)
    elif output is Format.CSV:
        rows = (
            (r.board, *(getattr(entry, name) for name in _CSV_FIELDS))
            for r in rankings
            for entry in r.entries
        )
        write_csv(("board", *_CSV_FIELDS), rows, sys.stdout.buffer)
    else:
        for index, ranking in enumerate(rankings):
            sys.stdout.write(("\n" if index else "") + ranking_text(ranking) + "\n")


def print_json(messages: Iterable[object]) -> None:
    for message in messages:
        sys.stdout.buffer.write(codec.encode(message) + b"\n")


def print_rows(rows: Sequence[msgspec.Struct], kind: type[msgspec.Struct], output: Format) -> None:
    """Flat structs, one a line."""
    cells = [msgspec.structs.astuple(row) for row in rows]
    if output is Format.JSON:
        print_json(rows)
    elif output is Format.CSV:
        write_csv(kind.__struct_fields__, cells, sys.stdout.buffer)
    else:
        header = [name.replace("_", " ") for name in kind.__struct_fields__]
        left = [
            name for place, name in enumerate(header) if any(isinstance(row[place], str) for row in cells)
        ]
        print(table(header, [["-" if cell is None else str(cell) for cell in row] for row in cells], left))


def ranking_text(ranking: Ranking) -> str:
    settings = ranking.settings
    has_intervals, has_components = settings.model != "elo", ranking.components > 1
    header = [
        "rank",
        "entity",
        "rating",
        f"{settings.confidence * 100:.10g}% interval",
        "comparisons",
        "component",
    ]
    rows = [_cells(entry) for entry in ranking.entries]
    kept = [0, 1, 2, *([3] if has_intervals else []), 4, *([5] if has_components else [])]
    body = table([header[i] for i in kept], [[row[i] for i in kept] for row in rows], left=["entity"])
    entities = "1 entity" if ranking.entities == 1 else f"{ranking.entities:,} entities"
    subject = f"{ranking.board} ({ranking.restriction})" if ranking.restriction else ranking.board
    title = f"{printable(subject)}: {entities}, {counted(ranking.events, 'event')}"
    return "\n".join(
        [f"{title} to offset {ranking.offset} ({settings.model})", body, *map(printable, _remarks(ranking))]
    )


def _cells(entry: Entry) -> list[str]:
    name = entry.entity if entry.name in (None, entry.entity) else f"{entry.name} ({entry.entity})"
    interval = "" if entry.low is None else f"{entry.low:.0f} to {entry.high:.0f}"
    return [
        str(entry.rank),
        name,
        f"{entry.rating:.1f}",
        interval,
        f"{entry.comparisons:,}",
        str(entry.component),
    ]


def _remarks(ranking: Ranking) -> Iterator[str]:
    if ranking.error:
        yield f"This board could not be ranked: {ranking.error}"
    if (hidden := ranking.entities - len(ranking.entries)) > 0:
        yield f"... and {hidden:,} more: use --top, or --format csv."
    if ranking.components > 1:
        yield (
            f"{ranking.components:,} components: no votes link them, "
            "so ratings in different components cannot be compared."
        )
    if ranking.doubt is not None and ranking.entities > 1:
        yield f"Doubt: {ranking.doubt:.1%} of pairs are expected to be in the wrong order."
    if ranking.side_bias is not None:
        yield f"Being shown first is worth {ranking.side_bias:+.0f} points."
    for feature, points in ranking.controls.items():
        yield f"Ranked as if {feature} were equal. One unit of it is worth {points:+.3g} points."
    if ranking.position_effects:
        effects = ", ".join(f"{effect:.0f}" for effect in ranking.position_effects[:_SHOWN_POSITIONS])
        yield f"The first positions are worth {effects} points."
    if ranking.unjoined_clicks:
        yield f"Not counted: {counted(ranking.unjoined_clicks, 'click')} that no impression showed."
    if ranking.proven:
        yield f"Proven so far: {counted(len(ranking.proven), 'pair')}."
    if ranking.cycle:
        yield f"A proven cycle: {' > '.join([*ranking.cycle, ranking.cycle[0]])}."
    if ranking.contradictions is not None:
        yield f"The order contradicts {counted(ranking.contradictions, 'answer')}."
    if ranking.note:
        yield ranking.note
    if ranking.settled:
        yield f"Settled: {ranking.reason}."
