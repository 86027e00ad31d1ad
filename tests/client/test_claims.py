import asyncio

from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.messages.outputs import Request
from streamrank.tables import claims
from streamrank.tables.claims import Claims
from tests.support.topics import until

REQUEST = Request("r", "b", ["x", "y"])


async def test_one_of_many_claims_stands_until_it_is_given_back(log_url):
    async with opened(log_url, create=True) as log:
        rivals = [Claims(log) for _ in range(3)]
        offsets = await asyncio.gather(*(rival.claim(REQUEST) for rival in rivals * 2))
        [won] = [offset for offset in offsets if offset is not None]
        assert await rivals[0].claim(Request("another", "b", ["x", "y"])) is not None
        await rivals[1].give_back([(REQUEST, won + 1)])
        assert await Claims(log).claim(REQUEST) is None
        await rivals[1].give_back([(REQUEST, won)])
        assert await rivals[2].claim(REQUEST) is not None


async def test_a_claim_ends_on_time_however_many_lose_to_it(log_url, monkeypatch):
    monkeypatch.setattr(claims, "CLAIM_S", 0.3)
    async with opened(log_url, create=True) as log:
        await Claims(log).claim(REQUEST)
        second = Claims(log)
        await until(lambda: second.claim(REQUEST))
        _, end = await log.bounds(Topic.CLAIMS, 0)
        times = [time async for batch in log.read(Topic.CLAIMS, 0, 0, end) for time in batch.times]
        assert times[-2] < times[0] + 300 <= times[-1]
