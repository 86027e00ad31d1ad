"""Removes votes from the log for good. Each step leaves a log with the same rankings as the one before."""

import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from streamrank.engine.replay import Progress, batches
from streamrank.log.port import Log, Topic
from streamrank.messages import codec
from streamrank.messages.events import EVERY_BOARD, Expiry, judge_hash
from streamrank.messages.outputs import Reject
from streamrank.processor.checkpoints import discard_before
from streamrank.pruning import archive
from streamrank.pruning.criteria import Criteria, Fate
from streamrank.pruning.plan import Plan, plan
from streamrank.relay.bookmarks import AllBookmarks


@dataclass
class Survey:
    """What the criteria mean for the log as it is. Taking one changes nothing."""

    criteria: Criteria
    fates: Counter[Fate] = field(default_factory=Counter)
    boards: set[str] = field(default_factory=set)
    bookmarks: AllBookmarks = field(default_factory=AllBookmarks)

    @property
    def finds_nothing(self) -> bool:
        return self.fates.keys() <= {Fate.STAYS}


@dataclass
class Outcome:
    removed: int = 0
    mentions_left: int = 0
    export: Path | None = None


async def survey(log: Log, criteria: Criteria, progress: Progress | None = None) -> Survey:
    found = Survey(criteria)
    for partition in await log.partitions_of(Topic.EVENTS):
        async for batch in batches(log, partition, progress=progress):
            found.bookmarks.learn(batch)
            for _, _, _, event, fate in criteria.fates(batch):
                found.fates[fate] += 1
                if event and fate in (Fate.OLD_VOTE, Fate.THEIR_VOTE):
                    found.boards.add(event.board)
    return found


async def prune(
    log: Log, found: Survey, export: Path | None = None, progress: Progress | None = None
) -> Outcome:
    """A judge may be forgotten though nothing is found: an earlier prune may have left their name on disk."""
    criteria, partitions = found.criteria, await log.partitions_of(Topic.EVENTS)
    # 1. Complete what an earlier run left half done.
    for partition in partitions:
        await log.finish_pruning(partition)
    was_pruned = any([await log.pruned_to(partition) for partition in partitions])
    if found.finds_nothing and not (criteria.judges and was_pruned):
        return Outcome()

    # 2. Make the votes stop counting. A relay's place is kept on events that may be about to go.
    expiry = _expiry(criteria, log.partitions)
    offsets = await log.append_all(
        Topic.EVENTS, {each: [(EVERY_BOARD.encode(), expiry)] for each in partitions}
    )
    await log.append(
        Topic.EVENTS, 0, [(EVERY_BOARD.encode(), each) for each in found.bookmarks.marked(expiry)]
    )

    # 3. Find the records that no longer matter, and prove it.
    plans = {each: await plan(log, each, criteria, offsets[each][0], progress) for each in partitions}
    outcome = Outcome(
        sum(len(each.pruning.removed) for each in plans.values()),
        sum(each.mentions_left for each in plans.values()),
    )

    # 4. Save them.
    if export and any(each.pruning.last_changed >= 0 for each in plans.values()):
        outcome.export = await archive.save(log, export, plans, progress)

    # 5. Remove them.
    for partition, each in plans.items():
        for stray in each.to_forward:
            await log.append_all(
                Topic.EVENTS, {home: [(stray.board.encode(), stray.copy)] for home in stray.homes}
            )
        if each.pruning.last_changed >= 0 or (each.pruning.erases and each.pruning.since):
            await log.prune(partition, each.pruning)

    # 6. Remove what was derived from them.
    if criteria.judges:
        for partition in range(log.partitions):
            await _remove_rejects(log, partition, criteria, plans)
            await discard_before(log, partition, plans[partition].pruning.pruned_to)
        await log.scrub()
    return outcome


def _expiry(criteria: Criteria, partitions: int) -> bytes:
    """Asking twice for one time is one event. A judge may have voted again since they were last forgotten."""
    return codec.encode(
        Expiry(
            board=EVERY_BOARD,
            id=f"prune-{uuid.uuid4().hex if criteria.judges else criteria.before}",
            before=criteria.before,
            judge_hashes=sorted(map(judge_hash, criteria.judges)) or None,
            partitions=partitions,
        )
    )


async def _remove_rejects(log: Log, partition: int, criteria: Criteria, plans: dict[int, Plan]) -> None:
    """A reject holds the start of its record, which may end before the name."""
    theirs = set()
    async for batch in log.read(Topic.REJECTS, partition, *await log.bounds(Topic.REJECTS, partition)):
        for offset, value in zip(batch.offsets, batch.values, strict=True):
            if (reject := codec.decode_output(value, Reject)) and (
                criteria.is_named_in(f"{reject.reason} {reject.original}".encode())
                or (reject.partition in plans and plans[reject.partition].pruning.removes(reject.offset))
            ):
                theirs.add(offset)
    if theirs:
        await log.remove_rejects(partition, theirs)
