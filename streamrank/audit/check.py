"""Checks each claim at its own offset, so that live traffic raises no false alarm."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from streamrank.audit.compare import (
    RELEASE_OF_ALGORITHM,
    evidence_differences,
    movement,
    ranking_differences,
    row_differences,
)
from streamrank.engine.fold import Fold
from streamrank.engine.replay import Progress, batches, new_fold, pausing
from streamrank.engine.standings import Standings
from streamrank.engine.state import standings_of
from streamrank.engine.strays import Census
from streamrank.log.port import Log, Readable, Topic, home, partitions_for
from streamrank.messages import codec, kinds
from streamrank.messages.events import EVERY_BOARD
from streamrank.messages.outputs import ALGORITHM, RELEASE, Ranking, Rating, rating_key, rating_prefix
from streamrank.tables.published import read_table
from streamrank.tables.rejects import RejectCounts


@dataclass
class Finding:
    """The audit of one board."""

    board: str
    # Of the ranking. None when the board has none yet.
    offset: int | None = None
    rows: int = 0
    # Events in the log that the ranking does not count yet. That is lag, not a fault.
    lag: int = 0
    differences: list[str] = field(default_factory=list)
    # The release that made the ranking, if its algorithm is another. Then only the evidence can differ.
    made_by: str | None = None
    movement: list[str] = field(default_factory=list)
    # Whether the log has since lost votes that the ranking may have counted.
    is_before_prune: bool = False


class Intake:
    """The records that no ranking counts, in the partitions that were read."""

    def __init__(self, log: Readable) -> None:
        self.rejects = RejectCounts()
        self._log, self._census = log, Census(log)

    async def fold(self, partition: int, progress: Progress | None) -> Fold:
        fold = new_fold(self._log, partition)
        async for batch in batches(self._log, partition, progress=progress):
            refused = fold.apply(batch.values, batch.offsets, batch.times).rejects
            self.rejects.add(self._census.add(partition, batch, refused)[0])
        return fold

    @property
    def uncopied(self) -> int:
        """Strays that wait for a worker. It is known only once every partition is read."""
        return sum(map(len, self._census.uncopied().values()))


@dataclass
class _Claim:
    """What is said to hold for a board at one offset."""

    finding: Finding
    offset: int
    ranking: Ranking | None = None
    rows: list[Rating] = field(default_factory=list)
    # Every entity that has a row, at any offset. None where there is no table to check.
    in_table: set[str] | None = None


async def audit_published(
    log: Log, board: str | None, progress: Progress | None = None, intake: Intake | None = None
) -> list[Finding]:
    findings: list[Finding] = []
    intake = intake or Intake(log)
    for partition in partitions_for(log, board):
        # Rankings are written last and read first, so the rows are at least as new as they are.
        rankings = await read_table(log, Topic.RANKINGS, partition)
        ratings = await read_table(log, Topic.RATINGS, partition, rating_prefix(board))
        if board is not None:
            rankings = {key: value for key, value in rankings.items() if key == board.encode()}
        by_board, claims = _claims(rankings, ratings)
        fold = await intake.fold(partition, progress)
        await _check(log, fold, claims)
        for name in fold.names():
            if board in (None, name) and by_board.setdefault(name, Finding(name)).offset is None:
                by_board[name].lag = fold.board(name).events
        findings += by_board.values()
    if board is None:
        for added in (await log.partitions_of(Topic.EVENTS))[log.partitions :]:
            await intake.fold(added, progress)
    return sorted(findings, key=lambda finding: finding.board)


async def audit_saved(
    log: Readable, rankings: Sequence[Ranking], progress: Progress | None = None, intake: Intake | None = None
) -> list[Finding]:
    intake = intake or Intake(log)
    claims = [_Claim(Finding(ranking.board, ranking.offset), ranking.offset, ranking) for ranking in rankings]
    by_partition: defaultdict[int, list[_Claim]] = defaultdict(list)
    for claim in claims:
        by_partition[home(log, claim.finding.board)].append(claim)
    for partition, some in by_partition.items():
        await _check(log, await intake.fold(partition, progress), some)
    return [claim.finding for claim in claims]


def _claims(
    rankings: dict[bytes, bytes], ratings: dict[bytes, bytes]
) -> tuple[dict[str, Finding], list[_Claim]]:
    findings: dict[str, Finding] = {}
    claims: dict[tuple[str, int], _Claim] = {}
    for key, value in rankings.items():
        board, ranking = key.decode(errors="replace"), codec.decode_output(value, Ranking)
        finding = findings[board] = Finding(board)
        if ranking is None or ranking.board != board:
            finding.differences.append("what is published under its key is not its ranking")
        else:
            finding.offset = ranking.offset
            claims[board, ranking.offset] = _Claim(finding, ranking.offset, ranking, in_table=set())
    for key, value in ratings.items():
        row = codec.decode_output(value, Rating)
        board = row.board if row else key.decode(errors="replace")
        finding = findings.setdefault(board, Finding(board))
        if row is None or key != rating_key(row.board, row.entity):
            finding.differences.append(f"the rating table holds something else under {key[:100]!r}")
            continue
        finding.rows += 1
        # A row older than the ranking was left because it had not changed, so it must still hold there.
        offset = row.offset if finding.offset is None else max(row.offset, finding.offset)
        claims.setdefault((board, offset), _Claim(finding, offset)).rows.append(row)
        if finding.offset is not None and (in_table := claims[board, finding.offset].in_table) is not None:
            in_table.add(row.entity)
    return findings, list(claims.values())


async def _check(log: Readable, latest: Fold, claims: list[_Claim]) -> None:
    async for claim, standings in _replayed(log, latest, claims):
        finding = claim.finding
        if claim.ranking and claim.ranking.algorithm != ALGORITHM:
            algorithm, release = claim.ranking.algorithm, claim.ranking.release
            finding.made_by = None if release == RELEASE else release or RELEASE_OF_ALGORITHM.get(algorithm)
            if not finding.made_by:
                finding.differences.append(f"it was made by algorithm {algorithm}, but by no known release")
        if standings is None:
            finding.differences.append(f"the log has no events for this board up to offset {claim.offset:,}")
            continue
        if claim.ranking:
            finding.lag = max(latest.board(finding.board).events - standings.heading.events, 0)
            finding.differences += evidence_differences(claim.ranking, standings.heading)
            if finding.made_by:
                finding.movement += movement(claim.ranking, standings)
                continue
            finding.differences += ranking_differences(claim.ranking, standings)
        if claim.rows and not standings.heading.error:
            if not claim.ranking and standings.heading.offset != claim.offset:
                finding.differences.append(
                    f"a rating row has offset {claim.offset:,}, which is not this board's"
                )
            finding.differences += row_differences(claim.rows, standings)
        if claim.in_table is not None and (missing := set(standings.names) - claim.in_table):
            missing = _never_removed(missing, latest, finding)
            finding.differences += [f"the rating table lacks {name!r}" for name in sorted(missing)]
    pruned_to = await log.pruned_to(latest.partition)
    for claim in claims:
        claim.finding.is_before_prune |= claim.offset < pruned_to - 1 and bool(claim.finding.differences)


def _never_removed(names: set[str], latest: Fold, finding: Finding) -> set[str]:
    """Leaves out each entity whose row an event after the ranking may rightly have deleted."""
    if latest.has_expiry_after(finding.board, finding.offset or 0):
        return set()
    own, shared = (latest.board(name).history for name in (finding.board, EVERY_BOARD))
    starts = [max(len(history) - finding.lag, 0) for history in (own, shared)]
    if kinds.RETRACTION in own.kinds(starts[0]) + shared.kinds(starts[1]):
        return set()
    later = (own[place] for place, kind in enumerate(own.kinds(starts[0]), starts[0]) if kind == kinds.ENTITY)
    return names - {event.entities[0] for event in later if event.is_detailed}


async def _replayed(
    log: Readable, latest: Fold, claims: list[_Claim]
) -> AsyncIterator[tuple[_Claim, Standings | None]]:
    """Most claims are about the end of the log. Only the others need a second replay."""
    current: list[_Claim] = []
    earlier: defaultdict[int, list[_Claim]] = defaultdict(list)
    for claim in claims:
        if latest.has_expiry_after(claim.finding.board, claim.offset):
            earlier[claim.offset].append(claim)
        elif not latest.has(claim.finding.board):
            yield claim, None
        elif claim.offset >= latest.board(claim.finding.board).offset:
            current.append(claim)
        else:
            earlier[claim.offset].append(claim)
    for claim, standings in zip(
        current, standings_of([latest.board(c.finding.board) for c in current]), strict=True
    ):
        yield claim, standings
    if earlier:
        fold = new_fold(log, latest.partition)
        async for offset in pausing(fold, batches(log, latest.partition), earlier):
            for claim in earlier[offset]:
                board = claim.finding.board
                yield claim, fold.board(board).standings() if fold.has(board) else None
