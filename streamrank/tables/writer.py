"""The one way that streamrank's own programs write events: checked, keyed and sent to the right partition."""

import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import msgspec
import numpy as np

from streamrank.errors import InvalidEvent
from streamrank.log.port import Log, Record, Topic
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Event

# Decoded events take several times the memory of their records, and only their boards are needed.
_DECODED_BYTES = 400_000


class InvalidEventAt(InvalidEvent):
    """The first bad event of a list."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause

    def __str__(self) -> str:
        return f"the event at index {self.index}: {self.cause}"


class Receipt(dict[str, int]):
    """For each board named, an offset: a ranking whose `offset` is at least that has counted the events."""

    def __init__(self) -> None:
        # The last `*` event's offset in each partition, which serves for the boards not named.
        self.every_board: dict[int, int] = {}


@dataclass(frozen=True)
class Prepared:
    """Events ready for a log. To retry after LogUnavailable, append the same one again: its ids are fixed."""

    records: dict[int, list[Record]]
    # By partition, where among its records each board, or `*`, last appears.
    last: dict[int, dict[str, int]]


async def append_events(log: Log, records: Sequence[bytes]) -> Receipt:
    """Appends in order, and returns once all are durable. A bad event raises, and nothing is appended."""
    return await append_prepared(log, prepare(log, records))


def prepare(log: Log, records: Sequence[bytes], boards: Sequence[str] | None = None) -> Prepared:
    """A caller that has already checked the records through `codec` passes their `boards`."""
    if boards is None:
        boards = checked_boards(records)
    keys = {board: board.encode() for board in set(boards)}
    homes = {board: log.partition_for(Topic.EVENTS, key) for board, key in keys.items()}
    if len(keys) == 1 and (board := boards[0]) != EVERY_BOARD:
        keyed: list[Record] = list(zip(repeat(keys[board]), records))
        return Prepared({homes[board]: keyed}, {homes[board]: {board: len(keyed) - 1}})
    routed: defaultdict[int, list[Record]] = defaultdict(list)
    last: defaultdict[int, dict[str, int]] = defaultdict(dict)
    positions = {}
    for index, (board, record) in enumerate(zip(boards, records, strict=True)):
        if board == EVERY_BOARD:
            copy = keys[board], _broadcast(index, record, log.partitions)
            for partition in range(log.partitions):
                last[partition][board] = len(routed[partition])
                routed[partition].append(copy)
        else:
            home = routed[homes[board]]
            positions[board] = len(home)
            home.append((keys[board], record))
    for board, position in positions.items():
        last[homes[board]][board] = position
    return Prepared(dict(routed), dict(last))


async def append_prepared(log: Log, prepared: Prepared) -> Receipt:
    receipt = Receipt()
    if not prepared.records:
        return receipt
    for partition, offsets in (await log.append_all(Topic.EVENTS, prepared.records)).items():
        last = prepared.last[partition]
        for board, position in last.items():
            if board == EVERY_BOARD:
                receipt.every_board[partition] = offsets[position]
            else:
                receipt[board] = offsets[max(position, last.get(EVERY_BOARD, 0))]
    return receipt


def record_of(event: codec.EventLike) -> bytes:
    """Unchecked. A dict from a frame's row may hold a timestamp of pandas or numpy, and integer tags."""
    if type(event) is dict and ("time" in event or "tags" in event):
        time, tags = event.get("time"), event.get("tags")
        if isinstance(time := getattr(time, "asm8", time), np.datetime64):
            event = event | {"time": None if np.isnat(time) else np.datetime_as_string(time, "ms", "UTC")}
        if isinstance(tags, Mapping):
            whole = {tag: str(v) for tag, v in tags.items() if type(v) is int or isinstance(v, np.integer)}
            event = event | {"tags": {**tags, **whole}}
    return codec.serialise(event)


def decoded(records: Sequence[bytes], first_index: int = 0) -> list[Event]:
    """Raises for the first bad one."""
    events, causes = codec.decode_all(records, new=True)
    if causes:
        raise InvalidEventAt(first_index + min(causes), causes[min(causes)])
    return events


def batches(records: Sequence[bytes], size: int) -> Iterator[Sequence[bytes]]:
    """Each ends with the record that takes it to `size` bytes."""
    start = taken = 0
    for end, record in enumerate(records, 1):
        taken += len(record)
        if taken >= size or end == len(records):
            yield records[start:end]
            start, taken = end, 0


def checked_boards(records: Sequence[bytes]) -> list[str]:
    boards: list[str] = []
    names: dict[str, str] = {}
    for some in batches(records, _DECODED_BYTES):
        boards += [names.setdefault(event.board, event.board) for event in decoded(some, len(boards))]
    return boards


def _broadcast(index: int, record: bytes, partitions: int) -> bytes:
    """A `*` event that says it was copied to every partition, with an id so that a retry counts once."""
    try:
        fields: dict[str, object] = {**msgspec.json.decode(record, type=dict[str, msgspec.Raw])}
        if codec.decode(record).id is None:
            # Not a hash of the content: a setting changed and later changed back is two events.
            fields["id"] = uuid.uuid4().hex
        copy = msgspec.json.encode(fields | {"partitions": partitions})
        # What was added may have taken it past the size limit.
        codec.decode(copy)
    except (InvalidEvent, msgspec.DecodeError, UnicodeError) as error:
        raise InvalidEventAt(index, str(error)) from None
    return copy
