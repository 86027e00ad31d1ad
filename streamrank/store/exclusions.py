"""Which of a board's rows do not count: those retracted, and those outside a tag filter."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import orjson

from streamrank.arrays import Ints, Mask
from streamrank.messages import kinds
from streamrank.messages.events import EVERY_BOARD, id_identity
from streamrank.store.keys import key_of
from streamrank.store.ledger import Ledger


class Exclusions:
    """Valid for one set of retraction rows, however many other rows come later."""

    def __init__(self, ledger: Ledger, board: str, retractions: Sequence[int], where: Mapping[str, str]):
        self._ledger, self._board, self._where = ledger, board, where
        said = {row: orjson.loads(ledger.details[row]) for row in retractions}
        keys = {row: self._keys(detail["event"]) for row, detail in said.items()}
        standing = _standing({row: self._rows(keys[row]) for row in said})
        self._judges = {said[row]["of_judge"] for row in standing} - {None}
        self._event_keys = np.array([key for row in standing for key in keys[row]], "V12")

    def counts(self, rows: Ints) -> Mask:
        ledger = self._ledger
        row_kinds = ledger.kind.take(rows)
        judges = [ledger.judges.numbers.get(judge, -1) for judge in self._judges]
        unwanted = np.isin(ledger.judge.take(rows), judges)
        if self._where:
            tags, places = np.unique(ledger.tags.take(rows), return_inverse=True)
            found = (orjson.loads(ledger.tag_sets.texts[number] or "{}") for number in tags.tolist())
            unwanted |= ~np.array([self._where.items() <= each.items() for each in found], bool)[places]
        # A click has the judge and the tags of its impression, and goes when that goes.
        unwanted &= row_kinds < kinds.CLICK
        return ~(unwanted | np.isin(rows, ledger.keys.find_all(self._event_keys)))

    def _keys(self, event_id: str | None) -> list[bytes]:
        boards = (self._board, EVERY_BOARD) if event_id is not None else ()
        return [key_of(id_identity(board, str(event_id))) for board in boards]

    def _rows(self, keys: list[bytes]) -> list[int]:
        return [row for key in keys if (row := self._ledger.keys.find(key)) is not None]


def _standing(targets: dict[int, list[int]]) -> list[int]:
    """The retractions that no standing one retracts. Those that retract each other in a ring all fall."""
    threats = Counter(target for rows in targets.values() for target in rows)
    standing = [row for row in targets if not threats[row]]
    fallen: set[int] = set()
    for row in standing:  # Grows as it is walked.
        for target in targets[row]:
            if target in targets and target not in fallen:
                fallen.add(target)
                for spared in targets[target]:
                    threats[spared] -= 1
                    if not threats[spared] and spared in targets:
                        standing.append(spared)
    return standing
