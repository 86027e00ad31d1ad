"""Seeded streams of every kind of event, with repeats, conflicts, corrections and garbage among them."""

import orjson

from streamrank.engine.fold import Fold
from streamrank.engine.state import standings_of
from tests.support.events import event, settings, vote

GARBAGE = [b"", b"not json", b"[]", b'{"type":"comparison","board":"b"}', b"\xff\xfe", b"[" * 500]
SETTINGS = {
    "model": ["elo"],
    "strategy": ["certify", "iir", "ailon", "merge", "ucb1", "similar", "random", "none"],
    "top_k": [2],
    "confidence": [0.6],
    "tolerance": [0.3],
    "epsilon": [0.5],
    "independent_repeats": [True],
    "budget": [1, 4],
    "list_size": [3],
    "open_requests": [2],
    "published_entries": [2],
    "seed": [7],
    "elo_k": [4],
    "initial_rating": [0],
    "ucb_c": [1],
    "ucb_unexplored": [5],
    "side_bias": [True],
    "weigh_judges": [True],
    "half_life_days": [2, 20_000],
    "position_curve": [[1, 0.2]],
    "task_tags": [[], ["t"]],
    "pools": [{"p": {"advisory": True}}, {"p": {"budget": 1}, "q": {}}],
    "control": [["length"]],
    "anchor": [{"e0": 1000}],
    "focus": [["e1"]],
    "views": [{"v": {"t": ["e0", "e1"]}}],
    "action_weights": [{"click": 2, "purchase": 5}],
}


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
    key = random.choice(list(SETTINGS))
    change = {key: random.choice([None, *SETTINGS[key], *SETTINGS[key]])}
    if random.random() < 0.3:
        more["time"] = random.choice([-1, 1]) * 10**12 + random.randrange(10) * 86_400_000
    if random.random() < 0.3:
        more["tags"] = {"task": f"t{random.randrange(3)}", "pool": random.choice("pq"), "t": names[2]}
    rarer = [
        event("choice", board, shown=names, chosen=names[: random.randrange(3)], **more),
        event(
            "ordering", board, order=[names[:1], names[1:3], names[3:]], weight=random.choice([1, 3]), **more
        ),
        event("impression", board, shown=names, **(more | {"id": f"id{number}"})),
        event("click", board, impression=some_id, entity=names[0]),
        event("entity", board, entity=names[0], retired=random.random() < 0.5, **more),
        event("entity", board, entity=names[0], name=random.choice([None, f"n{number}"]), **more),
        settings(**change) | scope,
        event("retraction", event=some_id) | scope,
        event("retraction", of_judge=f"j{random.randrange(6)}") | scope,
        vote(*names[:2], board=board, weight=random.choice([0, 0.3, 2]), **more),
        vote(*names[:2], 0.8, board, features={"length": [random.randrange(9), 4]}, **more),
        event("conversion", board, impression=some_id, entity=names[1], action="purchase"),
        event("task", board, task=f"t{random.randrange(3)}", text="Why?", tags={"t": names[0]}),
        event("response", board, task=f"t{random.randrange(3)}", entity=names[0], text="Because."),
        settings(**change) | scope,
        vote(*names[:2], board=board, request=f"r{random.randrange(4)}", **more),
    ]
    if random.random() < 0.5:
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
