"""Seeded streams of every kind of event, with repeats, conflicts, corrections and garbage among them."""

import orjson

from streamrank.engine.fold import Fold
from streamrank.engine.state import standings_of
from tests.support.events import event, settings, vote

GARBAGE = [b"", b"not json", b"[]", b'{"type":"comparison","board":"b"}', b"\xff\xfe", b"[" * 500]


def mixed_records(random, count, boards=("b",), entities=6, partitions=1):
    records = []
    for number in range(count):
        if records and random.random() < 0.08:
            records.append(random.choice(records))
        elif random.random() < 0.04:
            records.append(random.choice(GARBAGE))
        else:
            records.append(orjson.dumps(_some_event(random, number, boards, entities, partitions)))
    return records


def _some_event(random, number, boards, entities, partitions):
    board, names = random.choice(boards), random.sample([f"e{i}" for i in range(entities)], 4)
    some_id = f"id{random.randrange(number + 3)}"
    more = {"id": some_id if random.random() < 0.05 else f"id{number}"} if random.random() < 0.7 else {}
    if random.random() < 0.5:
        more["judge"] = f"j{random.randrange(3)}"
    everywhere = {"board": "*", "id": f"id{number}", "partitions": partitions}
    scope = everywhere if random.random() < 0.3 else {"board": board, **more}
    change = random.choice(
        [
            {"model": "elo"},
            {"model": None},
            {"side_bias": True},
            {"weigh_judges": True},
            {"published_entries": 2},
        ]
    )
    rarer = [
        event("choice", board, shown=names, chosen=names[: random.randrange(3)], **more),
        event("ordering", board, order=[names[:1], names[1:3], names[3:]], **more),
        event("impression", board, shown=names, **(more | {"id": f"id{number}"})),
        event("click", board, impression=some_id, entity=names[0]),
        event("entity", board, entity=names[0], retired=random.random() < 0.5, **more),
        event("entity", board, entity=names[0], name=random.choice([None, f"n{number}"]), **more),
        settings(**change) | scope,
        event("retraction", event=some_id) | scope,
        event("retraction", of_judge=f"j{random.randrange(6)}") | scope,
        vote(*names[:2], board=board, weight=random.choice([0, 0.3, 2]), tags={"t": names[2]}, **more),
        vote(*names[:2], board=board, request=f"r{random.randrange(4)}", **more),
    ]
    if random.random() < 0.4:
        return random.choice(rarer)
    return vote(*names[:2], random.choice(["a", "a", "b", "tie", "skip"]), board, **more)


def pieces(random, items, most=8):
    cuts = sorted(random.randrange(len(items) + 1) for _ in range(random.randrange(most)))
    return [items[start:end] for start, end in zip([0, *cuts], [*cuts, len(items)], strict=True)]


def rankings_of(fold):
    return {s.heading.board: s.ranking() for s in standings_of([fold.board(name) for name in fold.names()])}


def folded(records):
    fold = Fold()
    fold.apply(records)
    return fold
