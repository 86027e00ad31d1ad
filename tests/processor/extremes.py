"""Draws boards of extreme but valid events and settings, and runs each through a partition's owner.

It runs as a process of its own, under limits on processor time and memory. Its arguments are the seeds.
"""

import asyncio
import resource
import signal
import sys
from contextlib import suppress
from itertools import combinations, pairwise
from random import Random
from time import process_time

import msgspec
import orjson
from msgspec import inspect

from streamrank import InvalidEvent
from streamrank.log.port import Topic
from streamrank.messages import codec, limits
from streamrank.messages.outputs import Ranking, Rating, Request
from streamrank.messages.settings import Settings
from streamrank.processor import metrics
from streamrank.processor.partition import Partition
from streamrank.processor.tuning import Tuning
from tests.support.events import event, settings, vote
from tests.support.faulty_log import FaultyLog
from tests.support.outcome import drain

# The slowest boards take about 10 s, and twice that on a busy machine. A cost that ran away takes minutes.
SECONDS_A_BOARD, BYTES = 60, 2**30
TIMES = (-62_135_596_800_000, 0, 253_402_300_799_999)


def edge_of(kind, random):
    """A value at an edge of what the type allows. Types come from `Settings`, so new ones are drawn too."""
    match kind:
        case inspect.UnionType():
            return edge_of(random.choice(kind.types), random)
        case inspect.LiteralType():
            return random.choice(kind.values)
        case inspect.BoolType():
            return True
        case inspect.IntType() | inspect.FloatType():
            edges = [kind.ge, kind.le, kind.gt is not None and kind.gt + 1e-15, kind.lt and kind.lt - 1e-15]
            return random.choice([edge for edge in edges if edge is not None and edge is not False] or [0])
        case inspect.VarTupleType() | inspect.ListType():
            return [edge_of(kind.item_type, random) for _ in range(random.choice([1, kind.max_length or 9]))]
        case inspect.StrType():
            return random.choice(["0", "task"])
    return None


def extreme_settings(random):
    fields = inspect.type_info(Settings).fields
    while True:
        drawn = {
            f.name: edge_of(f.type, random) for f in fields if random.random() < 0.4 or f.name == "strategy"
        }
        with suppress(InvalidEvent):
            codec.parse(settings(**drawn))
            return settings(**drawn)


def extreme_events(random):
    count, width = random.choice(
        [(2, 1), (40, 1), (30, limits.NAME_LENGTH), (600, 1), (1000, 1), (20_000, 1)]
    )
    names = [str(n).rjust(width, "\u2603") for n in range(count)]

    def some():
        return random.sample(names, min(count, limits.LIST_LENGTH))

    def more():
        return {"time": random.choice(TIMES), "judge": str(random.randrange(10**9))}

    def duel(a, b, outcome="a"):
        return vote(a, b, outcome, weight=random.choice([0, 5e-324, 1, limits.WEIGHT]), **more())

    def clicked(shown, number):
        clicks = [event("click", impression=number, entity=name) for name in shown[:: random.choice([1, 99])]]
        return [event("impression", id=number, shown=shown), *clicks]

    shapes = [
        lambda: [event("ordering", order=[[name] for name in some()], **more()) for _ in range(30)],
        lambda: [event("ordering", order=[some()]) for _ in range(30)],
        lambda: [event("choice", shown=(s := some()), chosen=s[:: random.choice([1, 2])]) for _ in range(30)],
        lambda: [each for n in range(10) for each in clicked(some(), f"{random.random()}-{n}")],
        lambda: [duel(a, b) for a, b in pairwise(names)],
        lambda: [duel(names[0], other, random.choice(["a", "tie", "skip"])) for other in names[1:]],
        lambda: [vote(a, b, "tie") for a, b in combinations(names[:200], 2)],
        lambda: [duel(*names[:2]) for _ in range(5000)],
        lambda: [event("entity", entity=name, retired=random.random() < 0.5) for name in names],
        lambda: [event("entity", entity=name, description="x" * 390_000) for name in names[:5]],
        lambda: [event("retraction", "*", of_judge=str(n), event=None) for n in range(2000)],
        lambda: [vote(*names[:2], tags={str(k): str(n) for k in range(limits.TAGS)}) for n in range(100)],
    ]
    return [each for shape in random.sample(shapes, random.randint(1, 3)) for each in shape()]


async def run(seed):
    random = Random(seed)
    log, chosen = FaultyLog(random), extreme_settings(random)
    print(f"seed {seed}: {str(chosen['settings'])[:600]}", flush=True)
    owner = Partition(log, 0, Tuning())

    async def send(events):
        log.put(Topic.EVENTS, 0, [(None, orjson.dumps(each)) for each in events])
        await (owner.inspect(thoroughly=False) if owner.synchronised else owner.synchronise())
        await owner.catch_up()
        await drain(owner)

    await send([chosen, *extreme_events(random), vote("A", "B", board="small")])
    for value in list(log.table(Topic.OPEN).values())[-1:]:
        request = msgspec.json.decode(value, type=Request)
        answer = event(
            "ordering", request.board, order=[[name] for name in request.shown], request=request.id
        )
        await send([answer])
    await owner.checkpoint(final=True)

    assert not log.records[Topic.REJECTS, 0], log.records[Topic.REJECTS, 0][0][3][:300]
    rankings = [msgspec.json.decode(value, type=Ranking) for value in log.table(Topic.RANKINGS).values()]
    errors = {ranking.board: ranking.error for ranking in rankings}
    assert errors == {"b": None, "small": None}, errors
    for value in log.table(Topic.RATINGS).values():
        msgspec.json.decode(value, type=Rating)
    assert not metrics.PROPOSAL_FAILURES.collect()[0].samples[0].value


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
    for argument in sys.argv[1:]:
        # Unhandled, the timer's signal ends the process, whatever any thread is doing.
        signal.setitimer(signal.ITIMER_PROF, SECONDS_A_BOARD)
        started = process_time()
        asyncio.run(run(int(argument)))
        print(f"  took {process_time() - started:.1f} s", flush=True)
