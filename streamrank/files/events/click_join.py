"""Finds the list of each click in a file. The relay does the same for a topic, which has no end."""

import sys
from bisect import bisect_right
from collections.abc import Iterator

import msgspec

from streamrank.files.events.telemetry import NEAREST_LISTS, Action, Piece, Shown

# A list's time, line, record and board.
_Listed = tuple[int, int, bytes, str]
_read_list = msgspec.json.Decoder(Shown).decode


class ClickJoin:
    """Clicks wait for the end of the file, since one may come before its list."""

    def __init__(self) -> None:
        # By the id that they came with: the first list, and all of them where the id was used again.
        self._first: dict[str, _Listed] = {}
        self._reused: dict[str, list[_Listed]] = {}
        self._first_on_board: dict[tuple[str, str], bytes] = {}
        self._pieces: dict[str, tuple[int, list[Piece]]] = {}
        self._actions: list[Action] = []
        self._action_lines: list[int] = []

    def add_list(self, line: int, shown: Shown) -> bytes:
        """Its record. Raises InvalidEvent for a list that the log would not take."""
        record = shown.record()
        listed = shown.time or 0, line, record, sys.intern(shown.board)
        if (first := self._first.setdefault(shown.id, listed)) is not listed:
            self._first_on_board.setdefault((shown.id, first[3]), first[2])
            earlier = self._first_on_board.setdefault((shown.id, shown.board), record)
            record = shown.beside(_read_list(earlier)).record()
            self._reused.setdefault(shown.id, [first]).append((listed[0], line, record, listed[3]))
        return record

    def add_piece(self, line: int, piece: Piece) -> None:
        if piece.list_id not in self._first:
            self._pieces.setdefault(piece.list_id, (line, []))[1].append(piece)

    def add_action(self, line: int, action: Action) -> None:
        self._actions.append(action)
        self._action_lines.append(line)

    def in_pieces(self) -> list[tuple[int, list[Piece]]]:
        """The lists that came only item by item, each with its first line."""
        return [found for list_id, found in self._pieces.items() if list_id not in self._first]

    def joined(self, board: str | None) -> Iterator[tuple[bytes, int] | None]:
        """Each click's record and line; or None without its list. `board` is that of all lists."""
        for lists in self._reused.values():
            lists.sort()
        for line, action in zip(self._action_lines, self._actions, strict=True):
            if lists := self._reused.get(action.list_id, []):
                after = bisect_right(lists, (lists[-1][0] if action.time is None else action.time, line))
                nearest = (
                    lists[max(after - NEAREST_LISTS, 0) : after][::-1] + lists[after : after + NEAREST_LISTS]
                )
                shown = action.list_among([_read_list(record) for _, _, record, _ in nearest])
                yield action.record(shown.board, shown.id), line
            elif first := self._first.get(action.list_id):
                yield action.record(first[3], action.list_id), line
            else:
                # Its list may be in another file.
                yield None if board is None else (action.record(board, action.list_id), line)
