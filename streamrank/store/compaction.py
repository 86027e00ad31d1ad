"""Copies the rows that have not expired to a new ledger, piece by piece, while the old one stays in use."""

from collections.abc import Callable

import numpy as np

from streamrank.arrays import Ints, by_first_appearance, spans
from streamrank.messages import kinds
from streamrank.store.columns import Column, OptionalColumn
from streamrank.store.ledger import Ledger
from streamrank.store.symbols import Symbols

_ROWS_AT_ONCE, _MENTIONS_AT_ONCE = 15_000, 40_000


class _Renumbering:
    """From the numbers of the old ledger to those of the new, which learns of each as it first comes."""

    def __init__(self, introduce: Callable[[Ints], Ints]) -> None:
        self._introduce, self.new = introduce, np.zeros(0, np.int64)

    def __call__(self, old: Ints) -> Ints:
        if (missing := int(old.max(initial=0)) + 1 - len(self.new)) > 0:
            self.new = np.append(self.new, np.full(max(missing, len(self.new)), -1))
        if len(unknown := by_first_appearance(old[self.new.take(old) < 0])[0]):
            self.new[unknown] = self._introduce(unknown)
        return self.new.take(old)

    @classmethod
    def between(cls, old: Symbols, new: Symbols) -> "_Renumbering":
        return cls(lambda numbers: np.array(new.numbered(old.texts.take(numbers.tolist()))))


class Compaction:
    def __init__(self, source: Ledger) -> None:
        self._source = source
        self._target = target = Ledger(keeps_offsets=source.keeps_offsets)
        source.needs_compaction = False
        # How many of the source's rows were looked at, and which were copied.
        self._done, self._copied = 0, Column("I")
        self._unnamings = source.unnamings
        target.keys.reserve(min(source.keys.count, source.size - len(source.dead_rows)))
        self._boards = boards = _Renumbering(
            lambda old: target.boards.numbers_of([source.boards.names[number] for number in old.tolist()])
        )
        self._entities = _Renumbering(
            lambda old: target.entities.numbered(
                boards(source.entities.board.take(old)), source.entities.texts.take(old.tolist())
            )
        )
        self._judges, self._tags, self._actions, self._features = map(
            _Renumbering.between, source.symbols(), target.symbols()
        )

    @property
    def is_spoilt(self) -> bool:
        """Whether a row that it copied may since have lost its judge."""
        return self._unnamings != self._source.unnamings

    def step(self) -> Ledger | None:
        """The new ledger, once it has caught up."""
        source = self._source
        with source.lock:
            bounds = np.array(source.bound[self._done : self._done + _ROWS_AT_ONCE + 1], np.int64)
            count = min(int(bounds.searchsorted(bounds[0] + _MENTIONS_AT_ONCE)), len(bounds) - 1)
            rows = np.arange(self._done, self._done + count)
            self._done += count
            if len(rows := rows[source.is_alive(rows)]):
                self._copy(rows)
            return self._finished() if self._done == source.size else None

    def _copy(self, rows: Ints) -> None:
        source, target, first = self._source, self._target, self._target.size
        self._copied.add_array(rows)
        target.size += len(rows)
        row_kinds, owners, (starts, sizes) = (
            source.kind.take(rows),
            source.board.take(rows),
            source.extents(rows),
        )
        target.board = target.board.extended(self._boards(owners))
        target.keys.add_keys(source.keys.of_rows(rows), first)
        target.kind.add_array(row_kinds)
        target.answers_request.add_array(source.answers_request.take(rows))
        for new, old in zip(target.plain_columns(), source.plain_columns(), strict=True):
            _write(new, first, old.take(rows))
        _write(target.judge, first, self._judges(source.judge.take(rows)))
        _write(target.tags, first, self._tags(source.tags.take(rows)))

        mentions = spans(starts, sizes)
        places = source.entities.places_of(owners, sizes, source.members.take(mentions))
        _write(target.marks, len(target.members), source.marks.take(mentions))
        target.bound = target.bound.extended(len(target.members) + sizes.cumsum())
        target.members = target.members.extended(self._entities(places))

        is_click = kinds.among(row_kinds, kinds.ACTIONS)
        _write(target.action, len(target.click_rows), self._actions(source.actions_of(rows[is_click])))
        target.links += source.links_of(rows[is_click]).tobytes()
        target.click_rows.add_array(np.flatnonzero(is_click) + first)

        starts, sizes = source.feature_extents(rows)
        target.feature_values.add_array(source.feature_values.take(spans(2 * starts, 2 * sizes)))
        target.feature_name.add_array(self._features(source.feature_name.take(spans(starts, sizes))))
        target.bound_features(first + np.flatnonzero(sizes), sizes[sizes > 0])

        for place in np.flatnonzero(~kinds.among(row_kinds, kinds.VOTES | kinds.ACTIONS)).tolist():
            if (said := source.details.get(int(rows[place]))) is not None:
                target.details[first + place] = said
        target.attach(np.arange(first, target.size))

    def _finished(self) -> Ledger:
        source, target, numbers = self._source, self._target, self._boards.new
        # These expired after they were copied.
        target.drop(np.flatnonzero(~source.is_alive(self._copied.view())))
        old = np.flatnonzero(numbers >= 0)
        target.boards.offset.view()[numbers[old]] = source.boards.offset.take(old)
        target.hashed = {int(numbers[number]): state for number, state in source.hashed.items()}
        target.horizons, target.needs_compaction = dict(source.horizons), source.needs_compaction
        return target


def _write(column: OptionalColumn, start: int, values: Ints) -> None:
    """Without the tail of defaults, which takes no space."""
    given = np.flatnonzero(values != column.default)
    column.load(start, values[: given[-1] + 1 if len(given) else 0].astype(column.typecode).tobytes())
