"""A table in which each board has a few records, under keys that are JSON lists and start with its name."""

from collections.abc import Callable, Mapping

from streamrank.log.port import Record
from streamrank.messages import codec


class BoardTable:
    """Knows what the table holds, and gives the records that change it."""

    def __init__(self) -> None:
        self._hashes: dict[str, dict[bytes, int]] = {}

    def __contains__(self, board: str) -> bool:
        return board in self._hashes

    def adopt(self, table: Mapping[bytes, bytes], belongs: Callable[[str, bytes], bool]) -> list[Record]:
        """Deletes each record that does not belong to the board in its key."""
        self._hashes, strangers = {}, list[Record]()
        for key, value in table.items():
            board, *_ = codec.decode_output(key, list[str | None]) or [None]
            if board and belongs(board, value):
                self._hashes.setdefault(board, {})[key] = hash(value)
            else:
                strangers.append((key, None))
        return strangers

    def replace(self, board: str, records: Mapping[bytes, bytes]) -> list[Record]:
        """Makes these all that the board has."""
        held = self._hashes.pop(board, {})
        if records:
            self._hashes[board] = {key: hash(value) for key, value in records.items()}
        changed = [(key, value) for key, value in records.items() if held.pop(key, None) != hash(value)]
        return [*changed, *((key, None) for key in held)]
