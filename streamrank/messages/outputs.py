"""Every message that streamrank publishes, declared once."""

from datetime import datetime
from typing import Literal

import msgspec

from streamrank.messages.jsonbytes import dumps
from streamrank.messages.settings import Settings

# Raise it whenever the same log would give other numbers.
ALGORITHM = "3"
RELEASE = "0.2.0"

Reason = Literal["proven", "finished", "budget"]


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """One entity of a ranking. Ratings in different components cannot be compared."""

    entity: str
    rank: int
    rating: float
    low: float | None
    high: float | None
    comparisons: int
    component: int
    name: str | None = None
    # It lies outside these only if its interval, or that of an entity surely ahead or behind, is wrong.
    best_rank: int | None = None
    worst_rank: int | None = None


class Ranking(msgspec.Struct, kw_only=True):
    """A board as of one offset of the log, best first."""

    board: str
    partition: int
    offset: int
    as_of: datetime
    events: int
    digest: str
    # Unlike the digest, it covers ids and times too. Release 0.1.0 wrote neither it nor `release`.
    seal: str = ""
    algorithm: str
    release: str = ""
    settings: Settings
    # Only the votes with the tags in `where` count. `view` is the name that the settings give that filter.
    view: str | None = None
    where: dict[str, str | tuple[str, ...]] | None = None
    # What is left of each budget, by pool. The board's own is under the empty name.
    unspent: dict[str, int] = {}
    settled: bool = False
    reason: Reason | None = None
    # Whether the strategy, rather than the ratings, fixed the order of the entries.
    order_fixed: bool = False
    # How many the whole board has; a published ranking holds only the leading entries.
    entities: int = 0
    components: int = 0
    # The expected share of pairs in the wrong order.
    doubt: float | None = None
    # Pairs proven so far, as [better, worse].
    proven: list[tuple[str, str]] = []
    # Each is proven to beat the next, and the last to beat the first.
    cycle: list[str] = []
    # Answers that the order contradicts.
    contradictions: int | None = None
    # What the strategy needs or found, in a sentence.
    note: str | None = None
    # What each display position adds to a rating, relative to the first.
    position_effects: list[float] | None = None
    # What being shown first adds to a rating.
    side_bias: float | None = None
    # What one unit of each controlled feature adds to a rating.
    controls: dict[str, float] = {}
    # False if the fit ran out of steps, so that its ratings may be far off.
    converged: bool = True
    # Clicks whose impression has not come, or did not show their entity.
    unjoined_clicks: int = 0
    # Why this board could not be ranked.
    error: str | None = None
    entries: list[Entry] = []

    @property
    def restriction(self) -> str:
        """Which votes count, in words. Empty if all do."""
        if self.view is not None:
            return f"view {self.view}"
        wanted = {
            tag: each if isinstance(each, str) else "|".join(each) for tag, each in (self.where or {}).items()
        }
        return "where " + ", ".join(map("=".join, wanted.items())) if wanted else ""


class Rating(msgspec.Struct, omit_defaults=True, gc=False):
    """A row of the per-entity table. `rank` is null unless the strategy fixed the order."""

    board: str
    offset: int
    entity: str
    rank: int | None
    rating: float
    low: float | None
    high: float | None
    comparisons: int
    component: int
    name: str | None = None
    description: str | None = None
    image_urls: list[str] | None = None


class Request(msgspec.Struct, omit_defaults=True, gc=False):
    """A question for a judge. Show `shown` in this order, and answer with `request` set to `id`."""

    id: str
    board: str
    shown: list[str]
    expires: datetime | None = None
    # What it is about, and which kind of judge it is for. The answer must have them as tags.
    task: str | None = None
    pool: str | None = None


class Text(msgspec.Struct, gc=False):
    """What an entity answered to a task or, where `entity` is null, the task's prompt."""

    board: str
    task: str
    entity: str | None
    text: str | None
    image_urls: list[str] | None


class Reject(msgspec.Struct):
    """A record of the log that was not counted."""

    reason: str
    partition: int
    offset: int
    # The start of the record, as text.
    original: str


def answer_tags(request: Request, settings: Settings) -> dict[str, str]:
    """Those that make an answer count under its request's task and pool."""
    tags = {"pool": request.pool} if request.pool else {}
    if request.task is not None:
        tags |= dict.fromkeys(["task", *settings.task_tags[:1]], request.task)
    return tags


def view_key(board: str, view: str) -> bytes:
    return dumps([board, view])


def text_key(board: str, task: str, entity: str | None) -> bytes:
    return dumps([board, task, entity])


def rating_key(board: str, entity: str) -> bytes:
    return dumps([board, entity])


def rating_prefix(board: str | None) -> bytes:
    """What the keys of a board's rows start with, or those of every board."""
    return b"" if board is None else rating_key(board, "").removesuffix(b'"]')
