"""A board's settings and retractions, its own and those for `*`: which of them stand, and what they imply."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from streamrank.arrays import Ints, Mask
from streamrank.messages import kinds, settings
from streamrank.messages.events import EVERY_BOARD, id_identity
from streamrank.messages.settings import Settings
from streamrank.store.keys import keys_of
from streamrank.store.ledger import Ledger, Said


class Query(NamedTuple):
    """How a board is read: under its own settings, or as a "what if"."""

    # Settings over those of the log.
    settings: Mapping[str, Any] = {}
    # Only votes with all these tags count. A tag may have any of several values.
    where: Mapping[str, str | tuple[str, ...]] = {}
    # Settings under those of the log.
    defaults: Mapping[str, Any] = {}


AS_LOGGED = Query()
# The only settings for which it matters when they were made.
SPENDING = frozenset({"budget", "pools"})


class Controls:
    """Holds until the board's next settings or retraction event, however many others come.

    The caller holds the ledger's lock. The cost does not grow with the `*` retractions that miss the board.
    """

    def __init__(self, ledger: Ledger, board: str, query: Query) -> None:
        self._ledger, self._board, self._query = ledger, board, query
        self._shared, self._own = _read(ledger, ledger.shared_controls, EVERY_BOARD), _NOTHING
        if ledger.boards[board].control_rows:
            self._own = _read(ledger, Said(), board)
        self.has_retractions = any(said.by_event or said.by_judge for said in (self._shared, self._own))
        self._fallen: set[int] = set()
        layers = [self._shared.merged, self._own.merged]
        if self._shared.by_event or self._own.by_event:
            self._own_keys = [_keys(each, self._own.by_event) for each in (board, EVERY_BOARD)]
            self._fallen = self._retracted_controls()
        if self._fallen:
            layers = [_merged(self._standing(said.changes)) for said in (self._shared, self._own)]
        layers = [dict(query.defaults), *layers, dict(query.settings)]
        self.settings = _resolved(orjson.dumps(layers))
        self.strategy_is_set = any(layer.get("strategy") for layer in layers)

    def stands(self, rows: Ints) -> Mask:
        """Whether no standing retraction takes each back."""
        ledger, stands = self._ledger, np.ones(len(rows), bool)
        if self._shared.by_event or self._own.by_event:
            stands &= ~np.isin(rows, [row for by, row in self._hits(self._board) if by not in self._fallen])
        if self._shared.by_judge or self._own.by_judge:
            judges, names = ledger.judge.take(rows), ledger.judges
            gone = [judge for judge in np.unique(judges).tolist() if self._is_retracted(names[judge])]
            # A click has the judge of its impression, and goes when that goes.
            stands &= ~(np.isin(judges, gone) & kinds.among(ledger.kind.take(rows), kinds.VOTES))
        return stands

    def hits(self) -> list[tuple[int, int]]:
        """Each retraction by id, standing or not, with the event that it names."""
        if not (self._shared.by_event or self._own.by_event):
            return []
        return self._hits(self._board) + self._hits(EVERY_BOARD)

    def budgets(self) -> list[tuple[int, Settings]]:
        """From each row at which the budgets changed, settings that hold the new ones."""
        layers: list[dict[str, Any]] = [{}, {}]
        changes = sorted(
            (row, layer, spending)
            for layer, said in enumerate((self._shared, self._own))
            for row, change in self._standing(said.changes)
            if (spending := {key: change[key] for key in change.keys() & SPENDING})
        )
        query, history = self._query, []
        for row, layer, spending in [(-1, 0, {}), *changes]:
            layers[layer] |= spending
            history.append(
                (row, _resolved(orjson.dumps([dict(query.defaults), *layers, dict(query.settings)])))
            )
        return history

    def _standing(self, changes: list[tuple[int, dict[str, Any]]]) -> list[tuple[int, dict[str, Any]]]:
        return [change for change in changes if change[0] not in self._fallen]

    def _is_retracted(self, judge: str) -> bool:
        rows = self._shared.by_judge.get(judge, []) + self._own.by_judge.get(judge, [])
        return not self._fallen.issuperset(rows)

    def _hits(self, board: str) -> list[tuple[int, int]]:
        """Each retraction that names an event of that board, with the event."""
        hits = [
            (by, row)
            for name, row in _sought(self._ledger, board).items()
            for by in self._shared.by_event[name]
        ]
        if self._own.by_event:
            rows = self._ledger.keys.find_all(self._own_keys[board == EVERY_BOARD]).tolist()
            named = zip(self._own.by_event.values(), rows, strict=True)
            hits += [(by, row) for retractions, row in named if row >= 0 for by in retractions]
        return hits

    def _retracted_controls(self) -> set[int]:
        """A retraction stands unless a standing one retracts it. Those that retract each other all fall."""
        targets: defaultdict[int, list[int]] = defaultdict(list)
        for by, row in self.hits():
            if self._ledger.kind[row] in kinds.CONTROLS:
                targets[by].append(row)
        threats = Counter(row for rows in targets.values() for row in rows)
        standing = [row for row in targets if not threats[row]]
        beaten: set[int] = set()
        for by in standing:  # Grows as it is walked.
            for row in set(targets[by]) - beaten:
                beaten.add(row)
                for spared in targets[row]:
                    threats[spared] -= 1
                    if not threats[spared]:
                        standing.append(spared)
        in_rings = {
            row for row, count in threats.items() if count and self._ledger.kind[row] == kinds.RETRACTION
        }
        return beaten | in_rings


_NOTHING = Said()


def shared_spending_rows(ledger: Ledger) -> list[int]:
    """The `*` events whose place among a board's own events can change its ranking."""
    changes = _read(ledger, ledger.shared_controls, EVERY_BOARD).changes
    return [row for row, change in changes if not SPENDING.isdisjoint(change)]


def _read(ledger: Ledger, said: Said, board: str) -> Said:
    """Brings `said` up to date with the board's control rows."""
    for row in ledger.boards[board].control_rows[said.rows :]:
        detail = orjson.loads(ledger.details[row])
        said.rows += 1
        if "settings" in detail:
            said.changes.append((row, detail["settings"]))
            said.merged = said.merged | detail["settings"]
        elif detail.get("event") is not None:
            said.by_event.setdefault(detail["event"], []).append(row)
        elif "of_judge" in detail:
            said.by_judge.setdefault(detail["of_judge"], []).append(row)
    return said


def _sought(ledger: Ledger, board: str) -> dict[str, int]:
    """The board's rows that `*` retractions name, by id. Each id is looked up once."""
    own, ids = ledger.boards[board], ledger.shared_controls.by_event
    done, found = own.found_ids or (0, {})
    if new := list(islice(reversed(ids), len(ids) - done)):
        rows = ledger.keys.find_all(_keys(board, new)).tolist()
        found = found | {name: row for name, row in zip(new, rows, strict=True) if row >= 0}
        own.found_ids = len(ids), found
    return found


def _keys(board: str, ids: Iterable[str]) -> NDArray[np.void]:
    return keys_of([id_identity(board, name) for name in ids])


def _merged(changes: list[tuple[int, dict[str, Any]]]) -> dict[str, Any]:
    return {key: value for _, change in changes for key, value in change.items()}


@lru_cache(maxsize=256)
def _resolved(layers: bytes) -> Settings:
    """Boards with the same settings share one object, by which they are fitted together."""
    return settings.resolve(*orjson.loads(layers))
