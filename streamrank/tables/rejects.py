"""How many records were rejected, and why."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable

from streamrank.log.port import Log, Topic
from streamrank.messages import codec
from streamrank.messages.outputs import Reject

# What differs between two reasons of one kind: quoted names, and numbers.
_PARTICULARS = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\d[\d,]*""")
_MOST_KINDS, _KINDS_SHOWN = 1_000, 5
# Of each partition, for the reasons.
_LATEST = 1_000


class RejectCounts:
    """Rejects by kind of reason. The first of a kind stands for the others."""

    def __init__(self) -> None:
        self.total = 0
        self._counts = Counter[str]()
        self._examples: dict[str, Reject] = {}

    def add(self, rejects: Iterable[Reject]) -> None:
        kinds: dict[str, str] = {}
        for reject in rejects:
            self.total += 1
            if reject.reason not in kinds:
                kinds[reject.reason] = _PARTICULARS.sub("", reject.reason)
            if (kind := kinds[reject.reason]) in self._counts or len(self._counts) < _MOST_KINDS:
                self._counts[kind] += 1
                self._examples.setdefault(kind, reject)

    def reasons(self) -> list[str]:
        """A line for each of the commonest kinds, and one for the rest."""
        lines, rest = [], self.total
        for kind, count in self._counts.most_common(_KINDS_SHOWN):
            first = self._examples[kind]
            reason = " ".join(first.reason.split())
            lines.append(f"{count:,} like partition {first.partition}, offset {first.offset}: {reason}")
            rest -= count
        return [*lines, f"{rest:,} more"] if rest else lines


async def recent_rejects(log: Log) -> RejectCounts:
    """What the rejects topic still holds. All are counted, and the latest give the reasons."""
    counts = RejectCounts()
    for partition in range(log.partitions):
        start, end = await log.bounds(Topic.REJECTS, partition)
        # A worker that was killed may have sent one twice.
        latest = {(key, each.offset): each async for key, each in latest_rejects(log, partition, _LATEST)}
        counts.add(latest.values())
        counts.total += max(end - start - _LATEST, 0)
    return counts


async def latest_rejects(log: Log, partition: int, count: int) -> AsyncIterator[tuple[bytes | None, Reject]]:
    """Each with its key."""
    start, end = await log.bounds(Topic.REJECTS, partition)
    async for batch in log.read(Topic.REJECTS, partition, max(start, end - count), end):
        for key, value in zip(batch.keys, batch.values, strict=True):
            if reject := codec.decode_output(value, Reject):
                yield key, reject
