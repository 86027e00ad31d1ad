"""A log in memory whose writes go wrong in every way that a real one's can."""

from collections import defaultdict
from itertools import repeat

from streamrank.log.base import BaseLog
from streamrank.log.port import TABLES, Batch, Forwarding, LogUnavailable, Topic

FAULTS = (
    "refused",
    "partial",
    "unacknowledged",
    "repeated",
    "late",
    "crash before",
    "crash within",
    "crash after",
)


class Crash(BaseException):
    """The process dies here."""


class FaultyLog(BaseLog):
    forwarding = Forwarding()

    def __init__(self, random, fault_rate=0.0, partitions=1, added_partitions=0):
        super().__init__(partitions, request_partitions=2)
        self.random, self.fault_rate = random, fault_rate
        self.records = defaultdict(list)
        self.ends, self.pruned = defaultdict(int), defaultdict(int)
        # Every event that was ever written, by partition.
        self.unpruned = defaultdict(list)
        self.added_partitions, self._late = added_partitions, []

    def put(self, topic, partition, records):
        for key, value in records:
            offset = self.ends[topic, partition]
            self.records[topic, partition].append((offset, offset, key, value or b""))
            self.ends[topic, partition] += 1
            if topic is Topic.EVENTS:
                self.unpruned[partition].append(value)

    def deliver_late_writes(self):
        while self._late:
            self.put(*self._late.pop())

    def compact(self):
        for (topic, _), records in self.records.items():
            if topic in TABLES:
                records[:] = sorted({record[2]: record for record in records}.values())

    def table(self, topic, partition=0):
        latest = {key: value for _, _, key, value in self.records[topic, partition]}
        return {key: value for key, value in latest.items() if value}

    async def partitions_of(self, topic):
        return range(self._counts[topic] + self.added_partitions * (topic is Topic.EVENTS))

    async def bounds(self, topic, partition):
        self._maybe_unavailable()
        return 0, self.ends[topic, partition]

    async def read(self, topic, partition, start=0, end=None):
        records = [record for record in self.records[topic, partition] if start <= record[0] < end]
        while records:
            self._maybe_unavailable()
            size = self.random.randint(1, len(records))
            offsets, times, keys, values = zip(*records[:size], strict=True)
            yield Batch(offsets, times, () if topic is Topic.EVENTS else keys, values)
            records = records[size:]

    async def pruned_to(self, partition):
        return self.pruned[partition]

    async def prune(self, partition, pruning):
        def change():
            batch = Batch(*zip(*self.records[Topic.EVENTS, partition], strict=True))
            left = pruning.applied_to(batch)
            self.records[Topic.EVENTS, partition] = list(
                zip(left.offsets, left.times, repeat(None), left.values)
            )
            self.pruned[partition] = pruning.until

        assert pruning.since == self.pruned[partition]
        self._all_or_nothing(change)

    async def finish_pruning(self, partition):
        self._all_or_nothing(lambda: None)

    async def remove_rejects(self, partition, offsets):
        others = [record for record in self.records[Topic.REJECTS, partition] if record[0] not in offsets]
        self._all_or_nothing(lambda: self.records.update({(Topic.REJECTS, partition): others}))

    async def scrub(self):
        self._all_or_nothing(self.compact)

    async def close(self):
        pass

    async def _write(self, topic, records):
        for partition, some in records.items():
            fault = self.random.choice(FAULTS) if self.random.random() < self.fault_rate else None
            landed = {
                "refused": [],
                "late": [],
                "crash before": [],
                "partial": some[: len(some) // 2],
                "crash within": some[: len(some) // 2],
                "repeated": some * 2,
            }
            self.put(topic, partition, landed.get(fault, some))
            if fault == "late":
                self._late.append((topic, partition, some))
            if fault not in (None, "repeated"):
                raise Crash if fault.startswith("crash") else LogUnavailable(fault)
        return {partition: [self.ends[topic, partition] - 1] for partition in records}

    def _all_or_nothing(self, change):
        if self.random.random() < self.fault_rate / 2:
            raise Crash
        change()
        if self.random.random() < self.fault_rate / 2:
            raise Crash

    def _maybe_unavailable(self):
        if self.random.random() < self.fault_rate / 8:
            raise LogUnavailable("no answer")
