"""The demo: the real processor and log, with simulated judges at the other end of the topics."""

import asyncio
import random
from contextlib import aclosing, suppress
from itertools import combinations

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamrank.audit.check import audit_published
from streamrank.cli.auditing import report
from streamrank.errors import StreamrankError
from streamrank.log import opened
from streamrank.log.port import Log, Topic
from streamrank.messages import codec
from streamrank.messages.events import SettingsChange
from streamrank.messages.outputs import Entry, Ranking, Request
from streamrank.processor.hosting import processing
from streamrank.simulation.judges import Logistic
from streamrank.tables import published
from streamrank.tables.writer import append_events

_FRUIT = "mango peach cherry lychee fig plum kiwi pear apple melon guava quince".split()  # noqa: SIM905
_BUDGET, _OPEN_REQUESTS = 900, 12
# The judges take about this long in all, and are cut short on a slow machine.
_PACE_S, _DEADLINE_S = 5.0, 9.0
_FIRST_RANKING_S = 60.0
_BAR_WIDTH, _BAR_RANGE = 30, (850, 2150)


async def run_demo(url: str, board: str) -> None:
    deadline = asyncio.get_running_loop().time() + _DEADLINE_S
    judges = Logistic({name: 2.2 - 0.4 * place for place, name in enumerate(_FRUIT)}, random.getrandbits(32))
    settings = SettingsChange(board=board, settings={"budget": _BUDGET, "open_requests": _OPEN_REQUESTS})
    print(f"Simulated judges taste {len(_FRUIT)} fruits, two at a time. streamrank picks the pairs.\n")
    async with opened(url, create=True) as log:
        async with processing(log), asyncio.TaskGroup() as group:
            answering = [
                group.create_task(_answer(log, board, judges, n, (await log.bounds(Topic.REQUESTS, n))[1]))
                for n in await log.partitions_of(Topic.REQUESTS)
            ]
            await append_events(log, [codec.encode(event) for event in (settings, *judges.entities(board))])
            await _watch(log, board, judges.truth, deadline)
            for task in answering:
                task.cancel()
        print("Replaying the log, to audit what was published.")
        report(await audit_published(log, board))


async def _watch(log: Log, board: str, truth: list[str], deadline: float) -> None:
    """Shows the leaderboard until the budget is spent or the time is up."""
    async with aclosing(published.follow_rankings(log, board)) as rankings:
        try:
            ranking = await asyncio.wait_for(anext(rankings), _FIRST_RANKING_S)
        except TimeoutError:
            raise StreamrankError("nothing was published: is a worker that owns this log stuck?") from None
        with Live(_leaderboard(ranking, truth), refresh_per_second=12) as live, suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while not ranking.settled:
                    live.update(_leaderboard(ranking := await anext(rankings), truth))


async def _answer(log: Log, board: str, judges: Logistic, partition: int, start: int) -> None:
    """One judge for each partition of the requests topic."""
    async with aclosing(log.read(Topic.REQUESTS, partition, start)) as reading:
        async for batch in reading:
            requests = [codec.decode_output(value, Request) for value in batch.values]
            answers = [
                judges.answer(each, f"judge-{partition}") for each in requests if each and each.board == board
            ]
            await asyncio.sleep(0.5 * _PACE_S * _OPEN_REQUESTS / _BUDGET)
            await append_events(log, [codec.encode(answer) for answer in answers])


def _leaderboard(ranking: Ranking, truth: list[str]) -> RenderableType:
    table = Table("rank", "fruit", "rating", "95% interval", "votes", "true rank", box=None)
    for entry in ranking.entries:
        true_rank = truth.index(entry.entity) + 1
        cells = (str(entry.rank), entry.entity, f"{entry.rating:.0f}", _bar(entry), str(entry.comparisons))
        table.add_row(*cells, Text(str(true_rank), "green" if true_rank == entry.rank else "yellow"))
    pairs = list(combinations([truth.index(entry.entity) for entry in ranking.entries], 2))
    wrong = sum(above > below for above, below in pairs) / max(len(pairs), 1)
    answers = sum(entry.comparisons for entry in ranking.entries) // 2
    errors = f"Pairs in the wrong order: {ranking.doubt or 0:.1%} expected, {wrong:.1%} in truth."
    return Group(table, Text(f"\n{answers} answers. {errors}\n"))


def _bar(entry: Entry) -> Text:
    least, most = _BAR_RANGE
    low, middle, high = (
        min(max(round(((value or least) - least) / (most - least) * _BAR_WIDTH), 0), _BAR_WIDTH)
        for value in (entry.low, entry.rating, entry.high)
    )
    return Text(
        (" " * low + "-" * (middle - low) + "o" + "-" * (high - middle)).ljust(_BAR_WIDTH + 1), "cyan"
    )
