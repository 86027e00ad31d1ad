import asyncio
from contextlib import ExitStack, asynccontextmanager, suppress
from random import Random

import orjson
import pytest

from streamrank.engine.replay import replay_partition
from streamrank.log import opened
from streamrank.log.port import LogUnavailable, Topic
from streamrank.tables import published
from streamrank.tables.writer import append_prepared, prepare
from tests.support.commands import Worker
from tests.support.events import vote
from tests.support.outcome import assert_tables_match
from tests.support.topics import until
from tests.support.traffic import rankings_of


class Site:
    """A log, its worker processes, and traffic."""

    def __init__(self, url, log, stack):
        self.url, self.log, self._stack = url, log, stack
        self.sent, self._random = 0, Random(0)

    def worker(self, **variables):
        return self._stack.enter_context(
            Worker(self.url, **{"session_seconds": 3, "checkpoint_records": 300} | variables)
        )

    def votes(self, count):
        """New votes, on boards that cover every partition."""
        numbers, self.sent = range(self.sent, self.sent + count), self.sent + count
        pairs = ((n, self._random.sample("ABCDEFGH", 2)) for n in numbers)
        return [orjson.dumps(vote(*pair, board=f"b{n % 12}", id=str(n))) for n, pair in pairs]

    async def send(self, count):
        """Sends until acknowledged, and a few of the votes twice."""
        records = self.votes(count)
        prepared = prepare(self.log, records + records[:3])
        while True:
            with suppress(LogUnavailable):
                return await append_prepared(self.log, prepared)

    @asynccontextmanager
    async def under_load(self):
        stopping = asyncio.Event()

        async def load():
            while not stopping.is_set():
                await self.send(60)
                await asyncio.sleep(0.04)

        task = asyncio.create_task(load())
        try:
            yield
        except BaseException:
            task.cancel()
            raise
        stopping.set()
        await task

    async def counted(self):
        return sum(ranking.events for ranking in await published.rankings(self.log))

    async def progresses(self):
        """Waits until every vote sent so far is counted."""
        sent = self.sent

        async def reached():
            return await self.counted() >= sent

        await until(reached)

    async def converges(self):
        """Waits until the last record of every key equals a replay, which has each vote once."""
        folds = [await replay_partition(self.log, n) for n in range(self.log.partitions)]
        replayed = [rankings_of(fold) for fold in folds]
        assert sum(ranking.events for some in replayed for ranking in some.values()) == self.sent
        deadline = asyncio.get_running_loop().time() + 60
        while True:
            try:
                for n, expected in enumerate(replayed):
                    tables = [
                        await published.read_table(self.log, topic, n)
                        for topic in (Topic.RANKINGS, Topic.RATINGS)
                    ]
                    assert_tables_match(*tables, expected)
                return
            except AssertionError:
                if asyncio.get_running_loop().time() > deadline:
                    raise
            await asyncio.sleep(0.2)

    @staticmethod
    async def hears(worker, text, times=1):
        async def said():
            ended = worker.process.poll() is not None
            return worker.output.count(text) >= times or (ended and pytest.fail(worker.output))

        await until(said)


@pytest.fixture
def site_at():
    @asynccontextmanager
    async def site_at(url, partitions=4):
        async with opened(url, create=True, partitions=partitions) as log:
            with ExitStack() as stack:
                yield Site(url, log, stack)

    return site_at
