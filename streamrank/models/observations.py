"""Votes as models and strategies see them: retracted ones gone, clicks joined, entities numbered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Final

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamrank.arrays import Floats, Ints, Mask, scrambled, spans, starts_of, sums
from streamrank.messages.settings import Settings

COMPARISON: Final = 0
PICK: Final = 1
ORDERING: Final = 2

# Two observations with the same sides are identical if they agree on these.
_TRAITS = (
    "board",
    "kind",
    "weight",
    "answers_request",
    "neutral",
    "time",
    "judge",
    "task",
    "pool",
    "features",
)
_BY_OBSERVATION = (*_TRAITS, "count", "sizes")
_BY_SIDE = ("entity", "outcome")


class Vote(msgspec.Struct, gc=False):
    """One event of any kind. `entities` are in display order, or best first in an ordering."""

    # One of `messages.kinds`.
    kind: int
    entities: list[int]
    # Beside the entities of a list: 1 if chosen, or the tier in an ordering.
    marks: list[int]
    # 0 for no judge. The number means nothing else.
    judge: int
    answers_request: bool
    weight: float
    # Of a comparison, the share of the win that goes to the first entity.
    share: float = 0.0
    # As in `Observations`. They are filled in only on a board with pools or responses.
    task: int = 0
    pool: int = 0


@dataclass(frozen=True)
class Observations:
    """Frozen columns, for any number of boards. Unless merged, they are board by board in log order."""

    # Entities are numbered across the boards. One item a board, and the total.
    entity_starts: Ints

    # One item an observation.
    board: Ints
    kind: Ints
    # How many identical votes it stands for, and the weight of each.
    count: Floats
    weight: Floats
    answers_request: Mask
    sizes: Ints

    # One item a side: a comparison has two sides, and a list one for each entity.
    entity: Ints
    # The share of the win in a comparison; a pick's worth, or 0 if passed over; an ordering's tier, best 0.
    outcome: Floats

    # One item an observation. Each is None if no vote has it, or if the settings have no use for it.
    neutral: Mask | None = None
    # Epoch milliseconds, or NaN.
    time: Floats | None = None
    # Hashes of the names, or 0.
    judge: Ints | None = None
    task: Ints | None = None
    # The place in the settings' `pools`, from 1; or 0.
    pool: Ints | None = None
    # A column for each name in the settings' `control`: the first side's number less the second's.
    features: Floats | None = None

    # One item an entity: whether the settings' `anchor` names it.
    anchors: Mask | None = None

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def boards(self) -> int:
        return len(self.entity_starts) - 1

    @property
    def entities(self) -> int:
        return int(self.entity_starts[-1])

    @cached_property
    def only_comparisons(self) -> bool:
        return bool((self.kind == COMPARISON).all())

    @cached_property
    def starts(self) -> Ints:
        """Each observation's first side."""
        return starts_of(self.sizes)

    @cached_property
    def positions(self) -> Ints:
        """Of each side within its observation."""
        steps = np.ones(len(self.entity), np.int16)
        steps[self.starts[1:]] = 1 - self.sizes[:-1]
        steps[:1] = 0
        return steps.cumsum(dtype=np.int16, out=steps)

    @cached_property
    def entity_board(self) -> Ints:
        return np.arange(self.boards).repeat(np.diff(self.entity_starts))

    @cached_property
    def decides(self) -> Mask:
        """Whether each says anything of its entities. A list with no pick, or with only picks, does not."""
        decides: Mask = self.sizes > 1
        if (is_pick := self.kind == PICK).any():
            best, worst = (each.reduceat(self.outcome, self.starts) for each in (np.maximum, np.minimum))
            decides &= ~is_pick | (best > worst)
        return decides

    def advisory(self, settings: Settings) -> Mask:
        """Whether each comes from a pool that only informs the ranking."""
        if self.pool is None:
            return np.zeros(len(self), bool)
        return np.array([False, *(pool.advisory for pool in settings.pools.values())])[self.pool]

    def by_board(self) -> list[slice]:
        """The entities of each."""
        return list(map(slice, self.entity_starts[:-1].tolist(), self.entity_starts[1:].tolist()))

    def sides_of(self, piece: slice) -> slice:
        """Of a run of observations."""
        return slice(start := self.starts[piece.start], start + self.sizes[piece].sum())

    def per_side(self, column: NDArray[Any]) -> NDArray[Any]:
        return column.repeat(self.sizes)

    def only(self, kept: Mask) -> "Observations":
        return self if kept.all() else self._take(np.flatnonzero(kept))

    def followed_by(self, *later: "Observations") -> "Observations":
        """The last has the most entities."""
        parts = (self, *later)
        columns = {name: _joined(parts, name) for name in _BY_OBSERVATION + _BY_SIDE}
        return replace(parts[-1], **columns)

    def merged(self) -> "Observations":
        """Identical observations as one, in an order that depends only on what they say."""
        if not len(self):
            return self
        placed = scrambled(self.entity << 16 | self.positions) ^ self.outcome.view(np.uint64)
        hashes = np.add.reduceat(scrambled(placed), self.starts)
        for salt, name in enumerate(_TRAITS, 1):
            if (column := getattr(self, name)) is not None:
                # A column of zeros must hash as a missing one does.
                for part in column.reshape(len(self), -1).T:
                    bits = part.astype(np.float64 if part.dtype.kind == "f" else np.int64)
                    hashes += np.where(part != 0, scrambled(scrambled(bits) + np.uint64(salt)), np.uint64(0))
                    salt += len(_TRAITS)
        _, first, places = np.unique(hashes, return_index=True, return_inverse=True)
        count = sums(places, self.count, len(first))
        return replace(self._take(first[count != 0]), count=count[count != 0])

    def _take(self, indexes: Ints) -> "Observations":
        sides = spans(self.starts[indexes], self.sizes[indexes])
        columns = {
            name: column.take(places, axis=0)
            for names, places in ((_BY_OBSERVATION, indexes), (_BY_SIDE, sides))
            for name in names
            if (column := getattr(self, name)) is not None
        }
        return replace(self, **columns)


def _joined(parts: Sequence[Observations], name: str) -> Any:
    columns = [getattr(part, name) for part in parts]
    if (like := next((column for column in columns if column is not None), None)) is None:
        return None
    zeros = (np.zeros((len(part), *like.shape[1:]), like.dtype) for part in parts)
    return np.concatenate([z if column is None else column for column, z in zip(columns, zeros, strict=True)])
