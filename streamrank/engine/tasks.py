"""A board's tasks: their texts, who answered which, and on which to ask a question."""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from xxhash import xxh3_128

from streamrank.messages import codec, kinds
from streamrank.messages.outputs import Text, text_key
from streamrank.models.observations import COMPARISON, Observations
from streamrank.store.tags import label
from streamrank.store.votes import Description
from streamrank.strategies.answers import WHOLE_VOTES, Reader
from streamrank.strategies.base import Question, Votes

# The feature that the responses give.
LENGTH = "length"
# A question goes on one of this many of the tasks that were asked least.
_CANDIDATES = 32


class Tasks:
    """Tasks are numbered by first mention."""

    def __init__(self, board: str) -> None:
        self._board = board
        self.names: list[str] = []
        # By the labels that votes give them.
        self.numbers: dict[int, int] = {}
        # Each entity's tasks, without the retired ones.
        self.answered: defaultdict[int, set[int]] = defaultdict(set)
        # What the texts table should hold, and a hash of all that it has held.
        self.records: dict[bytes, bytes] = {}
        self.fingerprint = xxh3_128()
        self._respondents: defaultdict[int, set[int]] = defaultdict(set)
        self._retired: set[int] = set()
        # In characters, or -1 without text; by the task's label and the entity, folded into one number.
        self._lengths: dict[int, int] = {}

    def add(self, event: Description, entity_names: Sequence[str]) -> None:
        said, name = event.said, event.said["task"]
        if (task := self.numbers.setdefault(label(name), len(self.names))) == len(self.names):
            self.names.append(name)
        if event.entity is not None:
            self._respondents[task].add(event.entity)
            self._lengths[label(name) ^ event.entity] = -1 if said.get("text") is None else len(said["text"])
            if task not in self._retired:
                self.answered[event.entity].add(task)
        elif "retired" in said and said["retired"] != (task in self._retired):
            self._retired ^= {task}
            for entity in self._respondents[task]:
                self.answered[entity] ^= {task}
        if event.kind == kinds.RESPONSE or "text" in said:
            author = None if event.entity is None else entity_names[event.entity]
            text = Text(self._board, name, author, said.get("text"), said.get("image_urls"))
            record = self.records[text_key(self._board, name, author)] = codec.encode(text)
            self.fingerprint.update(record)

    def number_of(self, name: str | None) -> int:
        """-1 for a name that is no task."""
        return self.numbers.get(label(name or ""), -1)

    def with_lengths(self, observations: Observations, control: Sequence[str]) -> Observations:
        """Where a comparison on a task gives no difference in `length`, that of the two responses."""
        if observations.task is None or not self._lengths:
            return observations
        keys, lengths = (np.fromiter(each, np.int64) for each in (self._lengths, self._lengths.values()))
        order, starts = keys.argsort(), observations.starts
        sought = observations.task ^ observations.entity.take([starts, starts + 1], mode="clip")
        found = order.take(keys[order].searchsorted(sought), mode="clip")
        is_known = (
            (keys[found] == sought).all(0) & (lengths[found] >= 0).all(0) & (observations.kind == COMPARISON)
        )
        given = observations.features
        features = np.zeros((len(observations), len(control))) if given is None else given.copy()
        column = features[:, control.index(LENGTH)]
        column += (column == 0) * is_known * (lengths[found[0]] - lengths[found[1]])
        return replace(observations, features=features)


class TaskSpreader:
    """Keeps the tasks evenly used: by each question first, and then by each entity and by the board."""

    def __init__(self, tasks: Tasks, votes: Votes) -> None:
        self._tasks, self._reader = tasks, Reader(votes, WHOLE_VOTES)
        self._totals = np.zeros(0)
        # By a task and one entity, or a task and all the entities of a question.
        self._uses: Counter[tuple[int, ...]] = Counter()

    def choose(
        self,
        wanted: Sequence[tuple[Question, Set[int]]],
        pending: Sequence[tuple[Question, int]],
        rng: Generator,
    ) -> list[int]:
        """For each question, one of the tasks given with it. `pending` are open, each on its task."""
        self._totals = np.pad(self._totals, (0, len(self._tasks.names) - len(self._totals)))
        for vote in self._reader.news():
            if (task := self._tasks.numbers.get(vote.task)) is not None:
                self._count(vote.entities, task, 1)
        unanswered = list(pending)
        for question, task in pending:
            self._count(question, task, 1)
        for question, shared in wanted:
            task = self._least_used(question, shared, rng)
            self._count(question, task, 1)
            unanswered.append((question, task))
        for question, task in unanswered:
            self._count(question, task, -1)
        return [task for _, task in unanswered[len(pending) :]]

    def _least_used(self, question: Question, shared: Set[int], rng: Generator) -> int:
        tasks, uses, members = np.fromiter(shared, np.int64, len(shared)), self._uses, sorted(question)
        rarest: list[int] = tasks[
            (self._totals[tasks] + rng.random(len(tasks))).argsort()[:_CANDIDATES]
        ].tolist()
        return min(
            rarest,
            key=lambda task: (uses[task, *members], self._totals[task] + sum(uses[task, e] for e in members)),
        )

    def _count(self, entities: Sequence[int], task: int, step: int) -> None:
        self._totals[task] += step
        self._uses[task, *sorted(entities)] += step
        for entity in entities:
            self._uses[task, entity] += step
