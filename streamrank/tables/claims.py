"""Settles which process may hand out a request, where a second answer would overspend a budget."""

import asyncio
from collections import OrderedDict, defaultdict
from typing import NamedTuple

from streamrank.log.port import Log, Record, Topic, home
from streamrank.messages.outputs import Request

CLAIM_S = 120.0
# Any other value gives back the claim at that offset.
_CLAIM = b"claim"


class _Claim(NamedTuple):
    offset: int
    # By the log's clock, in epoch milliseconds.
    ends: float


class _Partition:
    def __init__(self) -> None:
        self.position = 0
        # By request id, oldest first.
        self.standing: OrderedDict[bytes, _Claim] = OrderedDict()
        self.reading = asyncio.Lock()

    def take(self, offset: int, time: int, request: bytes, value: bytes) -> None:
        standing = self.standing
        while standing and next(iter(standing.values())).ends <= time:
            standing.popitem(last=False)
        if value == _CLAIM:
            standing.setdefault(request, _Claim(offset, time + CLAIM_S * 1000))
        elif request in standing and value == b"%d" % standing[request].offset:
            del standing[request]
        self.position = offset + 1


class Claims:
    """Each process appends its claim and reads up to it. The first for a request stands for `CLAIM_S`."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._partitions: defaultdict[int, _Partition] = defaultdict(_Partition)

    async def claim(self, request: Request) -> int | None:
        """The offset of our claim, if it stands."""
        number, key = home(self._log, request.board), request.id.encode()
        partition, offset = (
            self._partitions[number],
            await self._log.append(Topic.CLAIMS, number, [(key, _CLAIM)]),
        )
        async with partition.reading:
            async for batch in self._log.read(Topic.CLAIMS, number, partition.position, offset + 1):
                for at, time, claimed, value in zip(
                    batch.offsets, batch.times, batch.keys, batch.values, strict=True
                ):
                    partition.take(at, time, claimed or b"", value)
        winner = partition.standing.get(key)
        return offset if winner and winner.offset == offset else None

    async def give_back(self, claims: list[tuple[Request, int]]) -> None:
        records: defaultdict[int, list[Record]] = defaultdict(list)
        for request, offset in claims:
            records[home(self._log, request.board)].append((request.id.encode(), b"%d" % offset))
        if records:
            await self._log.append_all(Topic.CLAIMS, records)
