"""A foreign topic's records as events for the log, and the account of them."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from streamrank.errors import InvalidEvent
from streamrank.files.events import telemetry
from streamrank.files.events.envelopes import unwrapped
from streamrank.files.events.fields import read_head, with_board, with_field
from streamrank.files.events.mapping import FieldMap
from streamrank.files.events.telemetry import Action, Piece, Shown
from streamrank.files.options import ReadOptions
from streamrank.files.records import counted, left_out
from streamrank.log.port import Batch
from streamrank.messages.codec import UNREADABLE
from streamrank.relay.bookmarks import fingerprint
from streamrank.relay.click_store import ClickStore, Placed
from streamrank.relay.registry import FRAMED, Registry

_BAD = "bad records"


@dataclass
class Progress:
    """Of this run."""

    read: int = 0
    appended: int = 0
    # Whether an earlier run has taken something from the topic.
    resumed: bool = False
    # Clicks whose list has not come yet.
    waiting: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    # New since the last report, each with its position and cause. They may quote the records.
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        waiting = f" Clicks that wait for their list: {self.waiting:,}." if self.waiting else ""
        done = f"Read {counted(self.read, 'new record')} and appended {counted(self.appended, 'event')}."
        return done + waiting + left_out(self.left_out)

    @property
    def took_nothing(self) -> bool:
        """A later run that finds nothing new is no failure."""
        return not self.appended and (not self.resumed or self.left_out[_BAD] > 0)

    def reject(self, partition: int, offset: int, cause: object) -> None:
        self.left_out[_BAD] += 1
        self.problems.append(f"partition {partition}, offset {offset}: {cause}")


class Converter:
    def __init__(
        self,
        source_id: str,
        default_board: str,
        options: ReadOptions,
        clicks: ClickStore,
        registry: Registry | None,
    ) -> None:
        self.source_id, self.options, self.clicks, self.registry = source_id, options, clicks, registry
        self.progress = Progress()
        self._default_board = default_board
        self._map = FieldMap(options, default_board) if options.map else None

    def convert(self, partition: int, batch: Batch) -> list[Placed]:
        self.progress.read += len(batch.offsets)
        events = []
        for offset, time, record in zip(batch.offsets, batch.times, batch.values, strict=True):
            try:
                events += self._events(partition, offset, time, record)
            except InvalidEvent as error:
                self.progress.reject(partition, offset, error)
            except UNREADABLE as error:
                self.progress.reject(partition, offset, f"not a JSON object: {error}")
        return events

    def recover(self, partition: int, batch: Batch) -> list[Placed]:
        """Of records that an earlier run read, only the clicks and pieces of lists that it left waiting."""
        events = []
        for offset, record in zip(batch.offsets, batch.values, strict=True):
            with suppress(InvalidEvent, *UNREADABLE):
                if isinstance(found := self._read(record), Piece):
                    self.clicks.add_piece(partition, offset, found)
                elif isinstance(found, Action) and not self.clicks.was_logged(found):
                    events += self.clicks.add_action(partition, offset, found, self.options.board)
        return events

    def assemble(self, quiet_s: float) -> list[Placed]:
        """Some of the lists that came item by item, once no item has come for that long."""
        events = []
        for partition, offset, pieces in self.clicks.take_pieces(quiet_s):
            lists = list(telemetry.assembled(pieces, self._default_board))
            self.progress.left_out[telemetry.NO_RESULTS] += not lists
            for shown in lists:
                try:
                    events += self.clicks.add_list(partition, offset, shown)
                except InvalidEvent as error:
                    self.progress.reject(partition, offset, error)
        return events

    def _events(self, partition: int, offset: int, time: int, record: bytes) -> list[Placed]:
        found = self._read(record)
        if isinstance(found, Shown):
            return self.clicks.add_list(partition, offset, found)
        if isinstance(found, Action):
            return self.clicks.add_action(partition, offset, found, self.options.board)
        if isinstance(found, Piece):
            self.clicks.add_piece(partition, offset, found)
            return []
        if isinstance(found, str):
            self.progress.left_out[found] += 1
            return []
        if (head := read_head(found)).type is None:
            raise InvalidEvent(
                "not an event of streamrank's, Metarank's or UBI's: it has no `type`. "
                "Describe records of your own with --map"
            )
        if head.counts_each_time():
            event_id = f"{self.source_id}-{partition}-{offset}-{fingerprint(record.strip(), time)[:8]}"
            found = with_field(found, "id", event_id, head.id)
        return [(partition, offset, with_board(found, head, self.options.board, self._default_board))]

    def _read(self, record: bytes) -> telemetry.Found | bytes:
        if record.startswith(FRAMED):
            if not self.registry:
                raise InvalidEvent("it is framed for a schema registry: give --schema-registry URL")
            record = self.registry.as_json(record)
        record = unwrapped(record.strip())
        if self._map:
            return self._map.convert(record)
        if telemetry.is_telemetry(record, head := read_head(record)):
            return telemetry.convert(record, head, self.options, self._default_board)
        return record
