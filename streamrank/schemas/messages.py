"""A JSON Schema for each message: what msgspec derives, plus the rules that the decoder adds in code.

Each keyword used means the same in drafts 7 and 2020-12, because AsyncAPI reads schemas as draft 7.
"""

import json
import re
from typing import Any, get_args

import msgspec

from streamrank.messages import events, limits, outputs
from streamrank.messages.settings import Settings

Schema = dict[str, Any]

EVENTS: tuple[type[msgspec.Struct], ...] = get_args(events.Event)
OUTPUTS = (outputs.Ranking, outputs.Rating, outputs.Request, outputs.Text, outputs.Reject)

_DEFINITIONS = "#/$defs/"
_NULL = {"type": "null"}
_NAME = msgspec.json.schema(events.Name)
_EVERY_EVENT = (
    "Unknown fields stay in the log and are ignored. Beyond what a schema can say, an event is refused if it "
    f"is over {limits.EVENT_BYTES:,} bytes or {limits.NESTING} levels deep, or writes an integer as 1.0."
)
_BEYOND_SCHEMA = {
    "Comparison": "`a` and `b` must differ.",
    "Choice": "Every entity in `chosen` must be in `shown`.",
    "Ordering": f"No entity may be in two inner lists, and there are at most {limits.LIST_LENGTH:,} in all.",
}


def files() -> dict[str, Schema]:
    """Each stands alone, with the definitions that it needs."""
    roots = {
        "event": "Event",
        **{f"events/{kind.__struct_config__.tag}": kind.__name__ for kind in EVENTS},
        "settings": "Settings",
        **{f"outputs/{kind.__name__.lower()}": kind.__name__ for kind in OUTPUTS},
    }
    known = definitions(_DEFINITIONS)
    return {f"{path}.json": _standing_alone(known[name], known) for path, name in roots.items()}


def definitions(prefix: str) -> dict[str, Schema]:
    """Every message and its parts by name. They refer to each other as `prefix` and a name."""
    return _events(prefix) | _outputs(prefix)


def _events(prefix: str) -> dict[str, Schema]:
    _, found = msgspec.json.schema_components([*EVENTS, Settings], ref_template=prefix + "{name}")
    name = {"$ref": f"{prefix}Name"}
    for kind in EVENTS:
        schema = found[kind.__name__]
        fields = schema["properties"]
        for field in events.NAME_FIELDS.intersection(fields):
            fields[field] = _replaced(fields[field], _NAME, name)
        fields["board"] = {"allOf": [name, {"not": {"anyOf": _refused_boards(kind)}}]}
        if "shown" in fields:
            fields["shown"]["uniqueItems"] = True
        sentences = (schema["description"], _BEYOND_SCHEMA.get(kind.__name__), _EVERY_EVENT)
        schema["description"] = " ".join(filter(None, sentences))

    both = found["Comparison"]["properties"]["features"]["anyOf"][0]["additionalProperties"]
    both["items"] = both.pop("prefixItems")[0]
    found["Task"]["anyOf"] = [{"required": [field]} for field in ("text", "retired")] + [_given("tags")]
    found["Response"]["anyOf"] = [_given("text"), _given("image_urls", {"type": "array", "minItems": 1})]
    found["Ordering"]["properties"]["order"]["items"]["uniqueItems"] = True
    found["Retraction"]["oneOf"] = [_given("event"), _given("of_judge")]
    found["Expiry"]["anyOf"] = [_given("before"), _given("judge_hashes")]
    found["SettingsChange"]["properties"]["settings"] = {"$ref": f"{prefix}Settings"}
    settings, defaults = found["Settings"], msgspec.json.decode(msgspec.json.encode(Settings()))
    settings["properties"]["control"]["uniqueItems"] = True
    found["Pool"].pop("required")
    settings["properties"] = {
        key: _nullable(value, defaults[key]) for key, value in settings["properties"].items()
    }
    settings["description"] += " A key left out keeps its value, and null resets it."
    del settings["required"]
    return found | {
        "Name": {"description": "An integer is read as its digits.", "anyOf": [_NAME, {"type": "integer"}]},
        "Event": {
            "title": "Event",
            "description": "Any record of the log.",
            "oneOf": [{"$ref": prefix + kind.__name__} for kind in EVENTS],
        },
    }


def _given(field: str, schema: Schema | None = None) -> Schema:
    return {"required": [field], "properties": {field: schema or {"not": _NULL}}}


def _refused_boards(kind: type[msgspec.Struct]) -> list[Schema]:
    with_nul = {"type": "string", "pattern": r"\u0000"}
    return [with_nul] if issubclass(kind, events.Broadcastable) else [with_nul, {"const": events.EVERY_BOARD}]


def _outputs(prefix: str) -> dict[str, Schema]:
    _, found = msgspec.json.schema_components(OUTPUTS, ref_template=prefix + "{name}")
    for kind in (*OUTPUTS, outputs.Entry, Settings):
        # msgspec describes what it would read, and a consumer needs to know what is written.
        if not kind.__struct_config__.omit_defaults:
            found[kind.__name__]["required"] = list(kind.__struct_fields__)
    ranking, request = found["Ranking"]["properties"], found["Request"]["properties"]
    for time in (ranking["as_of"], request["expires"]["anyOf"][0]):
        time["format"] = "date-time"
    pair = ranking["proven"]["items"]
    pair["items"] = pair.pop("prefixItems")[0]

    in_force = found.pop("Settings") | {"title": "SettingsInForce", "description": "Defaults included."}
    # A later version may publish more of them.
    del in_force["additionalProperties"]
    ranking["settings"] = {"$ref": f"{prefix}SettingsInForce"}
    return found | {"SettingsInForce": in_force}


def _nullable(schema: Schema, default: Any) -> Schema:
    if _NULL in schema.get("anyOf", ()):
        return schema
    schema.pop("default", None)
    return {"anyOf": [schema, _NULL], "default": default}


def _replaced(part: Any, old: Schema, new: Schema) -> Any:
    if isinstance(part, list):
        return [_replaced(item, old, new) for item in part]
    if isinstance(part, dict):
        return new if part == old else {key: _replaced(value, old, new) for key, value in part.items()}
    return part


def _standing_alone(root: Schema, known: dict[str, Schema]) -> Schema:
    needed = _needed(root, known)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | root | ({"$defs": needed} if needed else {})


def _needed(schema: Schema, known: dict[str, Schema]) -> dict[str, Schema]:
    needed: dict[str, Schema] = {}
    for name in re.findall(rf'"{re.escape(_DEFINITIONS)}(\w+)"', json.dumps(schema)):
        needed |= {name: known[name], **_needed(known[name], known)}
    return needed
