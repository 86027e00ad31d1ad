"""Which entities may be shown together: those that answered one task, with one of the focus among them."""

from collections.abc import Mapping, Sequence, Set
from functools import cached_property, reduce
from itertools import chain
from operator import and_

import numpy as np
from numpy.random import Generator

from streamrank.arrays import Mask

_NO_TASKS: Set[int] = frozenset()


class Scope:
    """Holds until the board's roster changes. A board with neither tasks nor a focus has none."""

    def __init__(
        self, active: Sequence[int], answered: Mapping[int, Set[int]] | None, focus: Set[int] | None
    ) -> None:
        """`answered` gives each entity's tasks, without the retired ones."""
        self._active, self._answered, self.focus = active, answered, focus

    @cached_property
    def askable(self) -> list[int]:
        """The active entities that are in some question which may be asked."""
        focus = self.focus
        if self._answered is None:
            return list(self._active) if focus and len(self._active) > 1 else []
        usable = {task for task, entities in self._respondents.items() if len(entities) > 1}
        if focus is not None:
            usable &= set(chain.from_iterable(map(self._tasks, focus)))
        return [entity for entity in self._active if not usable.isdisjoint(self._tasks(entity))]

    @cached_property
    def strangers(self) -> tuple[int, int] | None:
        """Two active entities that share no task, if there are any."""
        if self._answered is None:
            return None
        commonest = max(self._respondents, key=lambda task: len(self._respondents[task]), default=None)
        for one in self._active:
            if commonest not in (own := self._tasks(one)):
                for other in self._active:
                    if other != one and own.isdisjoint(self._tasks(other)):
                        return one, other
        return None

    def shared_tasks(self, entities: Sequence[int]) -> Set[int]:
        return reduce(and_, map(self._tasks, entities))

    def allows(self, entities: Sequence[int]) -> bool:
        if self.focus is not None and self.focus.isdisjoint(entities):
            return False
        if self._answered is None:
            return True
        return not self.shared_tasks(entities[:-1]).isdisjoint(self._tasks(entities[-1]))

    @cached_property
    def pairs(self) -> Mask:
        """`allows` for every pair of the askable entities. It suits a few hundred of them."""
        entities = self.askable
        allowed = np.zeros((len(entities), len(entities)), bool)
        for place, one in enumerate(entities):
            allowed[place, :place] = [self.allows((one, other)) for other in entities[:place]]
        return allowed | allowed.T

    def mended(self, question: tuple[int, ...], rng: Generator) -> tuple[int, ...]:
        """The question on askable entities, with others drawn in the place of those that do not fit.

        A list comes out shorter if too few entities answered its task.
        """
        if self.allows(question):
            return question
        members = [question[0]]
        if self.focus is not None:
            members = [entity for entity in question if entity in self.focus][:1] or [
                int(rng.choice(self._askable_focus))
            ]
        for entity in question:
            if len(members) < len(question) and entity not in members and self.allows([*members, entity]):
                members.append(entity)
        if missing := len(question) - len(members):
            shared = map(self._respondents.__getitem__, self.shared_tasks(members))
            if roomy := [entities for entities in shared if len(entities) > len(members)]:
                others = [entity for entity in roomy[rng.integers(len(roomy))] if entity not in members]
                members += rng.permutation(others)[:missing].tolist()
        return tuple(members)

    @cached_property
    def _askable_focus(self) -> list[int]:
        return [entity for entity in self.askable if entity in (self.focus or ())]

    @cached_property
    def _respondents(self) -> dict[int, list[int]]:
        """The active entities that answered each task."""
        respondents: dict[int, list[int]] = {}
        for entity in self._active:
            for task in self._tasks(entity):
                respondents.setdefault(task, []).append(entity)
        return respondents

    def _tasks(self, entity: int) -> Set[int]:
        return (self._answered or {}).get(entity, _NO_TASKS)
