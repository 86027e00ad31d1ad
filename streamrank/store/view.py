"""One board's events as models and strategies see them: retracted ones gone, entities numbered from 0."""

from array import array
from typing import NamedTuple

import msgspec
import numpy as np

from streamrank.arrays import Floats, Ints, Mask, by_first_appearance, spans
from streamrank.messages import kinds
from streamrank.store.exclusions import Exclusions
from streamrank.store.ledger import BoardRows, Ledger

_SCORE_OF_KIND = np.array([1.0, 0.0, 0.5])


class Vote(msgspec.Struct, gc=False):
    """One event. `entities` are in display order, or best first in an ordering."""

    kind: int
    entities: list[int]
    # Beside the entities: 1 if chosen, or the tier in an ordering. Empty for a comparison.
    marks: list[int]
    # 0 for no judge. The number means nothing else.
    judge: int
    # Whether it answers a request.
    solicited: bool
    weight: float


class Comparisons(NamedTuple):
    """Comparisons as columns, in log order, without skips."""

    rows: Ints
    a: Ints
    b: Ints
    # 1 if a won, 0 if b won, 0.5 for a tie.
    score: Floats
    weight: Floats


class Votes:
    """Only ever grows. Entities are numbered by first mention, as if excluded events had never come."""

    __slots__ = ("_exclusions", "_numbers", "_seen", "ledger", "names", "rows", "track")

    def __init__(self, ledger: Ledger, track: BoardRows, exclusions: Exclusions | None) -> None:
        self.ledger, self.track, self._exclusions = ledger, track, exclusions
        self.rows = track.rows if exclusions is None else array("I")
        self.names: list[str] = []
        self._seen = 0
        # From the track's entity numbers to ours, where they can differ.
        self._numbers = None if exclusions is None else np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.rows)

    def refresh(self) -> None:
        if self._exclusions is None or self._numbers is None:
            if len(self.names) != len(self.track.entities.numbers):
                self.names = self.track.entities.texts
            return
        all_names = self.track.entities.texts
        rows = np.array(self.track.rows[self._seen :], np.int64)
        self._seen += len(rows)
        rows = rows[self._exclusions.counts(rows)]
        self.rows.frombytes(rows.astype(np.uint32).tobytes())
        self._numbers = np.append(self._numbers, np.full(len(all_names) - len(self._numbers), -1))
        mentioned = self.ledger.members.take(spans(*self.ledger.extents(rows)))
        new = by_first_appearance(mentioned[self._numbers[mentioned] < 0])[0]
        self._numbers[new] = len(self.names) + np.arange(len(new))
        self.names += [all_names[number] for number in new.tolist()]

    def number_of(self, name: str) -> int:
        """-1 for a name that no counted event mentions."""
        number = self.track.entities.numbers.get(name, -1)
        return number if self._numbers is None or number < 0 else int(self._numbers[number])

    def since(self, start: int) -> list[Vote]:
        """The events from the `start`-th on. Quick for a few; `comparisons` is for millions."""
        return [self.at(row) for row in self.rows[start:]]

    def at(self, row: int) -> Vote:
        ledger = self.ledger
        kind, start, end = ledger.kind[row], ledger.bound[row], ledger.bound[row + 1]
        entities = ledger.members[start:end].tolist()
        if self._numbers is not None:
            entities = self._numbers[entities].tolist()
        marks = ledger.marks.slice(start, end) if kind > kinds.SKIP else []
        return Vote(
            kind, entities, marks, ledger.judge[row], ledger.answers_request[row] == 1, ledger.weight[row]
        )

    def rows_since(self, start: int = 0) -> Ints:
        return np.frombuffer(self.rows, np.uint32)[start:].astype(np.int64)

    def comparisons(self, start: int = 0) -> Comparisons:
        """The comparisons among the events from the `start`-th on."""
        rows = self.rows_since(start)
        row_kinds = self.ledger.kind.take(rows)
        decided: Mask = kinds.among(row_kinds, kinds.RESULTS)
        if not decided.all():
            rows, row_kinds = rows[decided], row_kinds[decided]
        firsts = self.ledger.bound.take(rows)
        a, b = self.entities_at(firsts), self.entities_at(firsts + 1)
        return Comparisons(
            rows,
            a,
            b,
            np.where(
                row_kinds == kinds.SHARE,
                self.ledger.share.take(rows),
                _SCORE_OF_KIND.take(row_kinds, mode="clip"),
            ),
            self.ledger.weight.take(rows),
        )

    def entities_at(self, places: Ints) -> Ints:
        return self.renumbered(self.ledger.members.take(places))

    def renumbered(self, members: Ints) -> Ints:
        """From the track's numbers to ours, with -1 for an entity that no counted event mentions."""
        return members.astype(np.int64) if self._numbers is None else self._numbers[members]
