"""What a client is told, by the gateway or straight from the log."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from streamrank.messages.outputs import Reason


class Selection(NamedTuple):
    """Which entries of a ranking to read. `skip` and `limit` count among those that match."""

    skip: int = 0
    limit: int | None = None
    # Text that the entity or its display name holds, in any case.
    search: str = ""
    entity: str | None = None
    view: str | None = None


class Card(msgspec.Struct, gc=False):
    """An entity as a judge sees it."""

    entity: str
    name: str | None = None
    description: str | None = None
    image_urls: list[str] | None = None
    # On a question with a task: what the entity answered and, if asked for, that as HTML.
    text: str | UnsetType | None = UNSET
    html: str | UnsetType = UNSET


class Assignment(msgspec.Struct):
    """A request as a judge gets it: with its entities' details, in display order."""

    id: str
    board: str
    shown: list[str]
    entities: list[Card]
    expires: datetime | None = None
    task: str | None = None
    pool: str | None = None
    # The task's text and, if asked for, that as HTML.
    prompt: str | None = None
    prompt_html: str | UnsetType = UNSET


class Sent(msgspec.Struct):
    """Events that are durable in the log."""

    appended: int
    # By board. A ranking whose `offset` is at least this takes the events into account.
    offsets: dict[str, int]
    # Whether such rankings are out already.
    published: bool = False
    # For a voter, the ids that the gateway gave the events.
    ids: list[str] | None = None


class Tally(msgspec.Struct):
    """What a judge needs to know of a board. Before its first ranking, `offset` is -1."""

    offset: int
    # Whether it will ask this judge no more.
    settled: bool
    # Whether the budget of this judge's pool is used up, so that later answers do not count.
    spent: bool
    # Those of the offsets asked about, up to `offset`, whose event the processor rejected.
    rejected: list[int]
    # When the first event of the board's partition was appended, which tells a log from one made anew.
    log: int | None


class BoardSummary(msgspec.Struct, gc=False):
    """The heading of a published ranking."""

    board: str
    offset: int
    as_of: datetime
    events: int
    entities: int
    settled: bool
    reason: Reason | None
    doubt: float | None


class Boards(msgspec.Struct):
    """A page of boards, in order of name. `total` counts all that match."""

    total: int
    boards: list[BoardSummary]
