"""Rankings in the caller's own process, without a log."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from typing import Any

from streamrank.engine.fold import Fold
from streamrank.engine.state import BoardState
from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files.leaderboard import Leaderboard
from streamrank.files.loading import fold_source, with_controls
from streamrank.files.options import ReadOptions
from streamrank.files.records import BadFile, Source, listed
from streamrank.files.source import name_of, read_source
from streamrank.messages import codec, settings
from streamrank.messages.events import milliseconds
from streamrank.messages.outputs import Request, answer_tags
from streamrank.store.controls import Query
from streamrank.tables.writer import record_of

_READ_OPTIONS = {field.name: field.default for field in fields(ReadOptions)}


class Board:
    """A board on its own, without a log. Any setting can be given as a keyword.

    >>> board = Board("snacks", model="elo")
    >>> board.apply([{"type": "comparison", "board": "snacks", "a": "fig", "b": "nut", "outcome": "b"}])
    >>> [(entry.entity, entry.rating) for entry in board.ranking().entries]
    [('nut', 1516.0), ('fig', 1484.0)]
    """

    def __init__(self, name: str, **initial_settings: Any) -> None:
        self.name = codec.parse({"type": "entity", "board": name, "entity": "-"}).board
        self._fold = Fold(
            Query(defaults=settings.checked(initial_settings)), misplaced=self._misplaced, new=True
        )
        # By request. They outlast it, because an answer may be sent again, or by a second judge.
        self._answer_tags: dict[str, dict[str, str]] = {}

    @property
    def state(self) -> BoardState:
        """An expiry replaces it."""
        return self._fold.board(self.name)

    def apply(
        self,
        events: Iterable[codec.EventLike] | Any,
        *,
        append_time: datetime | int | None = None,
        **reading: Any,
    ) -> None:
        """Folds in dicts or typed events, as a log would; or a data frame, which is read as by `rank`.

        A bad event does not stop the others: they are all counted, and then InvalidEvent names it.
        Of a frame with a bad row, nothing is counted.
        """
        if _is_frame(events):
            self._apply_frame(events, append_time, reading)
            return
        if reading:
            raise TypeError(f"{min(reading)!r} is for a data frame, not for events")
        if type(events) is not list and isinstance(events, Mapping):
            raise TypeError("apply takes a list of events")
        records = list(map(record_of, events))
        if self._answer_tags:
            records = list(map(self._tagged, records))
        times = () if append_time is None else [milliseconds(append_time)] * len(records)
        if rejects := self._fold.apply(records, None, times).rejects:
            start = self._fold.position - len(records)
            more = f" ({len(rejects) - 1} more were rejected)" if len(rejects) > 1 else ""
            raise InvalidEvent(f"event {rejects[0].offset - start}: {rejects[0].reason}{more}")

    def propose(self, limit: int = 1, *, pool: str | None = None) -> list[Request]:
        """Up to `limit` requests beside those still open. Answer each with `request` set to its id.

        Without `pool`, they are for the first pool that is not advisory.
        """
        state = self.state
        requests = state.propose(limit, pool=pool or "")
        if requests and (requests[0].task or requests[0].pool):
            self._answer_tags |= {each.id: answer_tags(each, state.evidence.settings) for each in requests}
        return requests

    def ranking(self, *, view: str | None = None) -> Leaderboard:
        """With every entry. `view` is one of those in the settings."""
        state = self.state if view is None else self.state.view(view)
        return Leaderboard.of(state.standings().ranking())

    def _apply_frame(self, frame: Any, append_time: datetime | int | None, reading: dict[str, Any]) -> None:
        with _in_keywords():
            options = with_controls(_options(reading), self.state.settings.control)
            source = read_source(frame, options, with_ids=False, default_board=self.name)
            if others := sorted(source.boards - {self.name}):
                raise BadFile(
                    f"the frame has rows for {listed(others)}: to count them here, give --board-column ''"
                )
            time = None if append_time is None else milliseconds(append_time)
            fold_source(self._fold, name_of(frame), source, append_time=time)
        _warn_of_losses(source, stacklevel=4)

    def _tagged(self, record: bytes) -> bytes:
        """An answer counts under its request's task and pool."""
        for event in codec.decode_all([record], new=True)[0]:
            if tags := self._answer_tags.get(getattr(event, "request", "")):
                event.tags = (event.tags or {}) | tags
                return codec.encode(event)
        return record

    def _misplaced(self, board: str) -> str | None:
        return None if board == self.name else f"the event is for board {board!r}, not {self.name!r}"


def rank(votes: Any, *, where: Mapping[str, Any] | None = None, **keywords: Any) -> Leaderboard:
    """Ranks a pandas or polars frame, or a file. A keyword is a setting, or a flag of `streamrank rank`.

    >>> import polars as pl
    >>> ranking = rank(pl.DataFrame({"winner": ["fig", "fig"], "loser": ["nut", "yam"]}), model="elo")
    >>> ranking.entries[0].entity, round(ranking.predict("fig", "nut"), 2)
    ('fig', 0.57)
    """
    source = votes if _is_frame(votes) else os.fspath(votes)
    reading = {key: keywords.pop(key) for key in _READ_OPTIONS if key in keywords}
    wanted = {
        tag: tuple(map(str, v)) if isinstance(v, list | tuple) else str(v) for tag, v in (where or {}).items()
    }
    fold = Fold(Query(settings.checked(keywords), wanted), new=True)
    with _in_keywords():
        read = read_source(source, with_controls(_options(reading), keywords.get("control")), with_ids=False)
        fold_source(fold, name_of(source), read)
        if len(boards := fold.names()) != 1:
            remedy = (
                f" ({listed(boards)}): rank each apart, or give --board NAME to pool them" if boards else ""
            )
            raise BadFile(f"{name_of(source)} holds {len(boards):,} boards{remedy}")
    if wanted and not fold.board(boards[0]).has_votes:
        raise StreamrankError(f"no vote has the tags {wanted}")
    _warn_of_losses(read, stacklevel=3)
    return Leaderboard.of(fold.board(boards[0]).standings().ranking())


def _is_frame(value: object) -> bool:
    return type(value) is not list and any(hasattr(type(value), name) for name in ("iloc", "lazy"))


def _options(keywords: Mapping[str, Any]) -> ReadOptions:
    """Where a flag takes several things with commas between, a keyword also takes a list."""
    spelled: dict[str, Any] = {
        key: ",".join(value)
        if isinstance(value, list | tuple)
        else str(value)
        if type(value) is int
        else value
        for key, value in keywords.items()
    }
    return ReadOptions(**spelled)


@contextmanager
def _in_keywords() -> Iterator[None]:
    """A message that would suggest `--score-a goals` suggests `score_a='goals'`."""

    def keyword(match: re.Match[str]) -> str:
        name, rest = match[1].replace("-", "_"), match[2] or ""
        if name not in _READ_OPTIONS:
            return match[0]
        if _READ_OPTIONS[name] is False:
            return f"{name}=True{rest}"
        value = rest.strip().strip("'")
        is_value = bool(rest) and value not in ("and", "is", "can", "takes", "holds")
        return f"{name}={value!r}" if is_value else f"`{name}`{rest}"

    try:
        yield
    except BadFile as error:
        raise BadFile(re.sub(r"--([a-z-]+)( '[^']*'| [\w.=:]*\w)?", keyword, str(error))) from None


def _warn_of_losses(source: Source, stacklevel: int) -> None:
    if source.left_out_votes:
        warnings.warn(source.summary, stacklevel=stacklevel)
