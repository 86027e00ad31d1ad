"""A foreign topic's records as events for the log, and the account of them."""

from collections import Counter
from dataclasses import dataclass, field

from streamrank.errors import InvalidEvent
from streamrank.files import telemetry
from streamrank.files.fields import read_head, with_board, with_field
from streamrank.files.options import ReadOptions
from streamrank.files.records import counted, left_out
from streamrank.log.port import Batch
from streamrank.messages import codec
from streamrank.messages.codec import UNREADABLE
from streamrank.relay.bookmarks import fingerprint
from streamrank.relay.click_store import ClickStore, Placed


@dataclass
class Progress:
    """Of this run."""

    read: int = 0
    appended: int = 0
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

    def reject(self, partition: int, offset: int, cause: object) -> None:
        self.left_out["bad records"] += 1
        self.problems.append(f"partition {partition}, offset {offset}: {cause}")


@dataclass(frozen=True)
class Converter:
    source_id: str
    default_board: str
    options: ReadOptions
    clicks: ClickStore
    progress: Progress

    def convert(self, partition: int, batch: Batch) -> list[Placed]:
        self.progress.read += len(batch.offsets)
        events = []
        for offset, time, record in zip(batch.offsets, batch.times, batch.values, strict=True):
            try:
                events += self._events(partition, offset, time, record.strip())
            except UNREADABLE as error:
                self.progress.reject(partition, offset, f"not a JSON object: {error}")
            except InvalidEvent as error:
                self.progress.reject(partition, offset, error)
        return events

    def recover(self, partition: int, batch: Batch) -> list[Placed]:
        """Of records that an earlier run read, only the clicks that it left waiting."""
        events = []
        for offset, record in zip(batch.offsets, batch.values, strict=True):
            try:
                if not telemetry.is_telemetry(head := read_head(record)):
                    continue
                click = telemetry.convert(record, head, self.options, self.default_board)
            except (InvalidEvent, *UNREADABLE):
                continue
            if isinstance(click, telemetry.Clicked) and not self.clicks.was_logged(click):
                events += self.clicks.add_click(partition, offset, click)
        return events

    def _events(self, partition: int, offset: int, time: int, record: bytes) -> list[Placed]:
        head = read_head(record)
        if not telemetry.is_telemetry(head):
            if head.type is None:
                raise InvalidEvent("not an event of streamrank's, Metarank's or UBI's: it has no `type`")
            if head.counts_each_time():
                event_id = f"{self.source_id}-{partition}-{offset}-{fingerprint(record, time)[:8]}"
                record = with_field(record, "id", event_id, head.id)
            return [(partition, offset, with_board(record, head, self.options.board, self.default_board))]
        found = telemetry.convert(record, head, self.options, self.default_board)
        if isinstance(found, str):
            self.progress.left_out[found] += 1
            return []
        if isinstance(found, telemetry.Shown):
            # A list that the log will not take must not release its clicks.
            codec.decode(impression := found.record())
            return [(partition, offset, impression), *self.clicks.add_list(found.id, found.board)]
        if self.options.board is not None:
            return [(partition, offset, found.record(self.options.board))]
        return self.clicks.add_click(partition, offset, found)
