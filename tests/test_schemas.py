import json
import sys
from pathlib import Path

import orjson
import pytest
from jsonschema import Draft7Validator, Draft202012Validator

from streamrank.errors import InvalidEvent
from streamrank.log import opened
from streamrank.log.port import Topic
from streamrank.messages import codec, limits
from streamrank.messages.settings import Settings
from streamrank.schemas.asyncapi import CHANNELS
from streamrank.schemas.messages import EVENTS
from tests.support.commands import Worker
from tests.support.events import event, settings, vote
from tests.support.studies import responses
from tests.support.tools import TOOLS, missing, output_of, tool
from tests.support.topics import administering, read_all, until

FOLDER = Path(__file__).resolve().parents[1] / "schemas"
ASYNCAPI = json.loads((FOLDER / "asyncapi.json").read_text())
FORMATS = Draft202012Validator.FORMAT_CHECKER

SAMPLES = {
    "comparison": vote("A", "B"),
    "choice": event("choice", shown=["A", "B"], chosen=[]),
    "ordering": event("ordering", order=[["A"], ["B", "C"]]),
    "impression": event("impression", id="shown", shown=["A", "B"]),
    "click": event("click", impression="shown", entity="B"),
    "conversion": event("conversion", impression="shown", entity="B", action="purchase"),
    "task": event("task", task="t", text="Why?"),
    "response": event("response", task="t", entity="A", text="Because."),
    "entity": event("entity", entity="A", name="Ay", description="first", image_urls=["a.png"]),
    "settings": settings(side_bias=True),
    "retraction": event("retraction", event="earlier"),
    "expiry": event("expiry", before=5),
}
LONGEST = "x" * limits.NAME_LENGTH
# Each is tried in every field and every setting.
VALUES = [
    *(None, True, 0, 1, 2, 7, -1, 51, 0.25, 0.5, 0.75, 10**9 + 1, 10**15, 2**63),
    *("", "x", "*", "a\0b", "tie", "elo", "iir", "7", LONGEST, LONGEST + "x"),
    *("2024-01-31T12:00:00Z", "2024-01-31T12:00:00.5+01:00", "2024-01-31T12:00:00", "2024-02-31T12:00:00Z"),
    *([], [[]], [""], [None], [0.5], ["x", "x"], [["x", "x"]], ["x", 7], [["x"], [7]], [True]),
    *(list(range(1, limits.LIST_LENGTH + extra)) for extra in (1, 2)),
    *({}, {"k": "v"}, {"k": 1}, {"k": [1, 2.5]}, {"k": [1]}, {str(n): "" for n in range(limits.TAGS + 1)}),
]


def validator(name):
    return Draft202012Validator(json.loads((FOLDER / f"{name}.json").read_text()), format_checker=FORMATS)


def channel_validator(topic):
    payloads = [message["payload"] for message in ASYNCAPI["channels"][topic]["messages"].values()]
    return Draft7Validator({"oneOf": payloads, "components": ASYNCAPI["components"]}, format_checker=FORMATS)


def refusal(sample):
    try:
        codec.decode(orjson.dumps(sample), new=True)
    except InvalidEvent as error:
        return str(error)


def test_the_folder_holds_what_the_code_generates(tmp_path):
    def contents(folder):
        return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.json")}

    output_of(sys.executable, "-m", "streamrank.schemas", tmp_path)
    kept, generated = contents(FOLDER), contents(tmp_path)
    stale = [name for name in kept | generated if kept.get(name) != generated.get(name)]
    assert not stale, "run `make schemas`"
    for name in generated.keys() - {"asyncapi.json"}:
        Draft202012Validator.check_schema(json.loads(generated[name]))


@pytest.mark.parametrize("kind", EVENTS)
def test_schema_and_decoder_agree_on_every_field(kind):
    tag = kind.__struct_config__.tag
    sample, schema = SAMPLES[tag], validator(f"events/{tag}")
    variants = [{key: value for key, value in sample.items() if key != left_out} for left_out in sample]
    fields = ["type", "unknown", *kind.__struct_fields__]
    variants += [sample | {field: value} for field in fields for value in VALUES]
    for variant in variants:
        cause = refusal(variant)
        # The rules that these values break and a schema cannot state.
        is_valid = cause is None or "in `chosen` but not in `shown`" in cause or "epoch seconds" in cause
        assert schema.is_valid(variant) == is_valid, f"{cause}: {str(variant)[:300]}"


