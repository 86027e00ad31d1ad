"""Whatever valid events one board gets, the worker stays within bounds and serves the others."""

import asyncio
import subprocess
import sys
import threading
from random import Random

import orjson
import pytest

from streamrank.audit.check import audit_published
from streamrank.log import opened
from streamrank.processor.hosting import processing
from streamrank.strategies import STRATEGIES
from streamrank.tables import published
from streamrank.tables.writer import append_events
from tests.processor.test_hosting import ranking_at
from tests.support.events import event, settings, vote
from tests.support.manual import ROOT
from tests.support.topics import until

SEEDS = range(16)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's memory")
def test_extreme_events_and_settings_are_ranked_under_a_cap_on_time_and_memory():
    command = [sys.executable, "-m", "tests.processor.extremes", *map(str, SEEDS)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-700:] + done.stderr[-3000:]


@pytest.mark.parametrize("step", ["verdict", "propose"])
async def test_a_board_that_never_finishes_holds_up_no_other_on_its_partition(log_url, monkeypatch, step):
    is_stuck, may_go_on = threading.Event(), threading.Event()
    original = getattr(STRATEGIES["similar"], step)

    def stuck(*arguments):
        is_stuck.set()
        assert may_go_on.wait(60)
        return original(*arguments)

    async def send(*events):
        return await append_events(log, [orjson.dumps(each) for each in events])

    monkeypatch.setattr(STRATEGIES["similar"], step, stuck)
    random = Random(0)
    votes = [vote(*map(str, random.sample(range(1000), 2)), board="large") for _ in range(5000)]
    async with opened(log_url, create=True) as log, processing(log) as processor:
        await send(settings("large", strategy="similar"), *votes)
        await until(lambda: asyncio.sleep(0, is_stuck.is_set()))
        receipt = await send(*votes, event("retraction", "*", of_judge="j"), vote("A", "B"))
        await ranking_at(log, "b", receipt["b"])
        await until(lambda: published.open_requests(log, "b"))
        assert processor.ready
        may_go_on.set()
        await ranking_at(log, "large", receipt["large"])
        await until(lambda: published.open_requests(log, "large"))
        assert [finding.differences for finding in await audit_published(log, None)] == [[], []]
