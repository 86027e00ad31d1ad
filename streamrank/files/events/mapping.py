"""The user's own JSON as events, by `--map FIELD=PATH,...`."""

from typing import Any

import msgspec

from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files.events import telemetry
from streamrank.files.json_lines import at
from streamrank.files.options import ReadOptions
from streamrank.files.records import quoted

# The fields that make each kind of event. The first kind whose fields a record has is used.
_KINDS = {
    "click": ("impression", "entity"),
    "comparison": ("a", "b", "outcome"),
    "ordering": ("order",),
    "choice": ("shown", "chosen"),
    "impression": ("shown", "id"),
}
_NEEDED = list(dict.fromkeys(field for fields in _KINDS.values() for field in fields))
_OPTIONAL = ("board", "judge", "time", "weight", "action")
_LISTS = ("shown", "chosen", "order")
_SIDES = {"a": "a", "b": "b", "1": "a", "0": "b"}


def _number(text: str) -> float:
    """An id that has been through a data frame is 7.0, and must stay the same name as 7."""
    return int(number) if (number := float(text)).is_integer() and abs(number) < 2**53 else number


_read = msgspec.json.Decoder(dict[str, Any], float_hook=_number).decode


class FieldMap:
    def __init__(self, options: ReadOptions, default_board: str) -> None:
        self._options, self._default_board = options, default_board
        self._paths: dict[str, str] = {}
        for item in (options.map or "").split(","):
            field, _, path = map(str.strip, item.partition("="))
            if not path or not (field in (*_NEEDED, *_OPTIONAL) or field.startswith(("tags.", "features."))):
                fields = ", ".join([*_NEEDED, *_OPTIONAL, "tags.NAME", "features.NAME"])
                raise StreamrankError(f"--map takes FIELD=PATH, not {quoted(item)}. The fields are {fields}")
            self._paths[field] = path
        if not any(self._paths.keys() >= set(fields) for fields in _KINDS.values()):
            kinds = "; or ".join(" and ".join(fields) for fields in _KINDS.values())
            raise StreamrankError(f"--map must give {kinds}")

    def convert(self, record: bytes) -> telemetry.Found | bytes:
        """Bytes are an event of our own, not yet checked."""
        source = _read(record)
        found = {
            field: value for field, path in self._paths.items() if (value := at(source, path)) is not None
        }
        for field in found.keys() & _LISTS:
            found[field] = found[field] if isinstance(found[field], list) else [found[field]]
        if "chosen" in self._paths and "impression" not in self._paths:
            # A page on which nothing was clicked.
            found.setdefault("chosen", [])
        kind = next((kind for kind, fields in _KINDS.items() if found.keys() >= set(fields)), None)
        if kind is None:
            lacking = min(
                (
                    sorted(set(fields) - found.keys())
                    for fields in _KINDS.values()
                    if self._paths.keys() >= set(fields)
                ),
                key=len,
            )
            return f"records without {' and '.join(quoted(self._paths[field]) for field in lacking)}"
        self._check(found)
        board = telemetry.board_of(found.get("board"), self._options) or self._default_board
        judge, time = found.get("judge"), found.get("time")
        if kind == "click":
            name = str(found.get("action") or "click")
            if (action := telemetry.action_named(name)) in (None, "impression"):
                return "other actions"
            return telemetry.acted(str(action), found["impression"], found["entity"], judge, time)
        if kind == "impression":
            listed = telemetry.shown(found["id"], board, found["shown"], judge, time)
            if isinstance(listed, telemetry.Shown):
                listed.tags = self._under("tags.", found, str)
            return listed
        return self._vote(kind, found | {"board": board, "time": telemetry.milliseconds(time)})

    def _vote(self, kind: str, found: dict[str, Any]) -> bytes | str:
        if kind == "choice":
            found["shown"] = telemetry.distinct(found["shown"])
            found["chosen"] = telemetry.distinct(found["chosen"])
            if not found["shown"]:
                return telemetry.NO_RESULTS
        elif kind == "ordering":
            found["order"] = [tier if isinstance(tier, list) else [tier] for tier in found["order"]]
        else:
            found["outcome"] = self._outcome(found)
        if isinstance(found.get("weight"), str):
            found["weight"] = msgspec.convert(found["weight"], float, strict=False)
        event = {
            field: found.get(field) for field in (*_KINDS[kind], "board", "id", "judge", "time", "weight")
        }
        event |= {
            "tags": self._under("tags.", found, str),
            "features": self._under("features.", found, lambda pair: pair),
        }
        return msgspec.json.encode(
            {"type": kind} | {key: value for key, value in event.items() if value is not None}
        )

    def _outcome(self, found: dict[str, Any]) -> Any:
        """The winner may be given as in an event, by name, or as whether `a` won."""
        if type(outcome := found["outcome"]) is bool:
            return float(outcome)
        by_name = {str(found["a"]): "a", str(found["b"]): "b"}.get(str(outcome))
        if by_name is None or self._options.winner_is == "side":
            return outcome
        if self._options.winner_is is None and _SIDES.get(str(outcome), by_name) != by_name:
            raise InvalidEvent(
                f"the outcome {outcome!r} could be a side or an entity's name: "
                "say which with --winner-is side or --winner-is name"
            )
        return by_name

    def _check(self, found: dict[str, Any]) -> None:
        for field, value in found.items():
            if dict in map(type, value if isinstance(value, list) else [value]):
                path = self._paths[field]
                raise InvalidEvent(
                    f"{quoted(path)} holds an object: give --map the path of a field inside it"
                )

    @staticmethod
    def _under(prefix: str, found: dict[str, Any], spelled: Any) -> dict[str, Any] | None:
        return {
            key.removeprefix(prefix): spelled(found[key]) for key in found if key.startswith(prefix)
        } or None
