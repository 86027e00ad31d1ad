"""What a client is told, by the gateway or straight from the log."""

from datetime import datetime

import msgspec

from streamrank.messages.outputs import Reason


class Card(msgspec.Struct, gc=False):
    """An entity as a judge sees it."""

    entity: str
    name: str | None = None
    description: str | None = None
    image_urls: list[str] | None = None


class Question(msgspec.Struct):
    """A request with its entities' details, in display order."""

    id: str
    board: str
    shown: list[str]
    entities: list[Card]
    expires: datetime | None = None


class Sent(msgspec.Struct):
    """Events that are durable in the log."""

    appended: int
    # By board. A ranking whose `offset` is at least this takes the events into account.
    offsets: dict[str, int]
    # Whether such rankings are out already.
    published: bool = False
    # For a voter, the ids that the gateway gave the events.
    ids: list[str] | None = None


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