def test_schema_and_decoder_agree_on_every_setting():
    schema = validator("settings")
    for key in ("unknown", *Settings.__struct_fields__):
        assert schema.is_valid({key: None}) == (key != "unknown")
        for value in VALUES:
            assert schema.is_valid({key: value}) == (refusal(settings(**{key: value})) is None), (key, value)


def test_any_event_is_one_of_the_kinds():
    for schema in (validator("event"), channel_validator("events")):
        for sample in SAMPLES.values():
            schema.validate(sample | {"board": 7, "unknown": []})
            assert not schema.is_valid(sample | {"type": "vote"})
        assert not schema.is_valid(vote("A", "B", outcome="c"))


@pytest.mark.parametrize(
    ("sample", "rule"),
    [
        (vote("A", "A"), "must differ"),
        (event("choice", shown=["A"], chosen=["B"]), "must be in `shown`"),
        (event("ordering", order=[["A"], ["A"]]), "two inner lists"),
        (vote("A", "B", note="x" * limits.EVENT_BYTES), f"{limits.EVENT_BYTES:,} bytes"),
        (settings(top_k=1.0), "1.0"),
    ],
)
def test_what_a_schema_cannot_check_is_in_its_description(sample, rule):
    schema = validator(f"events/{sample['type']}")
    assert refusal(sample) and schema.is_valid(sample)
    assert rule in schema.schema["description"]


def test_asyncapis_own_parser_accepts_the_document():
    modules = TOOLS / "node_modules"
    if not (modules / "@asyncapi" / "parser").is_dir():
        missing(f"AsyncAPI's parser is not installed: npm install --prefix {TOOLS} @asyncapi/parser")
    script = """
        const { Parser } = require("@asyncapi/parser");
        new Parser().validate(require("fs").readFileSync(0, "utf8")).then((found) => {
            console.log(JSON.stringify(found.filter((each) => each.severity === 0)));
        });
    """
    assert json.loads(output_of(tool("node"), "-e", script, input=json.dumps(ASYNCAPI), cwd=TOOLS)) == []


async def test_a_real_workers_records_and_topics_are_as_described(kafka_url):
    events = [*SAMPLES.values(), vote("A", "A"), settings("elo", model="elo"), vote("A", "B", board="elo")]
    events += [settings("proof", strategy="certify", independent_repeats=True)]
    events += [vote("A", "B", board="proof", request=str(n)) for n in range(60)]
    events += [settings("study", pools={"people": {}}, views={"code": {"kind": "code"}})]
    events += responses({"t": "AB"}, "study")
    async with opened(kafka_url, create=True) as log, administering(kafka_url) as admin:
        await log.append(Topic.EVENTS, 0, [(None, orjson.dumps(each)) for each in events])
        found = {}

        async def all_published():
            for topic in CHANNELS.keys() - {Topic.EVENTS}:
                partitions = [await read_all(log, topic, n) for n in await log.partitions_of(topic)]
                found[topic] = [orjson.loads(value) for some in partitions for _, value in some if value]
            asked = {each["board"] for each in found[Topic.REQUESTS]}
            boards = {each["board"] for each in found[Topic.RANKINGS]}
            return all(found.values()) and len(boards) == 4 and "study" in asked

        with Worker(kafka_url):
            await until(all_published)
        for topic, channel in ASYNCAPI["channels"].items():
            real = await admin.config(topic)
            for key, value in channel["bindings"]["kafka"]["topicConfiguration"].items():
                assert real[key] == (value[0] if key == "cleanup.policy" else str(value))

    for topic, records in found.items():
        alone = validator(f"outputs/{CHANNELS[topic].kinds[0].__name__.lower()}")
        for schema in (alone, channel_validator(topic)):
            for record in records:
                schema.validate(record)
            assert not schema.is_valid({})
        assert set().union(*records) == alone.schema["properties"].keys()
    assert any(ranking["proven"] for ranking in found[Topic.RANKINGS])
    assert {row["low"] is None for row in found[Topic.RATINGS]} == {True, False}
