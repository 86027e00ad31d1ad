"""Works out what can leave a partition once its expiry is in the log, and proves that no ranking changes."""

from array import array
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_128

from streamrank.arrays import Ints
from streamrank.engine.fold import MISROUTED
from streamrank.engine.replay import Point, Progress, batches, new_fold
from streamrank.engine.strays import Stray, sort_out
from streamrank.errors import StreamrankError
from streamrank.log.port import Batch, Log, Pruning
from streamrank.messages import events as ev
from streamrank.messages.outputs import Reject
from streamrank.pruning.criteria import Criteria, Fate, without_judge
from streamrank.store.intake import FULL_BOARD


@dataclass
class Plan:
    pruning: Pruning
    # The offsets of the records on the wrong partition, for which an export may hold only a copy.
    strays: Ints
    # Strays that go only because they name a judge. Their copies must be in the log first.
    to_forward: list[Stray] = field(default_factory=list)
    # How many records stay although a judge's name is in them.
    mentions_left: int = 0

    def fingerprint(self, state: xxh3_128, batch: Batch) -> None:
        """Hashes the records that the plan changes, so that an export can be shown to hold them."""
        changed = self.pruning.removed_from(batch) | self.pruning.replaced.keys()
        # An export marks the expiry of the last prune, and so does not hold it byte for byte.
        changed.discard(self.pruning.since - 1)
        is_stray = _among(batch, self.strays)
        for offset, time, value, stray in zip(
            batch.offsets, batch.times, batch.values, is_stray, strict=True
        ):
            if offset in changed and not stray:
                state.update(b"%d %d %d %b" % (offset, time, len(value), value))


@dataclass
class _Verdicts:
    """What the fold made of the records, by their offsets."""

    counted: Ints
    strays: Ints
    # Rejected because their board had too many entities, which it may not have once it is pruned.
    crowded_out: Ints
    seals: dict[str, str]


async def plan(log: Log, partition: int, criteria: Criteria, expiry: int, progress: Progress | None) -> Plan:
    """`expiry` is the offset of the event that made the criteria's votes stop counting."""
    since = await log.pruned_to(partition)
    verdicts = await _verdicts(log, partition, expiry, progress)
    sorting = _Sorting(log, partition, criteria, verdicts)
    async for batch in batches(log, partition, Point(expiry), progress):
        sorting.add(batch.part(0, batch.index_of(expiry)))
    pruning = Pruning(since, expiry + 1, sorting.removed(), sorting.replaced, erases=bool(criteria.judges))
    found = Plan(pruning, verdicts.strays, sorting.to_forward)

    pruned = new_fold(log, partition)
    async for batch in batches(log, partition, Point(expiry), progress):
        left = pruning.applied_to(batch)
        pruned.apply(left.values, left.offsets, left.times)
        found.mentions_left += sum(map(criteria.is_named_in, left.values)) if criteria.judges else 0
    if differing := pruned.seals().items() ^ verdicts.seals.items():
        raise StreamrankError(
            f"removing those records would change board {min(differing)[0]!r}, so none was removed. "
            "The votes have expired all the same"
        )
    return found


async def _verdicts(log: Log, partition: int, expiry: int, progress: Progress | None) -> _Verdicts:
    fold = new_fold(log, partition, keeps_offsets=True)
    strays, crowded_out = array("q"), array("q")
    async for batch in batches(log, partition, Point(expiry), progress):
        rejects = fold.apply(batch.values, batch.offsets, batch.times).rejects
        strays.extend(reject.offset for reject in rejects if reject.reason.startswith(MISROUTED))
        crowded_out.extend(reject.offset for reject in rejects if reject.reason.startswith(FULL_BOARD))
    return _Verdicts(fold.counted_offsets(), np.array(strays), np.array(crowded_out), fold.seals())


class _Sorting:
    """A record that counts never goes. One that does not goes if asked for, or if it would count again."""

    def __init__(self, log: Log, partition: int, criteria: Criteria, verdicts: _Verdicts) -> None:
        self._log, self._partition, self._criteria, self._verdicts = log, partition, criteria, verdicts
        self.replaced: dict[int, bytes] = {}
        self.to_forward: list[Stray] = []
        self._removed, self._freed_identities = array("q"), array("q")
        # A repeat of a record that goes would count in its place, and a click would outlast its impression.
        self._dependants, self._depends_on = array("q"), array("q")

    def add(self, batch: Batch) -> None:
        verdicts = self._verdicts
        flags = (
            _among(batch, offsets) for offsets in (verdicts.counted, verdicts.strays, verdicts.crowded_out)
        )
        for (offset, time, value, event, fate), counts, is_stray, is_crowded_out in zip(
            self._criteria.fates(batch), *flags, strict=True
        ):
            if counts:
                if fate is Fate.LOSES_JUDGE:
                    self.replaced[offset] = without_judge(value)
            elif event is None or is_stray:
                if fate is Fate.LOSES_JUDGE:
                    self._add_stray(batch, offset, value)
                elif fate is not Fate.STAYS:
                    self._removed.append(offset)
            else:
                # An old repeat goes too, unless it is the copy that stands for a stray.
                is_old_repeat = event.first_appended is None and self._criteria.is_old(time)
                self._add_uncounted(offset, event, fate is not Fate.STAYS or is_crowded_out or is_old_repeat)

    def removed(self) -> "array[int]":
        dependants = np.array(self._dependants)[np.isin(self._depends_on, self._freed_identities)]
        return array("q", np.union1d(self._removed, dependants).tobytes())

    def _add_uncounted(self, offset: int, event: ev.Event, goes: bool) -> None:
        identities = list(filter(None, ev.identities([event])))
        if goes:
            self._removed.append(offset)
            self._freed_identities.extend(map(hash, identities))
            return
        if isinstance(event, ev.Click | ev.Conversion):
            identities.append(ev.id_identity(event.board, event.impression))
        self._dependants.extend([offset] * len(identities))
        self._depends_on.extend(map(hash, identities))

    def _add_stray(self, batch: Batch, offset: int, value: bytes) -> None:
        """Changed in place it would be forwarded again, under a new id."""
        _, strays = sort_out(self._log, batch, [Reject(MISROUTED, self._partition, offset, "")])
        if strays:
            self.to_forward.append(strays[0]._replace(copy=without_judge(strays[0].copy)))
            self._removed.append(offset)
        else:
            self.replaced[offset] = without_judge(value)


def _among(batch: Batch, ordered: Ints) -> list[bool]:
    offsets = np.array(batch.offsets, np.int64)
    if not len(ordered):
        return [False] * len(offsets)
    found: list[bool] = (ordered.take(ordered.searchsorted(offsets), mode="clip") == offsets).tolist()
    return found
