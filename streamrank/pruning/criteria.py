"""What a user asked `prune` to remove, and which records that means."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import msgspec

from streamrank.log.port import Batch
from streamrank.messages import codec
from streamrank.messages import events as ev
from streamrank.messages.events import Event


class Fate(Enum):
    STAYS = auto()
    OLD_VOTE = auto()
    OLD_INVALID = auto()
    THEIR_VOTE = auto()
    # A retraction of the judge, or an invalid record with their name.
    NAMES_THEM = auto()
    # A setting or a description of theirs stays, without `judge`.
    LOSES_JUDGE = auto()


@dataclass(frozen=True)
class Criteria:
    # An append time, in epoch milliseconds.
    before: int | None = None
    judges: frozenset[str] = frozenset()

    def fates(self, batch: Batch) -> Iterator[tuple[int, int, bytes, Event | None, Fate]]:
        """The offset, append time, value, event and fate of each record."""
        events, causes = codec.decode_all(batch.values)
        valid = iter(events)
        for index, (offset, time, value) in enumerate(
            zip(batch.offsets, batch.times, batch.values, strict=True)
        ):
            event = None if index in causes else next(valid)
            yield offset, time, value, event, self._fate(event, value, time)

    def is_old(self, time: int) -> bool:
        return self.before is not None and time < self.before

    def is_named_in(self, record: bytes) -> bool:
        """As a whole word, anywhere."""
        return bool(self.judges and self._names.search(record))

    def _fate(self, event: Event | None, value: bytes, time: int) -> Fate:
        if event is None:
            return (
                Fate.NAMES_THEM
                if self.is_named_in(value)
                else Fate.OLD_INVALID
                if self.is_old(time)
                else Fate.STAYS
            )
        if isinstance(event, ev.VOTES):
            if event.judge in self.judges:
                return Fate.THEIR_VOTE
            return Fate.OLD_VOTE if self.is_old(ev.first_append_time(event, time)) else Fate.STAYS
        if isinstance(event, ev.Retraction) and event.of_judge in self.judges:
            return Fate.NAMES_THEM
        return Fate.LOSES_JUDGE if event.judge in self.judges else Fate.STAYS

    @cached_property
    def _names(self) -> re.Pattern[bytes]:
        spellings = {
            re.escape(spelling.encode())
            for name in self.judges
            for spelling in (name, json.dumps(name)[1:-1], json.dumps(name, ensure_ascii=False)[1:-1])
        }
        return re.compile(rb"(?<![\w@.+-])(?:%b)(?![\w@+-]|\.\w)" % b"|".join(spellings))


def without_judge(record: bytes) -> bytes:
    fields = msgspec.json.decode(record, type=dict[str, msgspec.Raw])
    del fields["judge"]
    return msgspec.json.encode(fields)
