"""One board's events that count: not retracted, within the budget, and with the tags asked for."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import orjson

from streamrank.arrays import Ints, Mask, by_first_appearance, spans
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD, id_identity
from streamrank.models.observations import Vote
from streamrank.store.batch import NO_TIME
from streamrank.store.budgets import Spending
from streamrank.store.controls import Controls, Query
from streamrank.store.keys import key_of
from streamrank.store.ledger import Ledger
from streamrank.store.tags import label, labels

_SHARE_OF_KIND = {kinds.A_WON: 1.0, kinds.TIE: 0.5}
_VECTORISE_FROM = 100
_VOTES_AT_ONCE, _NAMED_AT_ONCE = 2_000, 50_000


class Description(NamedTuple):
    """An `entity`, `task` or `response` event."""

    # Its place among the events that count.
    place: int
    kind: int
    entity: int | None
    said: dict[str, Any]
    tags: dict[str, str]


class Votes:
    """Stays as it is until `refresh`, whatever another thread appends, and then only grows.

    Entities are numbered by first mention, as if the events that do not count had never come.
    """

    def __init__(self, ledger: Ledger, board: str, query: Query) -> None:
        self.ledger, self.board, self._where = ledger, board, query.where
        with ledger.lock:
            self.own, self._shared = ledger.boards[board], ledger.boards[EVERY_BOARD]
            # An expiry gives a board other columns than these.
            self._own_rows, self._shared_rows = self.own.rows, self._shared.rows
            self._controls = controls = Controls(ledger, board, query)
            self._version = len(self.own.control_rows) + len(self._shared.control_rows)
            self.settings, self.strategy_is_set = controls.settings, controls.strategy_is_set
            pools = self.settings.pools
            has_budget = self.settings.budget is not None or any(p.budget is not None for p in pools.values())
            self._spending = Spending(controls.budgets(), list(pools)) if has_budget else None
            self.names: list[str] = []
            self._number_of: dict[str, int] = {}
            self.kinds_seen: set[int] = set()
            self.has_answers = False
            # How many of the board's own events were accepted, counted or not.
            self.accepted = self._count = 0
            # The board's own rows and entity numbers serve until an event does not count.
            self._rows: array[int] = self._own_rows
            self._numbers: Ints | None = np.zeros(0, np.int64) if self.own.has_gaps else None
            self._inherited: dict[int, dict[str, str]] = {}
            self._refresh()
        self._renumber(0)

    def __len__(self) -> int:
        return self._count

    @property
    def unspent(self) -> dict[str, int]:
        """What is left of each budget, by pool. The board's own is under the empty name."""
        if self._spending is None:
            return {}
        left = zip(["", *self.settings.pools], self._spending.unspent.tolist(), strict=True)
        return {pool: int(answers) for pool, answers in left if answers < np.inf}

    def refresh(self) -> bool:
        """Takes in the new events. False, with nothing done, if they change what the earlier ones mean."""
        with self.ledger.lock:
            if self._version != len(self.own.control_rows) + len(self._shared.control_rows):
                return False
            if self._own_rows is not self.own.rows or self._shared_rows is not self._shared.rows:
                return False
            if self._where and kinds.TASK in self.ledger.kind.take(self._unseen()):
                return False
            start = self._count
            self._refresh()
        self._renumber(start)
        return True

    def number_of(self, name: str) -> int:
        """-1 for a name that no counted event mentions."""
        if (known := len(self._number_of)) < len(self.names):
            self._number_of.update(zip(self.names[known:], count(known)))
        return self._number_of.get(name, -1)

    def since(
        self, start: int, wanted: frozenset[int] | None = None, *, answers: bool = False
    ) -> Iterator[Vote]:
        """The events from the `start`-th on: those of the `wanted` kinds, or only `answers` to requests."""
        ledger = self.ledger
        for first in range(start, self._count, _VOTES_AT_ONCE):
            with ledger.lock:
                rows = [
                    row
                    for row in self._rows[first : min(first + _VOTES_AT_ONCE, self._count)]
                    if (wanted is None or ledger.kind[row] in wanted)
                    and (not answers or ledger.answers_request[row])
                ]
                votes = list(map(self._vote, rows))
                if rows and (self.settings.pools or kinds.RESPONSE in self.kinds_seen):
                    found = (of(np.array(rows), self.settings) for of in (ledger.tasks_of, ledger.pools_of))
                    for vote, task, pool in zip(votes, *(each.tolist() for each in found), strict=True):
                        vote.task, vote.pool = task, pool
            yield from votes

    def descriptions(self, start: int) -> list[Description]:
        if self.kinds_seen.isdisjoint(kinds.DESCRIPTIONS):
            return []
        ledger = self.ledger
        with ledger.lock:
            if self._count - start < _VECTORISE_FROM:
                places = [
                    at
                    for at in range(start, self._count)
                    if ledger.kind[self._rows[at]] in kinds.DESCRIPTIONS
                ]
            else:
                found = kinds.among(ledger.kind.take(self.rows(start)), kinds.DESCRIPTIONS)
                places = (np.flatnonzero(found) + start).tolist()
            return list(map(self._description, places))

    def counts(self, place: int) -> bool:
        """Whether the board's accepted event at that place does."""
        return place < self.accepted and self._has(self._own_rows[place])

    def is_surplus(self, event_id: str) -> bool:
        """Whether that is an answer which stands, but which the budget does not pay for."""
        with self.ledger.lock:
            row = self.ledger.keys.find(key_of(id_identity(self.board, event_id)))
            if row is None or not self.ledger.answers_request[row] or self._has(row):
                return False
            return bool(self._controls.stands(np.array([row]))[0])

    def judge_names(self) -> dict[int, str]:
        """By the labels that observations give them."""
        with self.ledger.lock:
            names = [self.ledger.judges[n] for n in np.unique(self.ledger.judge.take(self.rows())).tolist()]
        return {label(name): name for name in names if name}

    # The rest serves this package alone.

    def rows(self, start: int = 0, end: int | None = None) -> Ints:
        return np.array(self.packed_rows(start, end), np.int64)

    def packed_rows(self, start: int = 0, end: int | None = None) -> "array[int]":
        with self.ledger.lock:
            return self._rows[start : self._count if end is None else end]

    def among(self, rows: Ints, end: int) -> Mask:
        """Whether each is one of the first `end` that count."""
        with self.ledger.lock:
            counted = np.frombuffer(self._rows, np.uint32)[:end]
            found: Mask = counted.take(counted.searchsorted(rows.astype(np.uint32)), mode="clip") == rows
            del counted
        return found

    @property
    def has_lost_clicks(self) -> bool:
        """Whether it has clicks, and an expiry has since taken events of the board."""
        return self._own_rows is not self.own.rows and not self.kinds_seen.isdisjoint(kinds.ACTIONS)

    @property
    def renumbering(self) -> Ints | None:
        """From the board's entity numbers to ours, if they can differ."""
        return self._numbers

    def _has(self, row: int) -> bool:
        place = bisect_left(self._rows, row, hi=self._count)
        return place < self._count and self._rows[place] == row

    def _unseen(self) -> Ints:
        return np.array(self._own_rows[self.accepted :], np.int64)

    def _refresh(self) -> None:
        ledger, own, start = self.ledger, self.own, self._count
        offsets, as_of = ledger.boards.offset, ledger.boards.as_of[own.number]
        self.offset: int = max(offsets[own.number], offsets[self._shared.number])
        self.events, self.as_of = len(own.rows) + len(self._shared.rows), 0 if as_of == -NO_TIME else as_of
        if self.accepted == len(own.rows) and self.accepted:
            return
        if self._spending or self._where or self._controls.has_retractions:
            self._sift(self._unseen())
        self.accepted, self._count = len(own.rows), len(self._rows)
        if self._numbers is None and len(self.names) < len(own.entities):
            self.names += ledger.entities.names(own)[len(self.names) :]
        if self._count - start < _VECTORISE_FROM:
            new = self._rows[start:]
            self.kinds_seen.update(map(ledger.kind.__getitem__, new))
            self.has_answers = self.has_answers or any(map(ledger.answers_request.__getitem__, new))
        else:
            rows = self.rows(start)
            self.kinds_seen.update(np.flatnonzero(np.bincount(ledger.kind.take(rows))).tolist())
            self.has_answers |= bool(ledger.answers_request.take(rows).any())

    def _sift(self, rows: Ints) -> None:
        ledger, counts = self.ledger, self._controls.stands(rows)
        if self._spending:
            answers = np.flatnonzero(ledger.answers_request.take(rows) & counts)
            counts[answers] = self._spending.admit(
                rows[answers], ledger.pools_of(rows[answers], self.settings)
            )
        if self._where:
            counts &= self._passes(rows, counts)
        if self._rows is self._own_rows:
            if counts.all():
                return
            self._rows = self._own_rows[: self._count]
            if self._numbers is None:
                self._numbers = np.arange(len(self.names))
        self._rows.frombytes(rows[counts].astype(np.uint32).tobytes())

    def _renumber(self, start: int) -> None:
        """Numbers the entities of the events from that one on, and lets the fold go on between pieces."""
        if self._numbers is None:
            return
        ledger = self.ledger
        for first in range(start, self._count, _NAMED_AT_ONCE):
            with ledger.lock:
                all_names = ledger.entities.names(self.own)
                if missing := len(all_names) - len(self._numbers):
                    self._numbers = np.append(self._numbers, np.full(missing, -1))
                rows = self.rows(first, min(first + _NAMED_AT_ONCE, self._count))
                mentioned = ledger.members.take(spans(*ledger.extents(rows)))
                new = by_first_appearance(mentioned[self._numbers[mentioned] < 0])[0]
                self._numbers[new] = len(self.names) + np.arange(len(new))
                self.names += [all_names[number] for number in new.tolist()]

    def _passes(self, rows: Ints, stands: Mask) -> Mask:
        """A vote that lacks a tag takes its task's. A click goes when its impression goes."""
        ledger, row_kinds = self.ledger, self.ledger.kind.take(rows)
        for row in rows[stands & (row_kinds == kinds.TASK)].tolist():
            if tags := ledger.tags_at(row):
                self._inherited[label(orjson.loads(ledger.details[row])["task"])] = tags
        tag_sets, passes = ledger.tags.take(rows), np.ones(len(rows), bool)
        tasks = ledger.tasks_of(rows, self.settings) if self._inherited else np.zeros(len(rows), np.int64)
        for key, given in self._where.items():
            wanted = [given] if isinstance(given, str) else given
            values = ledger.tag_index.values(key, tag_sets)
            heirs = [task for task, tags in self._inherited.items() if tags.get(key) in wanted]
            passes &= np.isin(values, labels(wanted)) | ((values == 0) & np.isin(tasks, heirs))
        return passes | ~kinds.among(row_kinds, kinds.VOTES)

    def _vote(self, row: int) -> Vote:
        ledger = self.ledger
        kind, start, end = ledger.kind[row], ledger.bound[row], ledger.bound[row + 1]
        entities = ledger.members[start:end].tolist()
        if self._numbers is not None:
            entities = self._numbers[entities].tolist()
        marks = ledger.marks.slice(start, end) if kind in kinds.LISTS else []
        share = ledger.share[row] if kind == kinds.SHARE else _SHARE_OF_KIND.get(kind, 0.0)
        return Vote(
            kind,
            entities,
            marks,
            ledger.judge[row],
            ledger.answers_request[row] == 1,
            ledger.weight[row],
            share,
        )

    def _description(self, place: int) -> Description:
        vote, said = self._vote(row := self._rows[place]), orjson.loads(self.ledger.details.get(row, "{}"))
        return Description(place, vote.kind, next(iter(vote.entities), None), said, self.ledger.tags_at(row))
