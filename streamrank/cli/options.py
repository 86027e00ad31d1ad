"""Options that several commands share, and what their text means."""

import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, date, datetime, time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec

import click

from streamrank.errors import StreamrankError
from streamrank.files.options import ReadOptions, flag

if TYPE_CHECKING:
    from streamrank.engine.replay import Point
    from streamrank.log.port import Readable
    from streamrank.store.controls import Query

P = ParamSpec("P")
DEFAULT_LOG = "streamrank.db"
# No log has this many records, and no event is older than this many milliseconds after 1970.
_FIRST_TIME = 10**12


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


PATH = click.Path(path_type=Path)

log = click.option(
    "--log",
    default=DEFAULT_LOG,
    envvar="STREAMRANK_LOG",
    show_envvar=True,
    help="A file, or kafka://host:port[,host:port][/prefix].",
)
partitions = click.option(
    "--partitions", type=int, help="For a new log. Boards are spread over them. [default: 1]"
)
replicas = click.option(
    "--replicas",
    type=click.IntRange(1, 32_767),
    envvar="STREAMRANK_REPLICAS",
    show_envvar=True,
    help="For new Kafka topics. [default: 3, or as many as there are brokers]",
)
any_board = click.argument("board", required=False)
output = click.option("--format", "output", type=click.Choice(Format, case_sensitive=False), default="table")
top = click.option(
    "--top", type=click.IntRange(1), help="Leading entries only. [default: 100 in a table, else all]"
)
until = click.option("--until", metavar="OFFSET|TIME", help="Inclusive. A time is an append time.")
assignments = functools.partial(click.option, "--set", "settings", multiple=True, metavar="KEY=VALUE")
settings = assignments(help="What if this setting held?")
view = click.option("--view", metavar="NAME", help="One of the board's views.")
where = click.option("--where", multiple=True, metavar="TAG=VALUE", help="Count only votes with this tag.")

_READ_HELP = {
    "board": "Put every event on this board. [default: the file's own, else its name]",
    "a": "Column of the entity shown first.",
    "b": "Column of the entity shown second.",
    "winner": "Column with a side, a name, a score, or 1 and 0 for whether a won.",
    "score_a": "Column of the first entity's score.",
    "score_b": "Column of the second entity's score.",
    "wins_a": "Column of how often the first entity won.",
    "wins_b": "Column of how often the second entity won.",
    "ties": "Column of how often they tied.",
    "group": "Column of the race or question, with one row a competitor. Several go with commas.",
    "entity": "Column of the competitor.",
    "place": "Column of the competitor's place; the lowest is best.",
    "points": "Column of the competitor's points; the highest is best.",
    "order": "Column with a whole order, such as fig>nut=yam.",
    "count": "Column of how many votes a row stands for.",
    "features": "NAME or NAME=COLUMN:COLUMN, with commas between: numbers for a and b. [default: length]",
    "judge": "Column of the judge.",
    "time": "Column of the time.",
    "id": "Column of the event id. No column is one unless named here.",
    "board_column": "Column of the board.",
    "weight": "Column of the weight.",
    "winner_is": "'name' or 'side', where the winner column could be either.",
    "day_first": "01/02/2024 is in February.",
    "month_first": "01/02/2024 is in January.",
    "names": "'fold' joins names or queries that differ only in case; 'exact' keeps them apart.",
    "skip_bad_rows": "Leave out and count the rows that cannot be read.",
    "sheet": "Sheet of a workbook, or file in a zip.",
    "rows": "Dotted path of the records in a JSON document.",
    "map": "FIELD=PATH, with commas between: where your own JSON keeps each field of an event.",
    "encoding": "Of a file that is not Unicode, such as cp1252.",
    "rejected": "From an export, take only the rejected records that are valid events.",
}


def asynchronous(body: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import asyncio

        asyncio.run(body(*args, **kwargs))

    return run


def reading(body: Callable[..., None]) -> Callable[..., None]:
    """Gives a command one flag for each field of ReadOptions, and passes them on as `reading`."""
    fields = dataclasses.fields(ReadOptions)

    @functools.wraps(body)
    def run(**arguments: Any) -> None:
        given = ReadOptions(**{field.name: arguments.pop(field.name) for field in fields})
        body(reading=given, **arguments)

    for field in reversed(fields):
        click.option(flag(field.name), is_flag=field.type is bool, help=_READ_HELP[field.name])(run)
    return run


@asynccontextmanager
async def readable(url: str) -> AsyncIterator["Readable"]:
    """A log, or an export of one."""
    from streamrank.files.exports.log import ExportedLog, is_export
    from streamrank.log import opened

    if is_export(Path(url)):
        yield ExportedLog(Path(url))
    else:
        async with opened(url) as log:
            yield log


def what_if(changes: Sequence[str], tags: Sequence[str] = ()) -> "Query":
    from streamrank.messages.settings import checked
    from streamrank.store.controls import Query

    given = {key: _value(text) for key, text in _pairs("--set", changes).items()}
    return Query(checked(given), _pairs("--where", tags))


def point(text: str | None, flag: str = "--until", *, day_ends: bool = True) -> "Point":
    """A time without a zone is in UTC, and a date means the end of that day, or else its start."""
    from streamrank.engine.replay import Point
    from streamrank.messages.events import milliseconds

    if text is None:
        return Point()
    if text.isascii() and text.isdigit():
        return Point(offset=int(text)) if int(text) < _FIRST_TIME else Point(time=int(text))
    try:
        is_date = len(text) <= len("2024-01-31")
        moment = (
            datetime.combine(date.fromisoformat(text), time(23, 59, 59, 999_000))
            if is_date and day_ends
            else datetime.fromisoformat(text)
        )
    except ValueError:
        raise StreamrankError(
            f"{flag} takes an offset, or a time such as 2024-01-31T12:00:00Z; not {text!r}"
        ) from None
    return Point(time=milliseconds(moment if moment.tzinfo else moment.replace(tzinfo=UTC)))


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise StreamrankError(f"{flag} takes NAME=VALUE, not {text!r}")
        if pairs.setdefault(key.strip(), value) != value:
            raise StreamrankError(f"{flag} gives {key!r} two different values")
    return pairs


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text.strip()
