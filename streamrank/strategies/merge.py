"""`merge`: m-way merge sort, for judges who are always right. It asks about n log_m n questions."""

from collections import defaultdict, deque

from streamrank.strategies.fixed_answers import FixedAnswers
from streamrank.strategies.script import Script, together


class Merge(FixedAnswers):
    def script(self, entities: list[int]) -> Script[list[int]]:
        """Runs are grouped by entity number, so a change of entities disturbs one at each level."""
        settings = self.evidence.settings
        runs = {entity: [entity] for entity in entities}
        while len(runs) > 1:
            groups = defaultdict(list)
            for number, run in runs.items():
                groups[number // settings.list_size].append(run)
            merged = yield from together([_merge(group, settings.top_k) for group in groups.values()])
            runs = dict(zip(groups, merged, strict=True))
        return runs.popitem()[1]


def _merge(runs: list[list[int]], top_k: int | None) -> Script[list[int]]:
    """Asks for the best of the runs' heads, until one run is left or the top k are out."""
    heads = {run[0]: deque(run) for run in runs}
    merged: list[int] = []
    while len(heads) > 1 and len(merged) != top_k:
        (winner,) = yield [tuple(sorted(heads))]
        run = heads.pop(winner)
        merged.append(run.popleft())
        if run:
            heads[run[0]] = run
    return [*merged, *heads.popitem()[1]][:top_k]
