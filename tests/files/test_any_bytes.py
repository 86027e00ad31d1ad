"""Any bytes give valid events or a message, never a traceback."""

import io
import os
import random
import zipfile

import orjson
import pytest

from streamrank.errors import StreamrankError
from streamrank.files.importing import Import
from tests.files.reading import (
    events_of,
    folded,
    json_lines,
    metarank_click,
    metarank_list,
    ubi_click,
    ubi_item,
    ubi_query,
)
from tests.files.test_layouts import LAYOUTS

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 12))
VOTE = {"type": "comparison", "a": "x", "b": "y", "outcome": "a"}
SEEDS = {
    name: text.encode() if isinstance(text, str) else json_lines(*text) for name, (text, _) in LAYOUTS.items()
}
SEEDS |= {
    "every role": b"a,b,winner,judge,date,board,n,len_a,len_b\nx,y,1.5,j,31 Jan 2024 3:00 PM,b,2,1,2\n"
    b"y,z,y,,1706713200,c,1,,\n",
    "events": json_lines(
        VOTE, {"partition": 0, "offset": 1, "append_time": 2} | VOTE, {"specversion": "1.0", "data": VOTE}
    ),
    "telemetry": json_lines(
        ubi_query("r", "q"),
        ubi_click("r", 1),
        ubi_item("s", 1, 0),
        metarank_list("r", "q"),
        metarank_click("r", 2),
    ),
    "mapped": json_lines(
        {"q": "q", "s": [1, 2], "c": [1], "t": 5, "i": "r", "e": 1},
        {"s": [1, 2], "id": "r"},
        VOTE | {"o": [1]},
    ),
}
with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr(zipfile.ZipInfo("votes.csv"), SEEDS["counts"], zipfile.ZIP_DEFLATED)
SEEDS["zip"] = saved.getvalue()
MAP = "board=q,shown=s,chosen=c,time=t,impression=i,entity=e,id=id,a=a,b=b,outcome=outcome,order=o,tags.t=t"
TOKENS = [
    *(bytes([byte]) for byte in b",;\t \"'\n\r\0{}[]:>=*.-\\#?\xff"),
    *(b"", b"NA", b"1e999", b"-1", b"0", b"9" * 30, b"x", b"X", b"0000-01-01", b"\\ud800", b"x" * 2001),
    *map(str.encode, "²٣\u200b\u2028\ufeff"),
]
VALUES = [
    None,
    True,
    -1,
    1e300,
    2**63,
    "",
    "*",
    "\0",
    "x",
    [],
    {},
    [[]],
    [None],
    [{}],
    {"": {"": 1}},
    {"a.b": 1},
]


def mutated(rng, data):
    lines = data.split(b"\n")
    if data.startswith(b'{"') and rng.random() < 0.7:
        for index in rng.choices(range(len(lines) - 1), k=2):
            lines[index] = orjson.dumps(with_odd_value(rng, orjson.loads(lines[index])))
        return b"\n".join(lines)
    if rng.random() < 0.2:
        return b"\n".join(lines[:1] + rng.choices(lines, k=rng.randrange(4)))
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        data = data[:start] + rng.choice(TOKENS) + data[start + rng.choice([0, 1, 1, 2, 8]) :]
    return data


def with_odd_value(rng, value):
    if isinstance(value, dict | list) and value and rng.random() < 0.85:
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = with_odd_value(rng, value[key])
        return value
    return orjson.loads(orjson.dumps(rng.choice(VALUES)))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_file(read, seed):
    rng = random.Random(seed)
    for _ in range(ROUNDS):
        data = mutated(rng, SEEDS[seed])
        options = {"skip_bad_rows": rng.random() < 0.5, "names": rng.choice([None, "fold"])}
        print(data[:600], options)
        try:
            source = read(data, with_ids=True, map=MAP if seed == "mapped" else None, **options)
            Import("", source, lambda _: None)
        except StreamrankError:
            continue
        assert len(events_of(source)) == source.count
        folded(source)
